"""What a job adds to the tracker: it finds the script's steps, samples them, and stops it when it has seen enough."""

import os
import pickle
import sys
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import cudnn, limits, torch_internals
from .ahead import doubt
from .aliases import clear, is_small
from .batches import Batches, Variety
from .collector import Collections
from .compiled.cache import Cache
from .compiled.compiler import Compiler
from .compiled.cuda_graphs import CudaGraphs
from .compiled.kernels import Kernels
from .compiled.wrapping import wrap
from .decisions import Decisions
from .faults import guarded, refuse
from .flow import MadeUp
from .host import HostWatch
from .intercept import Call
from .job import Job
from .oom import is_caused_by_oom
from .pace import Pace
from .parts import Parts
from .patches import Patches
from .places import Origin, Place, current_place, stack
from .ranks.member import Member
from .schema import Capture, CaptureRequest, End, Ending, OutOfMemory, Raised, Reached, Sample, Script
from .session import Session
from .skim import Skimmer
from .steps import Source, Steps
from .torch_internals import hide_from_dynamo
from .tracker import Observer
from .values import Values
from .watching import Watching

# A library's containers are looked for once, and only in a run that is long enough to see one grow.
STEPS_BEFORE_THE_CONTAINERS = 1
# Nothing bounds a size that comes from a made-up number.
ANY_FACTOR = 1e9


