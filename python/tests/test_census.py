"""Which variable each block is given to."""

from collections import Counter

import pytest
import torch
from leaklings.schema import AfterStep, Allocated, Buffer, Saved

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
