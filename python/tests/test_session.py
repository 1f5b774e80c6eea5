"""Attaching, detaching, and leaving the process as it was."""

import gc
import importlib
import sys
import threading

import pytest
import torch
from leaklings import faults, job, settings, torch_internals
from leaklings.processes import Process
from leaklings.session import Session
from leaklings.tracker import Observer
from leaklings_course.exercise import Exercise
from leaklings_course.schema import Settings
from torch.optim import optimizer


class Listener(Observer):
    def __init__(self):
        self.ops = []

    def run_op(self, call, origin):
        self.ops.append(call.op.name)
        return call.run()


def state_of_the_process():
    """Every function of PyTorch's modules and of their classes, and each setting that the probe changes."""
    modules = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] == "torch"]
    modules += [gc, threading, torch._C._autograd]
    classes = {value for module in modules for value in vars(module).values() if issubclass(type(value), type)}
    functions = {
        (repr(owner), name): id(value)
        for owner in [*modules, *classes, type(torch.backends.cudnn)]
        for name, value in vars(owner).items()
        if callable(value) or type(value) is property
    }
    return functions | {
        "kernels": [torch._C._dispatch_dump(name).count("Negative") for name in ["aten::mm", "aten::clone"]],
        "is watched": torch_internals.is_watched(),
        "finders": list(sys.meta_path),
        "collector": gc.isenabled(),
        "optimizer hooks": [len(optimizer._global_optimizer_pre_hooks), len(optimizer._global_optimizer_post_hooks)],
        "cuDNN": [torch.backends.cudnn.enabled, torch.backends.cuda.cudnn_sdp_enabled()],
        "backward's threads": torch._C._is_multithreading_enabled(),
        "history": torch._C._cuda_isHistoryEnabled(),
    }


def changes_since(before):
    now = state_of_the_process()
    return {key for key in before if now.get(key) != before[key]}


def as_a_job(folder, monkeypatch):
    monkeypatch.setattr(job, "call_later", lambda seconds, function: None)
    monkeypatch.setattr("os.environ", {"NULLCUDA_DEVICES": "1"})
    own = settings.Settings(str(folder), 50, 60, True, None, str(folder), True, None, None, [0, 1])
    command = [str(folder / "train.py")]
    return job.Job(own, command, Process(str(folder), command, None))


def as_an_exercise(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setattr("os.environ", {})
    monkeypatch.setitem(sys.modules, "lab", type("Lab", (), {"_observer": None}))
    return Exercise(str(folder / "train.py"), Settings(0, [1 << 30], None))


@pytest.mark.parametrize("make_program", [as_a_job, as_an_exercise])
def test_detaching_leaves_the_process_as_it_was(make_program, tmp_path, monkeypatch):
    (tmp_path / "train.py").touch()
    program = make_program(tmp_path, monkeypatch)
    before = state_of_the_process()
    with Session() as session:
        program.prepare(session)
        layer = torch.nn.Linear(4, 4, device="cuda")
        layer(torch.ones(4, device="cuda")).sum().backward()
        torch.optim.SGD(layer.parameters()).step()
        assert {"kernels", "is watched", "finders", "optimizer hooks"} <= changes_since(before)
    assert changes_since(before) == set()


def test_a_session_sees_ops_only_while_it_is_attached_and_can_attach_again():
    session, listener = Session(), Listener()
    x = torch.ones(4, device="cuda")
    for op in [torch.exp, torch.sin]:
        with session:
            session.tracker.observer = listener
            op(x)
        x.cos()
    assert listener.ops == ["exp", "sin"]
    with pytest.raises(RuntimeError, match="not attached"):
        _ = session.tracker


def test_negated_views_keep_their_sign_during_a_session_and_after_it():
    negated = torch.tensor([1 + 2j]).conj().imag
    with Session():
        assert [(negated * 2).item(), negated.clone().item()] == [-4, -2]
    assert [(negated * 2).item(), negated.clone().item()] == [-4, -2]


def test_a_new_thread_is_watched(session):
    session.tracker.observer = listener = Listener()
    thread = threading.Thread(target=lambda: torch.empty(4, device="cuda"))
    thread.start()
    thread.join()
    assert listener.ops == ["empty"]


def test_a_second_session_is_refused_and_the_first_goes_on(session):
    with pytest.raises(RuntimeError, match="already attached"), Session():
        pass
    session.tracker.observer = listener = Listener()
    torch.empty(4, device="cuda")
    assert listener.ops == ["empty"]


def test_a_session_that_cannot_attach_undoes_what_it_had_done(monkeypatch):
    monkeypatch.delattr(*torch_internals.POP_SAVED_TENSOR_HOOKS)
    before = state_of_the_process()
    with pytest.raises(faults.ProbeError, match="_pop_saved_tensors_default_hooks"), Session():
        pass
    assert changes_since(before) == set()


def test_a_fault_of_ours_is_an_exception_and_the_programs_error_stays_its_own(session, monkeypatch):
    x = torch.ones(4, 3, device="cuda")
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        x @ x
    monkeypatch.setattr(session.tracker.origins, "of", None)
    with pytest.raises(faults.ProbeError, match="the probe failed.*TypeError"):
        x + 1


def test_the_users_modules_are_instrumented_only_while_attached(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for name in ["inside", "outside"]:
        (tmp_path / f"{name}.py").write_text("for _ in range(2): pass")
    iterations = []
    with Session() as session:
        session.hook.on_iteration_end = iterations.append
        importlib.import_module("inside")
    importlib.import_module("outside")
    assert iterations == [(str(tmp_path / "inside.py"), 1)] * 2


def test_the_script_and_the_probe_each_keep_their_own_peak(session):
    meter = session.tracker.meter
    torch.cuda.reset_peak_memory_stats()
    level = meter.sample()[0].allocated
    torch.empty(4096, dtype=torch.uint8, device="cuda")
    assert meter.sample()[0].peak_allocated == level + 4096
    assert torch.cuda.max_memory_allocated() == level + 4096

    torch.empty(1024, dtype=torch.uint8, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    assert torch.cuda.max_memory_allocated() == level
    meter.peek()
    assert meter.sample()[0].peak_allocated == level + 1024
