"""The PyTorch half of `watch`. It reads the allocator's counters at each op.

It never resets PyTorch's peak counters, since they could not be set back. So it sees the scratch inside an
op only where that makes a new peak for PyTorch too.
"""

import copy
import gc
import weakref
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

from .. import bulk, torch_internals
from ..captures import allocation
from ..counters import merged, with_both_peaks
from ..faults import guarded
from ..intercept import Call, address_of, is_on_device, plain, tensors_in
from ..oom import failed_allocation
from ..patches import Patches
from ..places import NOWHERE, Origin
from ..schema import Allocation, Capture, Counters, Sample
from ..tracker import Tracker
from . import look
from .look import Knowledge, Running
from .schema import Watched

# The timeline's parts are joined in pairs whenever there are so many.
MOST_PARTS = 256


class Stretch:
    """Each device's latest levels, with its peaks since the last cut."""

    def __init__(self) -> None:
        self.devices: dict[int, Counters] = {}
        self.is_cut: set[int] = set()

    def add(self, device: int, now: Counters) -> None:
        is_new = device in self.is_cut or device not in self.devices
        self.devices[device] = now if is_new else with_both_peaks(now, self.devices[device])
        self.is_cut.discard(device)

    def so_far(self) -> list[Counters]:
        return [self.devices.get(device, Counters()) for device in range(max(self.devices, default=0) + 1)]

    def cut(self) -> list[Counters]:
        self.is_cut = set(self.devices)
        return self.so_far()


class Recording:
    """It records until `patches` is closed."""

    # The innermost that is under way, if any.
    current: "Recording | None" = None

    def __init__(self, tracker: Tracker, patches: Patches) -> None:
        self.tracker = tracker
        self.ops = self.ops_at_the_last_step = 0
        self.ops_to_a_part = 1
        # By each device that is in use: PyTorch's counters, and its count of allocations, at the last reading.
        self.last = {device: self.counters_and_count(device) for device in look.devices_in_use()}
        self.in_the_step, self.in_the_part = Stretch(), Stretch()
        self.highest = 0
        self.peak_at: Allocation | None = None
        self.has_unseen_allocations = False
        # The memory as it was at the last OOM, and the id of that error. The error itself would keep tensors alive.
        self.at_the_oom: tuple[int, Capture] | None = None

        self.start = {device: counters for device, (counters, _) in self.last.items()}
        self.read(None, [])
        self.steps = [self.in_the_step.cut()]
        self.timeline = [self.in_the_part.cut()]
        self.pass_op_on = patches.replace(tracker.interceptor, "on_device", self.on_op)
        patches.replace(tracker.interceptor, "sees_wrapped_calls", True)
        patches.replace(Recording, "current", self)
        patches.enter_context(register_optimizer_step_post_hook(self.after_update))
        if watching := vars(tracker.observer).get("watching"):
            # Under `leaklings why`, a long job's steps are skimmed, and their ops not seen.
            watching.watch()
            patches.replace(watching, "skim", lambda: None)

    def on_op(self, call: Call) -> Any:
        with self.tracker.one_op_at_a_time:
            # `torch.tensor(...)` has made its buffer by the time that it calls this op.
            if call.op.name != "lift_fresh":
                self.read_between_ops()
            try:
                result = self.pass_op_on(call)
            except torch.OutOfMemoryError as error:
                self.on_oom(call, error)
                raise
            self.ops += 1
            self.read(call, plain(tensors_in([result])))
            if self.ops % self.ops_to_a_part == 0:
                self.end_part()
            return result

    def counters_and_count(self, device: int) -> tuple[Counters, int]:
        stats = torch.cuda.memory_stats_as_nested_dict(device)
        return look.counters_in(stats, device, self.tracker.meter.workspaces), stats["allocation"]["all"]["allocated"]

    def counts(self) -> dict[int, int]:
        return {device: count for device, (_, count) in self.last.items()}

    def read_between_ops(self) -> None:
        counts = self.counts()
        self.read(None, [])
        self.has_unseen_allocations |= self.counts() != counts

    def read(self, call: Call | None, results: list[Tensor]) -> None:
        """`call` is the op that has just returned."""
        for device in self.last.keys() | {tensor.get_device() for tensor in results if tensor.is_cuda}:
            before, _ = self.last.get(device, (Counters(), 0))
            now, _ = self.last[device] = self.counters_and_count(device)
            since = with_peaks_since(before, now)
            self.in_the_step.add(device, since)
            self.in_the_part.add(device, since)
            self.on_reading(device, since, call, results)

    def on_reading(self, device: int, counters: Counters, call: Call | None, results: list[Tensor]) -> None:
        if counters.peak_allocated > self.highest:
            self.highest = counters.peak_allocated
            self.peak_at = allocation(device, None, self.tracker.origins.of(call) if call else NOWHERE)

    def on_oom(self, call: Call, error: BaseException) -> None:
        self.read(call, [])
        running = Running(self.tracker.origins.of(call), call.inputs, self.tracker.captures.failures.at_the_last)
        # The program has yet to see `error`, but may be handling the one before it.
        capture = look.take(Knowledge.of(self.tracker), "OutOfMemory", error.__context__, running)
        capture.allocation = allocation(*failed_allocation(error), running.origin)
        self.at_the_oom = id(error), capture

    def capture_at(self, error: BaseException | None) -> Capture | None:
        """That of the moment at which this error was raised, if it is an OOM or was raised from one."""
        causes = [error, error and error.__cause__]
        ids = [id(cause) for cause in causes if isinstance(cause, torch.OutOfMemoryError)]
        return self.at_the_oom[1] if self.at_the_oom and self.at_the_oom[0] in ids else None

    def end_part(self) -> None:
        self.timeline.append(self.in_the_part.cut())
        if len(self.timeline) > MOST_PARTS:
            start, *parts = self.timeline
            self.timeline = [start, *map(joined, parts[::2], parts[1::2])]
            self.ops_to_a_part *= 2

    @torch_internals.hide_from_dynamo
    def after_update(self, *_: Any) -> None:
        if not torch_internals.is_traced_by_dynamo():
            self.end_step()

    @guarded
    def end_step(self) -> None:
        # With no op since the last update, this optimizer wraps another, or is on the CPU.
        if self.ops > self.ops_at_the_last_step:
            self.ops_at_the_last_step = self.ops
            self.read_between_ops()
            self.steps.append(self.in_the_step.cut())

    def so_far(self) -> Watched:
        with self.tracker.one_op_at_a_time:
            self.read_between_ops()
        steps, timeline = list(map(sample, self.steps)), list(map(sample, [*self.timeline, self.in_the_part.so_far()]))
        rest = sample(self.in_the_step.so_far())
        return Watched(steps, rest, timeline, self.ops, self.peak_at, self.has_unseen_allocations)


