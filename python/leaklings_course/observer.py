"""What an exercise adds to the tracker. `lab.py` tells it of the steps, and the tracker of each op."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from leaklings import places
from leaklings.faults import guarded
from leaklings.intercept import Call, Unwatched
from leaklings.launch import exit_now
from leaklings.oom import failed_allocation, is_caused_by_oom
from leaklings.patches import Patches
from leaklings.places import Origin
from leaklings.record import Record
from leaklings.schema import Capture, End, Start
from leaklings.session import Session
from leaklings.tracker import Observer

from . import exact
from .costs import Costs
from .device import CacheSwitch
from .gauges import Gauges, Traffic
from .investigator import Investigator
from .schema import MAX_SAMPLES, Failure, Fingerprint, Settings, Training, Work, Written, finite
from .tracebacks import place_of
from .witness import Witness
from .work import Draws, Scratch


class ExerciseObserver(Observer):
    def __init__(self, settings: Settings, record: Record, session: Session) -> None:
        self.seed = settings.seed
        self.capacities = settings.capacities
        self.record = record
        self.meter = session.tracker.meter
        self.failures = session.tracker.captures.failures
        self.costs = Costs(session.patches)
        # Before the gauges, which would count its hooks.
        self.watch_the_training(session.patches)
        self.gauges = Gauges(self.meter, len(self.capacities), session.patches)
        self.cache_switch = CacheSwitch(session.patches)
        self.draws = Draws()
        self.scratch = Scratch()
        self.investigator = Investigator(settings.capture, session, self.gauges.hooks) if settings.capture else None
        self.needs_origins = self.investigator is not None
        self.results: dict[str, float] = {}
        # How many samples are due so far: one before the first step, and one after each.
        self.samples = 0
        self.step_began_at = self.in_steps = Traffic()
        # The last allocation that failed, in words.
        self.oom = ""
        # In such words, what follows the name of the op.
        self.where = ""

    def watch_the_training(self, patches: Patches) -> None:
        self.witness = Witness(patches)

    # What `lab` calls.

    def run(self, train: Callable[[], None]) -> None:
        self.record.write(Start())
        caller = sys._getframe(2).f_code
        places.entry_code = caller if caller.co_name == "<module>" else None
        failure = None
        self.before_training()
        try:
            train()
            self.after_training()
        except Exception as error:
            if not is_caused_by_oom(error):
                raise
            oom = (self.oom or f"the program's own words{self.where}: {error}") + place_of(error)
            failure = Failure(message=oom, oom=oom)
        # After the `except` block, whose error holds all of `train`'s variables.
        self.end_record(failure)
        if failure:
            exit_now(1)

    def before_training(self) -> None:
        """A rank joins the others here."""

    def after_training(self) -> None:
        """Unless it has failed."""

    def note_start(self) -> None:
        self.scratch.note_start()

    @guarded
    def before_steps(self) -> None:
        if self.samples == 0:
            self.note_start()
            self.take_sample()
        self.step_began_at = self.gauges.traffic()

    @guarded
    def after_step(self) -> None:
        now = self.gauges.traffic()
        sums = zip(self.in_steps, now, self.step_began_at)
        self.in_steps = Traffic(*(so_far + max(0, after - before) for so_far, after, before in sums))
        self.step_began_at = now
        self.take_sample()

    @guarded
    def note_stream(self, name: str, generator: torch.Generator) -> None:
        self.draws.names[generator.initial_seed()] = name

    def note_result(self, name: str, value: float) -> None:
        self.results[str(name)] = finite(value)

    def scratch_folder(self) -> Path:
        return self.scratch.folder

    # What the tracker calls.

    def run_op(self, call: Call, origin: Origin) -> Any:
        stream = self.draws.before(call)
        try:
            result = exact.run(call)
        except torch.OutOfMemoryError as error:
            self.oom = self.describe_oom(call.op.name.strip("_"), error)
            raise
        if stream:
            self.draws.after(*stream, result)
        if self.investigator:
            self.investigator.heap.note(origin, result)
        else:
            self.costs.note(call, result, uses_the_device=True)
        return result

    def run_host_op(self, call: Call) -> Any:
        stream = self.draws.before(call)
        result = call.run()
        if stream:
            self.draws.after(*stream, result)
        if not self.investigator:
            self.costs.note(call, result, uses_the_device=False)
        return result

    def annotate(self, capture: Capture) -> None:
        if self.investigator:
            self.investigator.annotate(capture)

    def describe_oom(self, op: str, error: BaseException) -> str:
        device, size = failed_allocation(error)
        in_use = self.failures.allocated(device)
        sizes = [size, in_use, self.meter.peek()[device].reserved - in_use, self.capacities[device]]
        wanted, allocated, unusable, capacity = (f"{size / 2**20:.2f} MiB" for size in sizes)
        return (
            f"{op}{self.where}: it tried to allocate {wanted}, with {allocated} allocated "
            f"and {unusable} reserved but unusable, of a capacity of {capacity}"
        )

    # The record.

    def take_sample(self) -> None:
        step = self.samples
        self.samples += 1
        if step <= MAX_SAMPLES:
            self.record.write(self.gauges.sample())
        if self.investigator:
            self.investigator.after_step(step)
            if self.investigator.captures.has_all():
                self.on_having_all_captures()

    def on_having_all_captures(self) -> None:
        self.end_record(None)
        exit_now(0)

    @guarded
    def end_record(self, failure: Failure | None) -> None:
        with Unwatched():
            if failure:
                self.record.write(failure)
            self.record.write(self.training(self.witness.of_optimizers()))
            self.record.write(End(self.gauges.sample()))
            if self.investigator:
                for capture in self.investigator.conclude():
                    self.record.write(capture)
            else:
                work = self.work(self.scratch.written(), self.witness.of_parameters())
                self.record.write(work, self.costs.spending())

    def training(self, optimizers: list[Fingerprint]) -> Training:
        return Training(
            steps=max(0, self.samples - 1),
            bytes_in_steps=self.in_steps.bytes_requested,
            share_elsewhere=self.costs.share_on_the_host(),
            results=self.results,
            optimizers=optimizers,
        )

    def work(self, files: dict[str, Written], parameters: list[Fingerprint]) -> Work:
        return Work(
            uncached=self.cache_switch.was_used,
            segments_taken=self.in_steps.segments_taken,
            segments_given_back=self.in_steps.segments_given_back,
            drawn=self.draws.totals(),
            files=files,
            parameters=parameters,
        )