class JobObserver(Observer):
    """A first run samples every step. A second run has a `request`, and ends with its last capture."""

    def __init__(self, job: Job, session: Session) -> None:
        self.job = job
        self.settings = job.settings
        self.request = None
        if job.settings.captures is not None:
            self.request = job.settings.captures.get(job.process.key, CaptureRequest([]))
        self.outline = job.outline
        self.patches = session.patches
        self.tracker = session.tracker
        self.steps = Steps(self.tracker.meter)
        self.host = HostWatch(session.hook)
        self.batches = Batches()
        self.values = Values(job.caveats.add) if self.settings.simulated else None
        self.member = Member(job, self.values, self.tracker.origins, self.patches)
        self.skimmer = Skimmer(self.steps, self.values, self.member.count_messages)
        self.parts = Parts(self, self.skimmer, self.patches)
        self.watching = Watching(self.tracker, self.steps, self.skimmer, self.request, self.patches)
        self.collections = Collections(self.allocated, self.patches)
        self.read_at = self.values.read_at if self.values else set()
        self.pace = Pace(job, self.steps, self.host, self.read_at, has_an_optimizer=lambda: self.parts.optimizers > 0)
        self.ooms = 0
        # The source whose steps the outline has.
        self.counted_by: Source | None = None

        self.set_up_pytorch()
        self.patches.replace(self.tracker.interceptor, "sees_wrapped_calls", True)
        self.patches.replace(session.hook, "on_loop_start", self.on_loop_start)
        self.patches.replace(session.hook, "on_iteration_end", self.on_iteration_end)
        self.patches.replace(self.outline, "on_first_run", self.skimmer.on_new_code)
        compiler = Compiler(session, job.clock, Cache(session, self.settings, job.caveats.add))
        self.kernels = Kernels(session, compiler, self.values, self.on_kernel)
        self.cuda_graphs = CudaGraphs(session, self.steps, self.values, job.caveats.add)
        wrap(session, torch_internals.RUN_COMPILED_GRAPH, self.run_compiled_graph)
        self.remedies = None
        if self.settings.experiment:
            # Only `fit` waits for this import.
            from .remedies.watch import Watch

            self.remedies = Watch(job, session, self.settings.experiment.surveys)

    def set_up_pytorch(self) -> None:
        torch.manual_seed(0)
        if self.settings.simulated:
            limits.refuse_other_allocators()
        elif self.settings.capacity:
            limits.limit_real_devices(self.settings.capacity, self.patches)
        self.refuse_a_fork_on_the_gpu()
        if self.settings.wants_snapshot:
            # It would initialise CUDA, which then ignores the allocator's settings that the script has yet to make.
            torch_internals.once_cuda_is_initialised(torch_internals.start_history)
            self.patches.callback(torch_internals.stop_history)

    def refuse_a_fork_on_the_gpu(self) -> None:
        def initialise_unless_forked() -> None:
            if os.getpid() != self.job.pid:
                refuse(
                    "a forked process that uses the GPU cannot be followed; start it with `spawn`, or with `torchrun`"
                )
            initialise()

        initialise = self.patches.replace(*torch_internals.INITIALISE_CUDA, initialise_unless_forked)

    def uses_a_gpu(self) -> bool:
        return self.steps.ops > 0

    def allocated(self) -> int:
        """On all devices, once the steps have begun."""
        return self.tracker.meter.allocated() if self.tracker.is_watching and self.outline.steps else 0

    def run_compiled_graph(self, run: Callable[..., Any], compiled: Any, *args: Any) -> Any:
        """The modules in a compiled function are not called any more, so its graph stands for them."""
        self.parts.catch_up_on_updates()
        ops = self.steps.ops
        result = run(compiled, *args)
        if self.steps.ops > ops:
            self.on_model_call(type(compiled))
        return result

    def on_kernel(self, written: list[Tensor]) -> None:
        self.count_op()
        self.cuda_graphs.note_written(written)

    def count_op(self) -> None:
        """The compiler's own would make a run with an empty cache look unlike the next."""
        if not self.job.clock.is_paused:
            self.steps.ops += 1
            if self.steps.ops == 1:
                self.job.process.note("gpu", "")

    # What the tracker calls.

    def run_op(self, call: Call, origin: Origin) -> Any:
        self.count_op()
        if self.needs_origins:
            self.host.note(origin)
        self.member.before(call)
        values = None if self.skimmer.skips_values() else self.values
        try:
            result = values.run(call) if values else call.run()
        except torch.OutOfMemoryError:
            self.ooms += 1
            raise
        self.cuda_graphs.note_op(call, result)
        if self.skimmer.studies:
            self.skimmer.note_op(call, result)
        # A compiled kernel writes nothing in the simulation, and must not leave an older tensor's values in its result.
        if values and "empty" in call.op.name and not call.is_opaque and is_small(result):
            clear(result)
        return result

    def run_host_op(self, call: Call) -> Any:
        self.member.before(call)
        return call.run()

    def annotate(self, capture: Capture) -> None:
        source = self.steps.sources.get(self.request.step_source or "") if self.request else self.steps.best()
        if source is not None:
            capture.steps = source.steps

    # What may be a step.

    def can_skim(self, is_a_module: bool) -> bool:
        """Dynamo would compile again for ops that are not seen. Between ranks, backward and updates send messages."""
        is_compiled = self.job.clock.earlier_pauses or self.job.clock.is_paused
        return self.tracker.is_watching and not is_compiled and (is_a_module or self.job.process.rank is None)

    @hide_from_dynamo
    def is_between_calls(self) -> bool:
        is_inside = self.parts.depths[threading.get_ident()] or self.skimmer.skips_values() or self.job.clock.is_paused
        return self.tracker.is_watching and not is_inside and torch_internals.running_node() is None

    def before_model_call(self, module: torch.nn.Module, arguments: tuple[Any, ...]) -> None:
        if self.request is None and self.is_between_calls():
            with torch_internals.without_torch_function():
                self.batches.note((id(module), module.training), arguments, self.outline.steps + 1)

    @guarded
    def on_loop_start(self, place: Place) -> None:
        if self.is_between_calls():
            self.steps.start(self.steps.source("Loop", place))

    @guarded
    def on_iteration_end(self, place: Place) -> None:
        self.parts.catch_up_on_updates()
        if self.is_between_calls():
            self.on_step(self.steps.source("Loop", place))

    @guarded
    def on_model_call(self, kind: type) -> None:
        if not self.is_between_calls():
            return
        self.steps.model_calls += 1
        if not self.steps.updates:
            is_generating = any(frame.f_code.co_name == "generate" for frame in stack(sys._getframe(1)))
            place = current_place()
            self.on_step(self.steps.source("Tokens" if is_generating else "Calls", place, f"{kind} {place}"))

    @guarded
    def on_update(self) -> None:
        source = self.steps.source("Optimizer", current_place(), "updates")
        # With no op since the last update, this optimizer wraps another, or is on the CPU.
        if self.is_between_calls() and self.steps.ops > source.last_seen.ops:
            self.steps.updates += 1
            if self.values:
                self.values.updates += 1
            self.on_step(source)

    def on_step(self, source: Source) -> None:
        if not self.steps.count(source):
            return
        if self.request and source.key == self.request.step_source:
            self.after_a_requested_step(self.request, source.steps)
        best = self.steps.best()
        if best is not None and (source is best or self.request):
            if self.counted_by is not None and self.counted_by is not best:
                self.outline.renumber(self.counted_by.marks, best.marks)
            self.counted_by, self.outline.steps = best, best.steps
            self.watching.after_step(best)
        if source is best and self.request is None:
            # What the probe makes and drops here must not set the collector off.
            with Patches() as patches, torch_internals.without_torch_function():
                patches.disable_collector()
                self.sample_the_host(source)
                self.job.stop_reason = self.job.stop_reason or self.pace.stop_after(source)
            if self.job.stop_reason:
                self.job.stop_with_the_other_ranks()

    def after_a_requested_step(self, request: CaptureRequest, step: int) -> None:
        self.tracker.captures.after_step(step)
        is_past_the_first_run = request.last_step is not None and step > request.last_step
        if self.tracker.captures.has_all() or is_past_the_first_run or self.job.stop_reason:
            self.job.stop_with_the_other_ranks()

    def sample_the_host(self, source: Source) -> None:
        if not self.settings.wants_holders:
            return
        if not (source.total.model_calls or self.steps.updates or source.steps > STEPS_BEFORE_THE_CONTAINERS):
            return
        if not self.host.containers:
            self.host.find_containers()
        self.host.after_step(source.steps, source.marks[-1])

    def status(self) -> str:
        """For the user, while the run goes on."""
        waiting = self.pace.waiting_for
        where = f"{waiting.places[0].file}:{waiting.places[0].line}: " if waiting and waiting.places else ""
        return f"step {self.outline.steps}" + (f"; {where}{waiting.text}" if waiting else "")

    # The record.

    def conclude(self, ending: Ending, error: BaseException | None) -> Script:
        """Writes the samples and the captures, and returns the last event."""
        self.tracker.stop_watching()
        if self.settings.wants_snapshot and self.uses_a_gpu():
            with open(self.job.process.folder / "snapshot.pickle", "wb") as file:
                pickle.dump(torch_internals.snapshot(), file)
        last = self.steps.read()
        if isinstance(ending, Raised) and error is not None and is_caused_by_oom(error):
            ending = OutOfMemory(ending.message, ending.places)
        source = self.steps.final(self.parts.optimizers > 0, isinstance(ending, OutOfMemory))
        marks = source.marks if source else [0]
        if source and ending == "Stopped" and self.host.surveys and marks[-1] not in self.host.surveys:
            self.host.sample(source.steps, marks[-1])
        curves = self.host.curves(marks)
        readings = [*map(self.steps.between, [-1, *marks], [*marks, last])]
        samples = [*map(Sample, readings, curves.nodes + curves.nodes[-1:], curves.heap + curves.heap[-1:])]
        self.job.record.write(*samples[:-1], End(samples[-1]))
        reached = self.reached(source, ending) if self.request is None else Reached()

        if ending == "Finished":
            self.watching.watch()
            self.tracker.captures.reach("End")
        self.job.record.write(*self.tracker.captures.complete())

        has_device = torch.cuda.is_initialized()
        script = Script(
            ending,
            gpu=torch.cuda.get_device_name(0) if has_device else None,
            capacity=torch.cuda.get_device_properties(0).total_memory if has_device else None,
            step_source=source.recorded() if source else None,
            reached=reached,
            ooms=self.ooms + self.skimmer.ooms,
            host=curves.growers,
            rank=self.member.recorded(),
            estimated=cudnn.largest_workspace(optional=False) if self.settings.simulated else 0,
            has_read_made_up=bool(self.values and self.values.has_read_made_up),
            collected=self.collections.most if self.collections.count > 1 else 0,
            odd_batch=self.batches.odd_one(),
        )
        if self.remedies:
            self.remedies.add_to(script)
        return script

    def reached(self, source: Source | None, ending: Ending) -> Reached:
        made_up = MadeUp(self.outline, set(self.read_at))
        decisions = Decisions(self.outline, made_up)
        reached = Reached(doubts=list(decisions.doubts()), guesses=decisions.guesses())
        sizes = dict(self.values.guessed_sizes if self.values else {}) | dict.fromkeys(decisions.sizes(), ANY_FACTOR)
        for place, factor in sizes.items():
            reached.doubts.append(doubt("Size", "a tensor's size rests on a value that was made up", place))
            reached.size_factor = max(reached.size_factor, factor)
        reached.is_varied = source is not None and Variety(self.steps.totals(source)).is_varied()
        if ending == "Finished":
            reached.length = source.steps if source else 0
        elif ending == "Stopped" and source is not None:
            ahead = self.pace.look_ahead()
            reached.stop = self.job.stop_reason
            reached.doubts[:0] = self.pace.unreached(self.steps.best() or source, ahead, made_up)
            reached.length = ahead.length(source.steps)
        return reached