def with_peaks_since(before: Counters, now: Counters) -> Counters:
    """A peak of PyTorch's that has not moved is an older one, and then only the level is known."""
    return Counters(
        now.requested,
        now.allocated,
        now.reserved,
        now.requested if now.peak_requested == before.peak_requested else now.peak_requested,
        now.allocated if now.peak_allocated == before.peak_allocated else now.peak_allocated,
        now.reserved if now.peak_reserved == before.peak_reserved else now.peak_reserved,
        now.workspace,
    )


def joined(first: list[Counters], second: list[Counters]) -> list[Counters]:
    """A device may have come into use between them."""
    return merged([first + [Counters()] * (len(second) - len(first)), second], len(second))


def sample(devices: list[Counters]) -> Sample:
    return Sample(devices, nodes=0, host_heap=0)


class Memento:
    """What a later `why()` can still use of a recording that has ended. It keeps no tensor alive."""

    # That of the last recording.
    last: "Memento | None" = None

    def __init__(self, recording: Recording, watched: Watched) -> None:
        self.known = Knowledge.of(recording.tracker)
        self.watched = watched
        self.counts = recording.counts()
        # Once ops go unseen, an address may be a newer tensor's. The tensor that had it shows that it is not.
        self.witnesses: list[tuple[weakref.ref[Tensor], int]] = []
        buffers = self.known.origins.buffers
        with torch_internals.without_torch_function():
            # Not parameters or gradients: `Module.to` may swap those, which PyTorch refuses if they have a weakref.
            for tensor in bulk.of_kinds(gc.get_objects(), lambda kind: kind is Tensor):
                if (address := address_on_a_gpu(tensor)) in buffers and buffers[address].op != "backward":
                    self.witnesses.append((weakref.ref(tensor), address))

    def is_up_to_date(self) -> bool:
        """Whether nothing has been allocated since."""
        stats = {device: torch.cuda.memory_stats_as_nested_dict(device) for device in look.devices_in_use()}
        return self.counts == {device: it["allocation"]["all"]["allocated"] for device, it in stats.items()}

    def knowledge(self) -> Knowledge:
        if self.is_up_to_date():
            return self.known
        with torch_internals.without_torch_function():
            same = {at for witness, at in self.witnesses if address_on_a_gpu(witness()) == at}
        origins = copy.copy(self.known.origins)
        buffers: dict[int, Origin] = origins.buffers
        origins.buffers = {address: buffers[address] for address in same}
        # Unlike the other nodes' numbers, these are another thread's.
        origins.recomputed = {}
        return Knowledge(origins, self.known.workspaces)


def address_on_a_gpu(tensor: Tensor | None) -> int:
    """Zero for any other."""
    try:
        return address_of(tensor) if tensor is not None and is_on_device(tensor) else 0
    except RuntimeError:
        # It has no memory of its own, as under `torch.func`.
        return 0
