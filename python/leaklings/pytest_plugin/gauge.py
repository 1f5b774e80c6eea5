"""Measures what one test adds to the GPU's memory."""

import gc
import sys
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..captures import allocation
from ..counters import blocks_in_use, segments
from ..faults import guarded
from ..intercept import Call
from ..live import look
from ..live.look import Knowledge, Running
from ..live.recording import Recording
from ..live.schema import MarkedTest, Part, Process
from ..patches import Patches
from ..schema import Allocated, Counters
from ..tracker import Tracker
from ..walk import Trail
from .limits import Limits

# A peak is known only once it is over, and a capture is slow. So above the limit, each waits for this much growth.
GROWTH_BETWEEN_CAPTURES = 1.25
# `crates/analysis/src/why/marked_test.rs` looks for it.
FIXTURE = "a fixture"


class Gauge(Recording):
    def __init__(self, tracker: Tracker, patches: Patches, limits: Limits, fixtures: dict[str, Any]) -> None:
        self.limits = limits
        self.fixtures = fixtures
        self.peak = self.captured = 0
        self.has_fallen = False
        self.near_the_peak: Part | None = None
        make_a_clean_start()
        # A newer buffer at the same address has another origin.
        self.before = {block: (size, tracker.origins.buffers.get(block[1])) for block, size in blocks_in_use().items()}
        super().__init__(tracker, patches)

    def on_reading(self, device: int, counters: Counters, call: Call | None, results: list[Tensor]) -> None:
        start = self.start.get(device, Counters())
        added = counters.peak_requested - counters.workspace - (start.requested - start.workspace)
        # A later step that comes to the same peak shows it exactly.
        is_back_at_the_peak = self.has_fallen and added == self.peak > self.captured
        self.has_fallen = added < self.peak
        self.peak = max(self.peak, added)
        is_over = self.limits.peak is not None and added > self.limits.peak
        if call and is_over and (is_back_at_the_peak or added > GROWTH_BETWEEN_CAPTURES * self.captured):
            self.captured = added
            self.capture_the_peak(device, counters, Running(self.tracker.origins.of(call), results + call.inputs))

    def capture_the_peak(self, device: int, counters: Counters, running: Running) -> None:
        earlier, moment = self.earlier_blocks(), Allocated(device, counters.peak_allocated)
        capture = look.take(Knowledge.of(self.tracker), moment, sys.exc_info()[1], running, self.variables())
        capture.allocation = allocation(device, None, running.origin)
        # PyTorch's own peak may be an earlier op's.
        capture.devices[device].counters.peak_requested = counters.peak_requested
        self.near_the_peak = Part(capture, earlier)

    def variables(self) -> list[Trail]:
        """pytest's own fixtures, such as `request`, lead to everything."""
        own = [it for it in self.fixtures.items() if not type(it[1]).__module__.startswith("_pytest.")]
        return [Trail(value, name, scope=FIXTURE) for name, value in own]

    def earlier_blocks(self) -> list[tuple[int, int]]:
        """Those that were there before the test, each by its segment's number in a capture and its offset."""
        found = []
        for number, segment in enumerate(segments()):
            for block in segment["blocks"]:
                size, origin = self.before.get((segment["device"], block["address"]), (None, None))
                if size == block["requested_size"] and self.tracker.origins.buffers.get(block["address"]) is origin:
                    found.append((number, block["address"] - segment["address"]))
        return found

    @guarded
    def at_the_oom_of(self, error: BaseException | None) -> Process | None:
        """`None` for any other error."""
        capture = self.capture_at(error)
        return replace(look.describe_the_process(), capture=capture) if capture else None

    @guarded
    def question(self) -> MarkedTest:
        """Once the test has returned."""
        self.read_between_ops()
        has_used_a_gpu = self.ops > 0 or self.has_unseen_allocations
        process, earlier = look.describe_the_process(), []
        if self.limits.leak is not None and process.gpus:
            # Libraries leave cycles of their own, so what the collector can free is no leak.
            gc.collect()
            earlier = self.earlier_blocks()
            process.capture = look.take(Knowledge.of(self.tracker), "End", None, first=self.variables())
        peak_limit, leak_limit = self.limits.peak, self.limits.leak
        return MarkedTest(process, peak_limit, leak_limit, has_used_a_gpu, self.peak, self.near_the_peak, earlier)


def make_a_clean_start() -> None:
    """What an earlier test has left must not be freed during this one, where it would hide part of the peak."""
    # pytest keeps the last failure there, until it calls the next test.
    for name in ["last_type", "last_value", "last_traceback", "last_exc"]:
        vars(sys).pop(name, None)
    gc.collect()
    for device in look.devices_in_use():
        torch.cuda.reset_peak_memory_stats(device)
