"""Asks about its own memory in many ways, on the null runtime. Importing PyTorch is slow, so one process has all."""

import contextlib
import gc
import io
import pdb
import random
import sys
import threading
import traceback
import weakref

import leaklings

MIB = 1 << 20


def ask():
    return leaklings.why(show=False)


def says(answer, *phrases):
    text = " ".join(str(answer).split())
    for phrase in phrases:
        assert phrase in text, f"no {phrase!r} in:\n{answer}"


def holders(answer):
    """In MiB, by their paths. With the rest, they must add up to PyTorch's own count."""
    device = answer.data["explanation"]
    rest = device["counters"]["workspace"] + device["likely_workspaces"] + device["unattributed"]
    assert sum(it["bytes"] for it in device["holders"]) + rest == device["counters"]["requested"]
    return {(it["variable"] or {}).get("path"): it["bytes"] / MIB for it in device["holders"]}


def ones(mebibytes):
    return torch.ones(mebibytes * MIB // 4, device="cuda")


def line_of(code):
    with open(__file__, encoding="utf-8") as file:
        [number] = [number for number, line in enumerate(file, 1) if line.strip() == code]
    return f"questions.py:{number}"


says(ask(), "has not imported PyTorch")
assert "torch" not in sys.modules

import torch  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

says(ask(), "PyTorch has no GPU memory in this process", "`leaklings why train.py`")
with leaklings.watch(show=False) as idle:
    torch.ones(3)
says(idle.answer, "PyTorch has no GPU memory in this process")
assert not torch.cuda.is_initialized()

model = torch.nn.Sequential(torch.nn.Linear(1024, 1024), torch.nn.GELU()).cuda()
optimizer = torch.optim.Adam(model.parameters())
losses = []


def train(steps):
    for _ in range(steps):
        model(ones(4).view(-1, 1024)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        loss = model(ones(4).view(-1, 1024)).sum()
        losses.append(loss)


def check_tensors_that_were_made_before_anything_watched():
    train(3)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        answer = leaklings.why()
    assert printed.getvalue() == answer.text + "\n" and "MiB" not in repr(answer)
    says(answer, "12 MiB losses[*] → grad_fn → Gelu saved its input, 3 × 4 MiB", "most likely cuBLAS's workspaces")
    says(answer, "on a simulated GPU", "`with leaklings.watch():`")
    assert {path: round(size) for path, size in holders(answer).items()} == {
        "losses[*]": 24,
        "optimizer.state": 8,
        "model.parameters()": 4,
    }
    device = answer.data["explanation"]
    assert device["counters"]["allocated"] == torch.cuda.memory_allocated() and device["unattributed"] == 0
    assert "losses[*]" in answer._repr_html_()


def check_what_python_does_not_hold():
    address = torch.cuda.caching_allocator_alloc(5 * MIB)
    answer = ask()
    torch.cuda.caching_allocator_delete(address)
    says(answer, "5 MiB unattributed")
    assert holders(answer) and answer.data["explanation"]["unattributed"] == 5 * MIB


class Node:
    def __init__(self):
        self.tensor = ones(16)
        self.itself = self


def check_that_asking_frees_nothing():
    ones(64)
    Node()
    before = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    answer = ask()
    assert (torch.cuda.memory_allocated(), torch.cuda.memory_reserved()) == before
    says(answer, "16 MiB Node.tensor", "It is in a cycle", "run `gc.collect()`")

    # With the collector on, and due at once.
    thresholds = gc.get_threshold()
    gc.collect()
    Node()
    gc.set_threshold(50, 1, 1)
    gc.enable()
    answer = leaklings.why(show=False)
    assert gc.isenabled()
    gc.disable()
    gc.set_threshold(*thresholds)
    says(answer, "16 MiB Node.tensor")


def check_that_asking_keeps_nothing_alive():
    def inner():
        return ask()

    local = ones(8)
    witness = weakref.ref(local)
    answer = inner()
    with leaklings.watch(show=False) as watch:
        watched = ones(2) + local[0]
    del local, watched
    assert witness() is None
    assert holders(answer)["local (in check_that_asking_keeps_nothing_alive)"] == 8
    says(watch.answer, "2 MiB watched (in")
    assert not any(path.startswith(("local", "watched")) for path in holders(ask()))


class Counting(TorchDispatchMode):
    ops = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.ops += 1
        return op(*args, **(kwargs or {}))


def state_of_pytorch():
    return [
        torch.cuda.memory_stats(),
        torch.get_rng_state().tolist(),
        torch.cuda.get_rng_state().tolist(),
        random.getstate(),
        dict(torch.optim.Optimizer.step.__globals__["_global_optimizer_post_hooks"]),
        [dict(vars(it)) for it in [torch._C, torch._C._autograd, torch.nn.Module, torch.cuda.Stream, threading.Thread]],
        repr(torch._C._dispatch_tls_local_include_set()),
        repr(torch._C._dispatch_tls_local_exclude_set()),
        torch._C._dispatch_has_kernel_for_dispatch_key("aten::mm", "Negative"),
        torch._C._len_torch_dispatch_stack(),
        list(sys.meta_path),
    ]


def check_that_pytorch_is_left_as_it_was():
    calls = []
    result = checkpoint(lambda x: calls.append(0) or model(x), ones(4).view(-1, 1024), use_reentrant=False)
    ones(256)
    before = state_of_pytorch()
    with Counting() as mode:
        ask()
    assert state_of_pytorch() == before and mode.ops == 0
    assert len(calls) == 1 and not result.grad_fn.metadata

    peak = torch.cuda.max_memory_allocated()
    with leaklings.watch(show=False):
        ones(1)
    assert state_of_pytorch()[1:] == before[1:] and torch.cuda.max_memory_allocated() == peak


def too_large():
    hidden = ones(32)
    return hidden, ones(100 << 10)


def check_an_except_block():
    try:
        too_large()
    except torch.OutOfMemoryError:
        answer = ask()
    says(answer, "32 MiB OutOfMemoryError.__traceback__ → hidden (in too_large)", "100 GiB more was wanted")
    says(answer, line_of("return hidden, ones(100 << 10)"))
    assert len(holders(ask())) == 2


def check_a_traceback_whose_frames_were_copied_and_cleared():
    try:
        too_large()
    except torch.OutOfMemoryError as error:
        len(error.__traceback__.tb_next.tb_frame.f_locals)
        traceback.clear_frames(error.__traceback__.tb_next)
        before = torch.cuda.memory_allocated()
        answer = ask()
        assert torch.cuda.memory_allocated() == before and answer.data["explanation"]["unattributed"] == 0


def debugger(*commands):
    return pdb.Pdb(
        stdin=io.StringIO("\n".join([*commands, "continue"])), stdout=sys.stdout, readrc=False, nosigint=True
    )


def check_the_debugger():
    def stopped(kept, dropped):
        debugger("del dropped", "leaklings.why()", "p kept.numel()", "up", "!leaklings.why()").set_trace()
        return kept.numel()

    outer = ones(2)
    witness = weakref.ref(outer)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert stopped(ones(8), ones(16)) == 2 * MIB
    says(printed.getvalue(), "8 MiB kept (in stopped)", "2 MiB outer (in check_the_debugger)", str(2 * MIB))
    assert "dropped (in" not in printed.getvalue() and outer is witness()


def check_a_post_mortem():
    def examine(traceback):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            session = debugger("up", "leaklings.why()", "p hidden.numel()")
            session.reset()
            session.interaction(None, traceback.pop())
        return printed.getvalue()

    try:
        too_large()
    except torch.OutOfMemoryError:
        kept = [sys.exc_info()[2].tb_next] * 2
        while_it_is_handled = examine(kept)
    for printed in [while_it_is_handled, examine(kept)]:
        says(printed, "32 MiB", "→ hidden (in too_large)", str(8 * MIB))
        assert "AttributeError" not in printed
    says(while_it_is_handled, "100 GiB more was wanted")


def check_watching():
    with contextlib.redirect_stdout(io.StringIO()) as printed, leaklings.watch() as watch:
        train(8)
        inside = ask()
        replaced = ones(6)
        kept = ones(12)
    assert printed.getvalue() == watch.answer.text + "\n"
    made_at = line_of("loss = model(ones(4).view(-1, 1024)).sum()")
    for answer in [inside, watch.answer, ask()]:
        says(answer, "8 steps were watched", "█ allocated between steps", "✗ grows: Memory grows 8 MiB a step.")
        says(answer, f"32 MiB losses[*] → grad_fn → GELU at {made_at} saved its input")
        says(answer, line_of("losses.append(loss)"))
        assert len(answer.data["curve"]["samples"]) == 9 and round(holders(answer)["losses[*]"]) == 64

    # A newer tensor at the same address must not get the older one's line.
    address = replaced.data_ptr()
    del replaced
    newer = ones(6)
    assert newer.data_ptr() == address and kept.is_cuda
    later = ask()
    says(later, "kept (in check_watching), from ones at", f"GELU at {made_at}")
    assert "newer (in check_watching)\n" in later.text and later.data["curve"] is None


def check_watching_an_oom():
    watch = leaklings.watch(show=False)
    with contextlib.suppress(torch.OutOfMemoryError), watch:
        for _ in range(600):
            ones(1)
        too_large()
        raise AssertionError("the OOM was hidden")
    says(watch.answer, "ran 601 ops", "When it ran out:", "32 MiB hidden (in too_large), from ones at")
    says(watch.answer, "100 GiB more was wanted, in ones at")
    assert holders(watch.answer) and len(watch.answer.data["curve"]["samples"]) < 300


def check_watching_what_no_op_allocates():
    with leaklings.watch(show=False) as watch:
        ones(1)
        torch.cuda.caching_allocator_delete(torch.cuda.caching_allocator_alloc(MIB))
    says(watch.answer, "Some memory was allocated by no op")


# Or the collector could free what a check has left on purpose, or what we have wrongly kept.
gc.disable()
for name, check in list(globals().items()):
    if name.startswith("check_"):
        check()
        print(name)
        losses.clear()
        gc.collect()
        gc.freeze()
gc.unfreeze()
