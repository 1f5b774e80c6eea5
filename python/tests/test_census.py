"""Which variable each block is given to."""

from collections import Counter

import pytest
import torch
from leaklings.places import Origin
from leaklings.schema import AfterStep, Allocated, Buffer, Saved, Shape
from leaklings.unwatched import NOT_WATCHED

KIB = 1024


def blocks(capture):
    return [block for segment in capture.devices[0].segments for block in segment.blocks if block.origin]


def variable_of(capture, block):
    return capture.roots[block.root].variable


def bytes_by_path(capture):
    totals = Counter()
    for block in blocks(capture):
        totals[None if block.root is None else variable_of(capture, block).path] += block.requested
    return totals


@pytest.fixture
def capture_of(session, run):
    def capture_of(code):
        run(code)
        session.tracker.captures.take("End")
        return session.tracker.captures.complete()[0]

    return capture_of


def test_a_list_has_its_tensors_and_the_line_that_fills_it(capture_of):
    capture = capture_of("""
        kept = []
        for _ in range(3):
            x = torch.empty(256, device="cuda")
            kept.append(x)""")
    assert bytes_by_path(capture) == {"kept[*]": 3 * KIB}
    block = blocks(capture)[0]
    assert (block.origin.file, block.origin.line, block.origin.op) == ("train.py", 4, "empty")
    assert [place.line for place in variable_of(capture, block).set_at] == [5]
    assert capture.devices[0].counters.requested == 3 * KIB


def test_a_small_view_holds_its_whole_buffer(capture_of):
    [block] = blocks(capture_of("\nrow = torch.empty(16, 16, device='cuda')[3]"))
    assert (block.requested, block.link) == (KIB, Buffer(seen=64))


def test_a_graph_holds_what_its_ops_have_saved(capture_of):
    capture = capture_of("""
        weight = torch.nn.Parameter(torch.empty(1, device="cuda"))
        loss = (torch.empty(256, device="cuda") * weight).sum()""")
    assert bytes_by_path(capture) == {"weight": 4, "loss": KIB + 4}
    [link] = [block.link for block in blocks(capture) if isinstance(block.link, Saved)]
    assert (link.by.op, link.by.line, link.slot, link.retained) == ("mul", 3, "input", False)
    assert sum(root.nodes for root in capture.roots) == 3


def test_weights_are_the_models_and_state_is_the_optimizers(capture_of):
    capture = capture_of("""
        def make():
            model = torch.nn.Linear(16, 16, bias=False, device="cuda")
            return torch.optim.SGD(model.parameters(), momentum=0.9), model
        optimizer, model = make()
        model(torch.empty(16, device="cuda")).sum().backward()
        optimizer.step()""")
    found = {(variable_of(capture, it).path, variable_of(capture, it).role, str(it.link)) for it in blocks(capture)}
    assert found == {
        ("model.parameters()", "parameter", "Buffer(seen=1024)"),
        ("model.parameters()", "parameter", "Gradient"),
        ("optimizer.state", "optimizer_state", "Buffer(seen=1024)"),
    }


def test_a_kept_exception_holds_its_frames_locals(capture_of):
    capture = capture_of("""
        def fail():
            batch = torch.empty(256, device="cuda")
            raise ValueError
        try:
            fail()
        except ValueError as error:
            errors = [error]""")
    [variable] = [variable_of(capture, block) for block in blocks(capture)]
    assert (variable.path, variable.reach) == ("errors[*].__traceback__ → batch (in fail)", "exception")


def test_garbage_has_its_cycle_and_whether_the_collector_frees_it(capture_of):
    capture = capture_of("""
        class Stage:
            def __init__(self):
                self.buffer = torch.empty(256, device="cuda")
                self.me = self
        Stage()""")
    [variable] = [variable_of(capture, block) for block in blocks(capture)]
    assert (variable.path, variable.reach, variable.collectable) == ("Stage.buffer", "garbage", True)
    assert variable.cycle.path == "Stage.me"


