"""One run of an exercise. It is the lab's observer, and sees each op."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import torch
from leaklings import places
from leaklings.faults import guarded
from leaklings.instrument import Hook
from leaklings.intercept import Call, tensors_in, watch_this_thread
from leaklings.places import Json
from leaklings.session import failed_request, is_caused_by_a_shortage
from leaklings.workspaces import Workspaces

from . import exact
from .device import CacheSwitch
from .events import MAX_SAMPLES, Events, finite, leave, place_of
from .gauges import Gauges, Traffic
from .investigator import Investigator
from .witness import Witness
from .work import Draws, Scratch, multiplications


class Session:
    def __init__(self, settings: Json, events: Events, hook: Hook) -> None:
        self.seed: int = settings["seed"]
        self.capacities: list[int] = settings["capacities"]
        self.events = events
        self.witness = Witness()
        self.gauges = Gauges(len(self.capacities))
        self.workspaces = Workspaces(self.gauges.meter)
        self.cache_switch = CacheSwitch()
        self.draws = Draws()
        self.scratch = Scratch()
        self.investigator = Investigator(settings["explain"], self.gauges, hook) if settings["explain"] else None
        self.results: dict[str, float] = {}
        # How many samples are due so far: one before the first step, and one after each.
        self.samples = 0
        self.step_began_at = self.in_steps = Traffic()
        self.multiplied_here = self.multiplied_elsewhere = 0
        # The last request that failed, in words.
        self.shortage = ""

    # What `lab` calls.

    def run(self, train: Callable[[], None]) -> None:
        self.events.start()
        caller = sys._getframe(2).f_code
        places.entry_code = caller if caller.co_name == "<module>" else None
        failure = None
        try:
            train()
        except Exception as error:
            if not is_caused_by_a_shortage(error):
                raise
            shortage = (self.shortage or f"the program's own words: {error}") + place_of(error)
            failure = {"message": shortage, "shortage": shortage}
        # After the `except` block, whose error holds all of `train`'s variables.
        self.finish(failure)

    @guarded
    def before_steps(self) -> None:
        if self.samples == 0:
            self.scratch.note_start()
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

    # What the interceptor calls.

    def on_op(self, call: Call) -> Any:
        stream = self.draws.before(call)
        blocks = self.workspaces.before(call)
        if self.investigator:
            self.investigator.before_op(call)
        try:
            result = exact.run(call)
        except torch.OutOfMemoryError as error:
            self.on_shortage(call, error)
            raise
        if stream:
            self.draws.after(*stream, result)
        if blocks is not None:
            self.workspaces.after(blocks, tensors_in([result]))
        self.multiplied_here += multiplications(call, result)
        if self.investigator:
            self.investigator.after_op(call, tensors_in([result]))
        return result

    def on_host_op(self, call: Call) -> Any:
        stream = self.draws.before(call)
        result = call.run()
        if stream:
            self.draws.after(*stream, result)
        self.multiplied_elsewhere += multiplications(call, result)
        return result

    def on_shortage(self, call: Call, error: BaseException) -> None:
        size, device = failed_request(error)
        counters = self.gauges.peek()[device]
        sizes = [size, counters.allocated, counters.reserved - counters.allocated, self.capacities[device]]
        wanted, allocated, unusable, capacity = (f"{size / 2**20:.2f} MiB" for size in sizes)
        self.shortage = (
            f"{call.op.name.strip('_')}: it tried to allocate {wanted}, with {allocated} allocated "
            f"and {unusable} reserved but unusable, of a capacity of {capacity}"
        )
        if self.investigator:
            self.investigator.on_shortage(call, error)

    # The record.

    def take_sample(self) -> None:
        step = self.samples
        self.samples += 1
        if step <= MAX_SAMPLES:
            self.events.write("Sample", self.gauges.sample())
        if self.investigator and self.investigator.after_step(step):
            self.stop()

    def stop(self) -> NoReturn:
        """For a run whose moment has come."""
        self.finish(None)
        leave(0)

    @guarded
    def finish(self, failure: Json | None) -> None:
        watch_this_thread(False)
        multiplied = self.multiplied_here + self.multiplied_elsewhere
        training = {
            "steps": max(0, self.samples - 1),
            "bytes_in_steps": self.in_steps.bytes_requested,
            "share_elsewhere": self.multiplied_elsewhere / max(1, multiplied),
            "results": self.results,
            "optimizers": self.witness.of_optimizers(),
        }
        self.events.write("End", {"sample": self.gauges.sample(), "training": training, "failure": failure})
        if self.investigator:
            self.investigator.conclude(self.events)
        else:
            self.events.write("Work", self.work())
        if failure:
            leave(1)
        watch_this_thread(True)

    def work(self) -> Json:
        return {
            "uncached": self.cache_switch.was_used,
            "segments_taken": self.in_steps.segments_taken,
            "segments_given_back": self.in_steps.segments_given_back,
            "drawn": self.draws.totals(),
            "files": self.scratch.written(),
            "parameters": self.witness.of_parameters(),
        }
