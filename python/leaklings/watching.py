"""Chooses the steps in which each op is seen with its line. That is slow, and only a capture needs it."""

from .counters import blocks_in_use
from .patches import Patches
from .places import Origin, Place
from .schema import Allocated, CaptureRequest
from .skim import Skimmer
from .steps import Source, Steps
from .tracker import Tracker
from .unwatched import NOT_WATCHED

# Every run begins so. Most jobs have their peak in each of these steps, and then need no second run.
OPENING_STEPS = 3
OPENING_OPS = 4000


class Watching:
    def __init__(
        self, tracker: Tracker, steps: Steps, skimmer: Skimmer, request: CaptureRequest | None, patches: Patches
    ) -> None:
        self.patches = patches
        self.tracker = tracker
        self.captures = tracker.captures
        self.steps = steps
        self.skimmer = skimmer
        self.request = request
        self.is_wanted = True
        # While steps are not watched: the blocks that were in use as that began.
        self.blocks_before: dict[tuple[int, int], int] = {}
        self.place: Place | None = None
        self.captures.expect(request.moments if request else ["OutOfMemory", "End"])
        # Looking for a peak is slow too, so that waits for its step.
        self.captures.looks_for_peaks = request is None or request.first_peak <= OPENING_STEPS

    def watch_nothing(self) -> None:
        """For a run of which only the counters are wanted."""
        self.is_wanted = self.tracker.observer.needs_origins = False
        self.skimmer.is_on = True
        self.captures.others.clear()

    def after_step(self, best: Source) -> None:
        if not self.is_wanted:
            return
        self.place = best.place
        if self.request is None:
            self.expect_the_peak(best)
        elif self.next_step() + 1 >= self.request.first_peak:
            self.captures.looks_for_peaks = True
            if self.request.stops_the_collector:
                self.patches.disable_collector()
        is_opening = best.steps < OPENING_STEPS or self.steps.ops < OPENING_OPS
        if is_opening or self.is_asked_for() or (self.request is None and self.captures.peaks):
            self.watch()
        else:
            self.skim()

    def next_step(self) -> int:
        """As the first run has counted them."""
        source = self.steps.sources.get(self.request.step_source or "") if self.request else None
        return 1 + (source.steps if source else 0)

    def is_asked_for(self) -> bool:
        if self.request is None:
            return False
        step = self.next_step()
        # Only origins can tell, at the end, whether the collector has freed what a capture found as garbage.
        has_garbage = any(taken.garbage for taken in self.captures.taken.values())
        return has_garbage or any(first <= step <= last for first, last in self.request.watched)

    def expect_the_peak(self, best: Source) -> None:
        """The next step will most likely reach what this one has, if this one has left nothing behind."""
        self.captures.peaks.clear()
        if not 2 <= best.steps <= OPENING_STEPS or len(set(self.steps.levels(best)[-2:])) > 1:
            return
        so_far = [device.peak_allocated for device in self.steps.between(0, best.marks[-1])]
        latest = self.steps.between(*best.marks[-2:])
        device = so_far.index(max(so_far, default=0)) if so_far else None
        if device is not None and latest[device].peak_allocated == so_far[device]:
            if (moment := Allocated(device, so_far[device])) not in self.captures.taken:
                self.captures.expect([moment])

    def skim(self) -> None:
        if self.skimmer.is_on:
            return
        self.skimmer.is_on = True
        self.tracker.observer.needs_origins = False
        self.blocks_before = blocks_in_use()
        if self.request is None:
            # These would lack their lines, or the fate of their garbage. A second run takes them.
            self.captures.others = [moment for moment in self.captures.others if moment != "OutOfMemory"]
            kept = {moment: taken for moment, taken in self.captures.taken.items() if not taken.garbage}
            self.captures.taken = {moment: taken for moment, taken in kept.items() if moment != "OutOfMemory"}

    def watch(self) -> None:
        if not self.skimmer.is_on:
            return
        self.skimmer.is_on = False
        self.tracker.observer.needs_origins = True
        origin = Origin(NOT_WATCHED, (self.place,) if self.place else ())
        for (_, address), _ in blocks_in_use().items() - self.blocks_before.items():
            self.tracker.origins.buffers[address] = origin
