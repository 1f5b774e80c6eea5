"""Finds a script's steps: the updates of its optimizers, or else the loop that repeats.

Which it is cannot be known until the end. So every candidate, a *source*, is sampled as it goes.
"""

import threading
from dataclasses import dataclass, field
from typing import NamedTuple

from . import places
from .counters import Meter, Readings, merged
from .places import Place, recorded
from .schema import Counters, StepKind, StepSource

# An iteration with more updates than this is an epoch. One with a few is a GAN's step, say.
MOST_UPDATES_IN_A_STEP = 4
# The same where some of them come from a loop inside it, as a critic's do.
MOST_UPDATES_WITH_A_LOOP = 32
# A loop that never gets this far is part of a step.
SHORTEST_LOOP = 3
# Of nested loops, the outermost that gets this far has the steps.
ENOUGH_FOR_A_CURVE = 5


class Activity(NamedTuple):
    """How much has run on the device."""

    ops: int = 0
    model_calls: int = 0
    updates: int = 0

    def since(self, earlier: "Activity") -> "Activity":
        return Activity(*(now - before for now, before in zip(self, earlier)))


@dataclass
class Source:
    key: str
    kind: StepKind
    place: Place | None = None
    # Indices of readings: one from before the first step, and one after each.
    marks: list[int] = field(default_factory=lambda: [0])
    last_seen: Activity = Activity()
    total: Activity = Activity()
    has_an_iteration_without_updates: bool = False
    most_updates: int = 0
    entries: int = 0
    iterations: int = 0
    most_iterations: int = 0

    @property
    def steps(self) -> int:
        return len(self.marks) - 1

    def recorded(self) -> StepSource:
        return StepSource(self.key, self.kind, recorded([self.place] if self.place else []))