def test_a_capture_frees_nothing_and_keeps_nothing_alive(session, run):
    script = run("""
        x = torch.empty(256, device="cuda")
        cycle = [torch.empty(512, device="cuda")]
        cycle.append(cycle)
        del cycle""")
    session.tracker.captures.take("End")
    assert torch.cuda.memory_allocated() == 3 * KIB
    del script.x
    assert torch.cuda.memory_allocated() == 2 * KIB


@pytest.mark.parametrize(("ending", "unused"), [("", KIB), (".backward()", 0)])
def test_a_peak_is_captured_in_its_op_and_knows_if_backward_came(session, run, ending, unused):
    captures = session.tracker.captures
    session.tracker.meter.sample()
    captures.expect([Allocated(0, 64 * KIB)])
    run(f"""
        weight = torch.nn.Parameter(torch.empty(1, device="cuda"))
        loss = (torch.empty(256, device="cuda") * weight).sum()
        torch.empty(16 * 1024, device="cuda")
        torch.empty(32 * 1024, device="cuda")
        loss{ending}""")
    [capture] = captures.complete()
    assert (capture.allocation.origin.line, capture.unused_saved_bytes) == (4, unused)
    assert bytes_by_path(capture)["the running call's tensors"] == 64 * KIB


def test_the_last_oom_is_the_one_that_is_captured(session, run):
    session.tracker.captures.expect(["OutOfMemory"])
    run("""
        for gib in [100, 200]:
            try:
                torch.empty(gib << 30, dtype=torch.uint8, device="cuda")
            except torch.OutOfMemoryError:
                pass""")
    [capture] = session.tracker.captures.complete()
    assert (capture.allocation.size, capture.allocation.origin.line) == (200 << 30, 4)


def test_a_run_has_all_its_captures_once_the_last_step_is_reached(session):
    captures = session.tracker.captures
    captures.expect([AfterStep(1), AfterStep(3)])
    has_all = []
    for step in range(4):
        captures.after_step(step)
        has_all.append(captures.has_all())
    assert has_all == [False, False, False, True]
    assert [capture.moment for capture in captures.complete()] == [AfterStep(1), AfterStep(3)]


def test_a_block_has_the_shape_of_the_tensor_that_fills_it(capture_of):
    capture = capture_of("""
        row = torch.empty(16, 8, device="cuda", dtype=torch.bfloat16)[3]
        weight = torch.nn.Parameter(torch.empty(1, device="cuda"))
        loss = (torch.empty(2, 128, device="cuda") * weight).sum()""")
    shapes = {block.requested: block.shape for block in blocks(capture)}
    assert (shapes[256], shapes[KIB]) == (Shape("bfloat16", [16, 8]), Shape("float32", [2, 128]))


def capture_inside(session, run, code):
    """The script calls `look()` at the moment that is wanted."""
    vars(run(""))["look"] = lambda: session.tracker.captures.take("End")
    run(code)
    return session.tracker.captures.complete()[0]


LOADER = """
        def loader():
            ahead = torch.empty(256, device="cuda")
            yield
        class Loader:
            def __iter__(self):
                self.ahead, self.me = torch.empty(256, device="cuda"), self
                return self
            def __next__(self):
                return 1
            __enter__ = __iter__
            def __exit__(self, *_):
                pass
        """


@pytest.mark.parametrize(
    ("code", "path", "reach"),
    [
        ("for _ in enumerate(loader()): look()", "ahead (in loader)", "script"),
        ("kept = loader(); next(kept); look()", "kept → ahead (in loader)", "script"),
        ("for _ in zip(Loader(), [1]): look()", "Loader.ahead", "running_call"),
        ("with Loader(): look()", "Loader.ahead", "running_call"),
        (
            "[look() if n else torch.empty(256, device='cuda') for n in range(2)]",
            "a list that is being built[*]",
            "running_call",
        ),
    ],
)
def test_what_a_running_statement_holds_is_no_garbage(session, run, code, path, reach):
    capture = capture_inside(session, run, LOADER + code)
    [variable] = [variable_of(capture, block) for block in blocks(capture)]
    assert (variable.path, variable.reach, variable.cycle, variable.collectable) == (path, reach, None, None)


