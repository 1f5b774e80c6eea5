"""Takes a capture at each moment that was asked for, and completes them at the end of the run."""

import gc
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from torch import Tensor

from .census import Census
from .counters import Meter, blocks_in_use, segments
from .instrument import Hook
from .intercept import Unwatched
from .oom import Failures, failed_allocation
from .origins import Origins, Visit
from .patches import Patches
from .places import Origin, recorded
from .schema import AfterStep, Allocated, Allocation, Capture, Counters, Moment, Reserved
from .streams import Streams
from .torch_internals import without_torch_function


@dataclass
class Taken:
    """A capture, and what is needed to complete it. None of it keeps a tensor alive."""

    capture: Capture
    # The address and the origin of each block that only garbage holds, by its root.
    garbage: dict[int, list[tuple[int, Origin | None]]]
    # The roots of those that Python's own references show no cycle for, and that are held from outside Python.
    held_outside: set[int]
    # Those of them that are kept with a graph, which may be what holds them.
    may_be_in_a_cycle: set[int]
    # For each block that only a graph holds: whether backward has come to its node, and its bytes.
    saved: list[tuple[Visit, int]]


class Captures:
    def __init__(
        self, meter: Meter, origins: Origins, hook: Hook, patches: Patches, annotate: Callable[[Capture], None]
    ) -> None:
        self.meter = meter
        self.origins = origins
        self.hook = hook
        self.annotate = annotate
        self.streams = Streams(patches)
        self.failures = Failures(patches)
        # The moments that are still to come. The peaks are apart, since each op looks for them.
        self.peaks: list[Allocated | Reserved] = []
        self.looks_for_peaks = True
        self.others: list[Moment] = []
        self.taken: dict[Moment, Taken] = {}

    def expect(self, moments: Iterable[Moment]) -> None:
        for moment in moments:
            if isinstance(moment, Allocated | Reserved):
                self.peaks.append(moment)
            else:
                self.others.append(moment)

    def has_all(self) -> bool:
        """Ask only between steps: the rest of a peak's step shows whether backward needs its graph."""
        return not self.peaks and not self.others

    def after_step(self, step: int) -> None:
        self.reach(AfterStep(step))

    def reach(self, moment: Moment) -> None:
        """Takes a capture, if one is expected at this moment between ops."""
        if moment in self.others:
            self.others.remove(moment)
            self.take(moment)

    def look_for_peaks(self, origin: Origin, running: list[Tensor]) -> None:
        counters = self.meter.peek()
        for peak in list(self.peaks):
            own = counters[peak.device]
            if (own.peak_allocated if isinstance(peak, Allocated) else own.peak_reserved) >= peak.bytes:
                self.peaks.remove(peak)
                capture = self.take_with(peak, counters, running, sys.exc_info()[1])
                capture.allocation = allocation(peak.device, None, origin)

    def on_oom(self, origin: Origin, running: list[Tensor], error: BaseException) -> None:
        """The program may recover, so this moment stays expected, and a later capture replaces this one."""
        if "OutOfMemory" in self.others:
            # The program has yet to see `error`, but may be handling the one before it.
            capture = self.take_with("OutOfMemory", self.meter.peek(), running, error.__context__, failed=origin)
            capture.allocation = allocation(*failed_allocation(error), origin)

    def take(self, moment: Moment) -> Capture:
        """Now, between two ops."""
        return self.take_with(moment, self.meter.peek(), [], sys.exc_info()[1])

    def take_with(
        self,
        moment: Moment,
        counters: list[Counters],
        running: Sequence[Tensor],
        handled: BaseException | None,
        failed: Origin | None = None,
    ) -> Capture:
        """`running` has the tensors of the op that is under way, and `handled` is the exception being handled.

        With the origin of an op that has `failed`, the capture is of the moment of that failure.
        """
        with Patches() as patches, Unwatched(), without_torch_function(), warnings.catch_warnings():
            patches.disable_collector()
            warnings.simplefilter("ignore")
            raw = (failed and self.failures.at_the_last) or segments()
            census = Census(raw, self.origins, self.hook, {address for _, address in self.meter.workspaces})
            if failed:
                census.give_what_was_freed_to(failed, {address for _, address in blocks_in_use()})
            census.take(running, handled)
            capture = census.capture(moment, counters)
            for index, device in enumerate(capture.devices):
                device.streams = self.streams.recorded([segment for segment in raw if segment["device"] == index])
            self.taken[moment] = Taken(
                capture, census.garbage_blocks(), census.held_outside, census.beside_a_graph, census.saved
            )
            # Its list of all objects has this call's frame in it. That cycle would keep every tensor alive.
            vars(census).clear()
        self.annotate(capture)
        return capture

    def complete(self) -> list[Capture]:
        """Adds what only the rest of the run could show. It may run Python's collector."""
        for taken in self.taken.values():
            if isinstance(taken.capture.moment, Allocated):
                taken.capture.unused_saved_bytes = sum(size for visit, size in taken.saved if not visit.has_happened)
        if any(taken.garbage for taken in self.taken.values()):
            self.note_what_can_be_collected()
        return [taken.capture for taken in self.taken.values()]

    def note_what_can_be_collected(self) -> None:
        gc.collect()
        in_use = {address for _, address in blocks_in_use()}
        for taken in self.taken.values():
            for root, blocks in taken.garbage.items():
                # A newer buffer at the same address has another origin.
                remains = any(at in in_use and self.origins.buffers.get(at) is origin for at, origin in blocks)
                # What is held from outside may simply have been let go. Only through a graph can it be in a cycle.
                if root not in taken.held_outside or (remains and root in taken.may_be_in_a_cycle):
                    taken.capture.roots[root].variable.collectable = not remains


def allocation(device: int, size: int | None, origin: Origin) -> Allocation:
    return Allocation(device, size, origin.recorded(), recorded(origin.places[1:]))