class Steps:
    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.ops = self.model_calls = self.updates = 0
        self.readings = Readings()
        # At each reading: all the bytes that had ever been asked for.
        self.ever_requested = [0]
        self.ops_when_read = 0
        self.sources: dict[str, Source] = {}

    def activity(self) -> Activity:
        return Activity(self.ops, self.model_calls, self.updates)

    def repeat(self, activity: Activity) -> None:
        """For the replay of a CUDA graph."""
        self.ops += activity.ops
        self.model_calls += activity.model_calls
        self.updates += activity.updates

    def read(self) -> int:
        """Takes a reading, and returns its index."""
        self.readings.append(self.meter.sample())
        self.ever_requested.append(sum(self.meter.ever_requested.values()))
        self.ops_when_read = self.ops
        return len(self.readings) - 1

    def source(self, kind: StepKind, place: Place | None = None, name: str = "") -> Source:
        key = f"{kind} {name or place}"
        if key not in self.sources:
            self.sources[key] = Source(key, kind, place)
            self.sources[key].last_seen = self.activity() if kind == "Loop" else Activity()
        return self.sources[key]

    def start(self, loop: Source) -> None:
        loop.entries += 1
        loop.iterations = 0
        loop.last_seen = self.activity()
        if not loop.steps:
            loop.marks = [self.read() if self.ops > self.ops_when_read else len(self.readings) - 1]

    def count(self, source: Source) -> bool:
        """Ends one of a source's steps, unless nothing has run on the device since the last."""
        if self.ops == source.last_seen.ops or not self.may_have_the_steps(source):
            return False
        done = self.activity().since(source.last_seen)
        source.last_seen = self.activity()
        source.total = Activity(*map(sum, zip(source.total, done)))
        source.has_an_iteration_without_updates |= not done.updates
        source.most_updates = max(source.most_updates, done.updates)
        source.iterations += 1
        source.most_iterations = max(source.most_iterations, source.iterations)
        source.marks.append(self.read())
        return True

    def may_have_the_steps(self, source: Source) -> bool:
        if source.kind != "Loop":
            return True
        # Another thread's loop, such as a data loader's, only seems to run the model.
        if self.model_calls and threading.get_ident() != places.working_thread:
            return False
        # A loop over parameters, say, in each step.
        is_idle = source.last_seen[1:] == self.activity()[1:] and not any(source.total[1:])
        return not (self.updates and is_idle and source.entries > SHORTEST_LOOP)

    def best(self) -> Source | None:
        sources = [source for source in self.sources.values() if source.steps]
        return self.of_training(sources) or of_inference([it for it in sources if not self.is_preparation(it)])

    def is_preparation(self, source: Source) -> bool:
        """Whether it ran no model, and something after it did."""
        return not source.total.model_calls and source.last_seen.model_calls < self.model_calls

    def of_training(self, sources: list[Source]) -> Source | None:
        """The innermost loop that has all the updates, if each of its iterations has some. Otherwise the updates."""
        loops = [source for source in sources if source.kind == "Loop" and source.total.updates]

        def has_the_updates(loop: Source) -> bool:
            is_short = loop.entries > 1 and loop.most_iterations < SHORTEST_LOOP
            # Those of the iteration that is under way are yet to be counted.
            allowance = max(loop.most_updates, self.updates // MOST_UPDATES_WITH_A_LOOP)
            runs_the_model = loop.total.model_calls or not self.model_calls
            return self.updates - loop.total.updates <= allowance and not is_short and bool(runs_the_model)

        loop = max(filter(has_the_updates, loops), key=lambda loop: loop.steps, default=None)
        if loop is not None and not loop.has_an_iteration_without_updates:
            has_an_inner_loop = any(other.steps > loop.steps for other in loops)
            if loop.most_updates <= (MOST_UPDATES_WITH_A_LOOP if has_an_inner_loop else MOST_UPDATES_IN_A_STEP):
                return loop
        return next((source for source in sources if source.kind == "Optimizer"), None)

    def level(self, reading: int) -> int:
        return self.readings.levels[reading]

    def levels(self, source: Source) -> list[int]:
        """After each of its steps."""
        return list(map(self.level, source.marks[1:]))

    def reserved(self, source: Source) -> list[int]:
        return [self.readings.reserved[mark] for mark in source.marks[1:]]

    def totals(self, source: Source) -> list[int]:
        """All the bytes that each step has asked for, but for the first, which makes the optimizer's state too."""
        ever = [self.ever_requested[mark] for mark in source.marks[1:]]
        return [after - before for before, after in zip(ever, ever[1:])]

    def final(self, has_an_optimizer: bool, has_run_out: bool) -> Source | None:
        """The best source, unless a last loop that only runs the model climbs further, and above the training."""
        best = self.best()
        if best is not None and best.kind == "Loop" and not any(best.total[1:]):
            # It has only made things for a step that did not end.
            is_outweighed = self.ops - best.last_seen.ops > best.total.ops
            return None if has_an_optimizer or is_outweighed else best
        loops = [source for source in self.sources.values() if source.kind == "Loop" and source.entries <= 1]
        loops = [loop for loop in loops if loop.last_seen.updates == self.updates and not loop.total.updates]
        evaluation = of_inference([loop for loop in loops if loop.total.model_calls])
        if not self.updates or has_run_out or best is None or not evaluation or evaluation.steps < ENOUGH_FOR_A_CURVE:
            return best

        def rise(source: Source) -> int:
            return self.level(source.marks[-1]) - self.level(source.marks[1])

        peak = sum(device.peak_requested - device.workspace for device in self.between(0, best.marks[-1]))
        is_above = self.level(evaluation.marks[-1]) > peak
        return evaluation if is_above and rise(evaluation) > rise(best) else best

    def between(self, after: int, last: int) -> list[Counters]:
        """The levels at one reading, with the peaks since an earlier one."""
        return merged([self.readings[at] for at in range(min(after + 1, last), last + 1)], len(self.readings[-1]))


def of_inference(sources: list[Source]) -> Source | None:
    loops = [source for source in sources if source.kind == "Loop" and source.steps]
    with_the_model = [loop for loop in loops if loop.total.model_calls and loop.steps >= SHORTEST_LOOP]
    calls = [source for source in sources if source.kind != "Loop" and source.steps >= SHORTEST_LOOP]
    candidates = with_the_model or calls or loops
    most_ops = max((source.total.ops for source in candidates), default=0)
    busy = [source for source in candidates if 2 * source.total.ops >= most_ops]
    long_enough = [source for source in busy if source.steps >= ENOUGH_FOR_A_CURVE]
    if not long_enough:
        return max(reversed(busy), key=lambda it: it.steps, default=None)
    # A generator's loop and its consumer's take turns to be one ahead. The choice must not change with each turn.
    fewest = min(source.steps for source in long_enough)
    return next(source for source in long_enough if source.steps <= fewest + 1)
