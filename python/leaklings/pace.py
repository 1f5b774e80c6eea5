"""Decides when a job has shown all that it will, and says what is in doubt where it is stopped sooner."""

import os
import sys
import threading
from collections.abc import Callable
from types import FrameType

import torch

from . import places, shape, shells
from .ahead import Ahead, doubt
from .batches import Variety
from .bounds import PAST_THE_LIMIT, unreached_bounds
from .decisions import Decisions
from .flow import MadeUp
from .host import HostWatch
from .job import Job
from .schema import Doubt, Stop
from .steps import Source, Steps
from .variables import is_the_probes

# A plain loop is seen for so many steps, or for fewer if they are slow.
USUAL_STEPS = 50
FEW_STEPS = 10
SLOW_SECONDS = 10
# Growth shows only over thirds of a run, after the first step.
LEAST_STEPS = 4
# Where more steps could tell more, though nothing calls for them, the run has so many more at most.
SPARE_STEPS = 1000
SPARE_SECONDS = 10
# A job is left to end by itself if that takes no longer.
SECONDS_TO_FINISH = 5
# Of a simulated GPU whose size nobody has named. A leak is not left to fill it.
FULL_ENOUGH = 0.75
# With `--steps`, a loop that is probably not the work is stopped too, after this many times as many iterations.
PATIENCE = 100
COPIES_OF_A_LEAK = 4
LATER_PROGRAM = "the shell has another program to start after this one"