def test_what_only_a_live_graphs_hook_holds_is_in_no_cycle(capture_of):
    capture = capture_of("""
        loss = torch.ones(1, requires_grad=True) * 2
        def watch(mask):
            loss.grad_fn.register_hook(lambda *_: mask)
        watch(torch.empty(256, device="cuda"))""")
    [variable] = [variable_of(capture, block) for block in blocks(capture)]
    assert (variable.path.endswith("closure → mask"), variable.cycle, variable.collectable) == (True, None, None)


@pytest.mark.parametrize(
    ("code", "lines"),
    [
        (
            """
            batch = {"x": torch.empty(256, device="cuda")}
            batch["self"] = batch
            del batch""",
            [3],
        ),
        (
            """
            class Node: pass
            a, b = Node(), Node()
            a.child, a.x = b, torch.empty(256, device="cuda")
            b.parent = a
            del a, b""",
            [4, 5],
        ),
    ],
)
def test_a_cycle_has_the_lines_that_close_it(capture_of, code, lines):
    capture = capture_of(code)
    largest = max((block for block in blocks(capture) if block.root is not None), key=lambda block: block.requested)
    assert sorted(place.line for place in variable_of(capture, largest).cycle.places) == lines


@pytest.mark.filterwarnings("ignore:Using backward")
def test_a_cycle_through_a_gradient_has_the_backward_that_closed_it(session, run):
    script = run("""
        import weakref
        weight = torch.empty(256, device="cuda", requires_grad=True)
        (weight * weight).sum().backward(create_graph=True)
        weight = weakref.ref(weight)""")
    capture = session.tracker.captures.take("End")
    # Nothing else would ever free it.
    script.weight().grad = None
    assert {place.line for root in capture.roots for place in root.variable.cycle.places} == {4}


def test_a_sum_of_losses_has_its_line_and_a_residual_stream_has_none(capture_of):
    capture = capture_of("""
        x = torch.empty(256, device="cuda", requires_grad=True)
        loss = 0
        for _ in range(5):
            x = x + x.sin()
            loss = loss + x.sum()
        loss = loss / 5""")
    summed_at = {root.variable.path: root.variable.summed_at for root in capture.roots}
    assert (summed_at["x"], summed_at["loss"].line) == (None, 6)


def test_an_oom_has_the_temporaries_of_the_op_that_failed(session, run):
    session.tracker.captures.expect(["OutOfMemory"])
    run("""
        parts = [torch.empty(15 << 28, device="cuda") for _ in range(3)]
        try:
            torch._foreach_sqrt(parts)
        except torch.OutOfMemoryError:
            pass""")
    [capture] = session.tracker.captures.complete()
    assert bytes_by_path(capture) == {"parts[*]": 45 << 30, None: 30 << 30}
    assert {block.origin.op for block in blocks(capture) if block.root is None} == {"foreach_sqrt"}


def test_a_stream_has_its_line_and_its_cache(capture_of):
    capture = capture_of("""
        for _ in range(2):
            with torch.cuda.stream(torch.cuda.Stream()):
                torch.cuda.current_stream()
                torch.empty(3 << 20, device="cuda")""")
    streams = [(it.made_at.line, it.cached) for it in capture.devices[0].streams if not it.is_default]
    assert streams == [(3, 12 << 20)] * 2


def test_what_an_unwatched_step_made_borrows_the_line_of_its_like(session, run):
    script = run("""
        kept = [torch.empty(256, device="cuda") for _ in range(3)]
        kept.append(torch.empty(512, device="cuda"))""")
    for tensor in script.kept[1:]:
        session.tracker.origins.buffers[tensor.data_ptr()] = Origin(NOT_WATCHED, (("train.py", 9),))
    capture = session.tracker.captures.take("End")
    assert sorted((it.requested, it.origin.line) for it in blocks(capture)) == [(KIB, 2)] * 3 + [(2 * KIB, 9)]