class Pace:
    def __init__(
        self,
        job: Job,
        steps: Steps,
        host: HostWatch,
        read_at: set[places.Place],
        has_an_optimizer: Callable[[], bool],
    ) -> None:
        self.settings = job.settings
        self.clock = job.clock
        self.process = job.process
        # That of the script or the module.
        self.name = os.path.basename(job.command[job.command[0] == "-m"])
        self.steps = steps
        self.outline = job.outline
        self.host = host
        self.read_at = read_at
        self.has_an_optimizer = has_an_optimizer
        # The outline's time and the job's seconds after the first step.
        self.began = 0
        self.began_at = 0.0
        self.next_look = 0
        # The step and the seconds at which nothing was in doubt any more.
        self.satisfied_at: tuple[int, float] | None = None
        # For the user, while the run goes on.
        self.waiting_for: Doubt | None = None

    def stop_after(self, source: Source) -> Stop | None:
        """Called after each step of the best source."""
        if source.steps == 1:
            self.began, self.began_at, self.next_look = self.outline.time, self.clock.job_seconds(), 0
        if source.steps < self.next_look:
            return None
        if self.settings.steps is not None:
            return "Steps" if self.has_had_the_steps(source, self.settings.steps) else None
        if self.is_filling_the_device(source):
            return "Enough"
        is_slow = source.steps >= FEW_STEPS and self.clock.job_seconds() > self.began_at + SLOW_SECONDS
        if source.steps < self.settings.least_steps or (source.steps < USUAL_STEPS and not is_slow):
            return None
        self.next_look = source.steps + 1 + source.steps // 12
        ahead, made_up = self.look_ahead(), MadeUp(self.outline, self.read_at)
        doubts = [it for it in self.unreached(source, ahead, made_up) if self.has_time_for(it.step or 0, source)]
        self.waiting_for = next(iter(doubts), None)
        if self.waiting_for:
            self.satisfied_at = None
            return None
        self.satisfied_at = self.satisfied_at or (source.steps, self.clock.job_seconds())
        return None if self.is_worth_going_on(source, ahead, made_up, *self.satisfied_at) else "Enough"

    def has_time_for(self, step: int, source: Source) -> bool:
        return self.seconds_until(step, source) < self.settings.seconds - self.clock.job_seconds() or not step

    def seconds_until(self, step: int, source: Source) -> float:
        return (step - source.steps) * (self.clock.job_seconds() - self.began_at) / source.steps

    def has_had_the_steps(self, source: Source, limit: int) -> bool:
        """Before the work itself has begun, a long loop may only be building layers or loading data."""
        if source.steps < limit or self.steps.updates or source.steps >= PATIENCE * limit:
            return source.steps >= limit
        self.next_look = source.steps + 1 + source.steps // 12
        is_early = self.has_an_optimizer() or any(self.look_ahead().what_follows())
        return not is_early

    def is_filling_the_device(self, source: Source) -> bool:
        if self.settings.capacity or source.steps < LEAST_STEPS or not self.steps.readings[-1]:
            return False
        peak = max(device.peak_allocated for device in self.steps.between(*source.marks[-2:]))
        is_full = peak > FULL_ENOUGH * torch.cuda.get_device_properties(0).total_memory
        return self.settings.simulated and is_full and shape.rises_twice(self.steps.levels(source))

    def look_ahead(self) -> Ahead:
        return Ahead(self.outline, frames_at_work(), self.began, self.process.rank is not None)

    def unreached(self, source: Source, ahead: Ahead, made_up: MadeUp) -> list[Doubt]:
        """What more steps would show."""
        later = [doubt("Code", LATER_PROGRAM, place) for place in shells.later_commands(self.name)]
        if ahead.length(source.steps) == source.steps and source.kind == "Loop":
            return [*ahead.what_follows(), *later]
        doubts = ahead.doubts(made_up) + later
        if self.has_an_optimizer() and not self.steps.updates and not doubts:
            doubts.append(doubt("Code", "the optimizer has yet to make an update", ahead.innermost))
        if source.kind != "Loop" and not ahead.schedule and not ahead.has_a_loop_of(source.steps):
            text = "a library's loop has not ended, and what is left of it cannot be seen"
            doubts.append(doubt("Code", text, ahead.innermost))
        if source.steps < LEAST_STEPS:
            doubts.append(doubt("Rounds", f"it takes {LEAST_STEPS} steps to see growth"))
        levels, totals = self.steps.levels(source), self.steps.totals(source)
        is_growing = shape.rises_twice(levels)
        for path, step in self.host.full_at.items() if is_growing or self.host.is_growing() else []:
            if source.steps < PAST_THE_LIMIT * step + USUAL_STEPS:
                doubts.append(Doubt("Limit", f"`{path}` reaches its `maxlen` near step {step}", [], path, step))
        if is_growing or self.host.is_growing():
            doubts += unreached_bounds(ahead)
        variety = Variety(totals)
        is_unsettled = ahead.is_in_the_first_pass() or not variety.has_settled()
        may_be_larger = variety.has_risen_lately() or (is_unsettled and not ahead.has_seen_all_the_data())
        # A leak that is copied in each step makes the steps larger too.
        is_by_a_leak = is_growing and max(totals) - min(totals) < COPIES_OF_A_LEAK * (levels[-1] - levels[0])
        if variety.is_varied() and may_be_larger and not is_by_a_leak:
            doubts.append(doubt("Shapes", "the steps differ in size, and a larger one may come", source.place))
        return doubts

    def is_worth_going_on(
        self, source: Source, ahead: Ahead, made_up: MadeUp, since: int, since_seconds: float
    ) -> bool:
        seconds = self.clock.job_seconds()
        if seconds > since_seconds + SPARE_SECONDS:
            return False
        length = ahead.length(source.steps)
        if length and self.seconds_until(length, source) < SECONDS_TO_FINISH:
            return True
        if source.steps >= since + SPARE_STEPS:
            return False
        # Growth may have a limit, as in a cache, and a test of a made-up value may yet come out the other way.
        curves = [self.steps.levels(source), self.steps.reserved(source)]
        return any(map(shape.has_risen_lately, curves)) or any(Decisions(self.outline, made_up).doubts())


def frames_at_work() -> list[FrameType]:
    """The main thread's and then, if that is another, the training thread's. Outermost first."""
    innermost = sys._current_frames()
    threads = dict.fromkeys([threading.main_thread().ident or 0, places.working_thread])
    frames = [it for thread in threads for it in reversed(places.stack(innermost.get(thread))) if not is_the_probes(it)]
    # This call's own frame is in it, which would be a cycle.
    innermost.clear()
    return frames
