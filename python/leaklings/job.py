"""One process of a user's own job. `crates/profiler` and `follow/sitecustomize.py` start it with `main`."""

import math
import os
import random
import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn

from . import endings, extensions, guard, launch, launchers, managed, notebook, refusals, settings, warm, warm_command
from .caveats import Caveats
from .clock import Clock
from .faults import blame_the_machine, guarded
from .guard.blocked import CallerLookup
from .guard.channel import ask_the_profiler
from .outline import Outline
from .places import is_own, is_probe, main_frame, origin_at, recorded
from .processes import PROGRESS, Process, end_the_run, is_the_first_process, rank_of_the_environment
from .record import Record
from .remedies import insertions
from .schema import Ending, Raised, Script, Start, Stop, TimedOut
from .session import Session

if TYPE_CHECKING:
    from .gpu_count import GpuCount
    from .job_observer import JobObserver

# Once the record is whole, a script's own clean-up is waited for this long.
CLEAN_UP_SECONDS = 5
MOST_SECONDS_OF_COMPILING = 3600
# On real GPUs, the other ranks may be waiting for this one for ever.
SECONDS_FOR_REAL_RANKS = 30
# A step that is under way when the job is to stop is waited for this long.
SECONDS_FOR_A_STEP = 3
TICK_SECONDS = 0.25
SETTINGS_FILE = "settings.json"


def main(run_folder: str, command: list[str]) -> None:
    """`command` is what would follow `python`."""
    own = settings.load(os.path.join(run_folder, SETTINGS_FILE))
    rank = rank_of_the_environment()
    if own.simulated and rank is not None and rank not in own.ranks and not is_the_first_process(run_folder):
        return
    if command[0] == warm.SERVE:
        launch.run(ServedJob(own, command[1:], Process(run_folder, command, rank)), Session())
    else:
        launch.run(Job(own, command, Process(run_folder, command, rank)), Session())


class Job(launch.Program):
    def __init__(self, settings: settings.Settings, command: list[str], process: Process) -> None:
        super().__init__(command, settings.source_folder, settings.folder, str(process.folder))
        self.settings = settings
        self.process = process
        # A launcher waits for its ranks. Where there is none, the first rank starts the others itself.
        self.has_a_launcher = process.rank is not None
        self.clock = Clock()
        self.caveats = Caveats()
        self.outline = Outline()
        # Once it is set, the script is stopped after its next step.
        self.stop_reason: Stop | None = None
        # There is none until the script imports PyTorch.
        self.observer: JobObserver | None = None
        self.gpu_count: GpuCount | None = None
        # The script's thread and the timer's may both try to end the record. The first keeps this for good.
        self.ending = threading.Lock()

    def prepare(self, session: Session) -> None:
        session.hook.outline = self.outline
        if self.settings.experiment:
            session.patches.replace(insertions, "wanted", self.settings.experiment.insertions)
        # Two runs must do the same, even if the script sets no seed.
        random.seed(0)
        session.finder.after_import("numpy.random", lambda module: module.seed(0))
        if self.settings.simulated:
            refusals.listen()
            extensions.listen(self.caveats.add)
        if self.settings.guard:
            guard.install(self.settings.guard, session.finder)
        self.follow_children(session)
        endings.install(self, session)
        session.finder.after_import("torch", lambda _: self.observe(session))
        self.begin(session)

    def begin(self, session: Session) -> None:
        """What each run does for itself, even one that is a fork."""
        self.record.write(Start())
        if not self.settings.wants_holders:
            session.finder.after_import("torch", self.watch_nothing)
        if self.settings.guard:
            CallerLookup(self.settings.guard.folder).start()
        threading.Thread(target=self.keep_time, daemon=True).start()

    def watch_nothing(self, _: ModuleType) -> None:
        if self.observer:
            self.observer.watching.watch_nothing()

    def follow_children(self, session: Session) -> None:
        chosen, patches = self.settings.ranks if self.settings.simulated else None, session.patches
        launchers.follow_multiprocessing(session, self.on_error_in_a_child)
        session.finder.after_import(
            "torch.multiprocessing.spawn", lambda it: launchers.follow_spawn(it, chosen, patches)
        )
        if chosen:
            launchers.give_a_launcher_its_gpus(self.command)
            api = "torch.distributed.launcher.api"
            session.finder.after_import(api, lambda it: launchers.simulate_torchrun(it, chosen, patches))

    def execute(self, session: Session) -> None:
        if notebook.is_notebook(path := self.command[0]):
            sys.argv = list(self.command)
            notebook.run(path, session, self.caveats.add)
        else:
            super().execute(session)

    def observe(self, session: Session) -> None:
        from . import quantized, replicas, weights
        from .gpu_count import GpuCount
        from .job_observer import JobObserver
        from .ranks import data_parallel, libraries

        self.observer = session.tracker.observer = JobObserver(self, session)
        replicas.watch(session)
        if self.observer.values:
            quantized.watch(session, self.observer.values)
            libraries.simulate(session, self.observer.values, self.settings.ranks)
            data_parallel.simulate(session, self.observer.values, self.process)
            self.gpu_count = GpuCount(self.process, session)
        if self.settings.no_weights:
            weights.leave_out(session, self.observer.values, self.caveats.add)

    @guarded
    def on_error(self, error: BaseException) -> None:
        if self.settings.simulated and (reason := refusals.lacking_in(error)):
            launch.write_fault_and_exit(self.run_folder, "Simulation", reason, "", raised(error).places)
        if not (isinstance(error, SystemExit) and error.code in (None, 0)):
            self.stop(raised(error), error)

    def on_error_in_a_child(self, error: BaseException) -> None:
        """A mere worker's is left to its parent."""
        if os.getpid() == self.pid and self.is_at_work():
            self.on_error(error)

    def is_at_work(self) -> bool:
        """Whether the job is about this process, which a launcher's or a helper's is not."""
        return self.process.rank is not None or (self.observer is not None and self.observer.uses_a_gpu())

    def finish(self) -> None:
        """Python then exits as usual: it runs the script's `atexit` handlers, and flushes its open files."""
        for thread in threading.enumerate():
            # A pool's idle workers end only as the interpreter does.
            if type(thread) is threading.Thread and not thread.daemon and "Executor" not in thread.name:
                thread.join()
        self.end_as_finished()
        call_later(CLEAN_UP_SECONDS, lambda: launch.exit_now(0))

    def end_as_finished(self) -> None:
        self.end_record("Finished", None)
        self.process.enter("through")
        if not self.has_a_launcher:
            self.wait_for_the_other_ranks()

    @guarded
    def keep_time(self) -> None:
        compiled = 0.0
        while not (reason := self.reason_to_stop()):
            # The profiler has a limit of its own, for a probe that is stuck.
            if self.clock.compile_seconds() > compiled + 1 and self.settings.guard:
                ask_the_profiler(self.settings.guard.folder, "Compiled", compiled := self.clock.compile_seconds())
            if compiled > MOST_SECONDS_OF_COMPILING:
                blame_the_machine("compiling has taken an hour. Ask again, and it goes on from what is in the cache.")
            if self.observer and self.outline.steps:
                self.process.note(PROGRESS, self.observer.status())
            time.sleep(TICK_SECONDS)
        # A launcher leaves it to its children, whose own time may not be up.
        while not self.is_at_work() and self.process.has_company():
            time.sleep(TICK_SECONDS)
        self.stop_reason = self.stop_reason or reason
        if self.observer and self.outline.steps:
            ops = self.observer.steps.ops
            time.sleep(SECONDS_FOR_A_STEP)
            if self.observer.steps.ops > ops or reason != "Time":
                self.stop("Stopped")
        self.stop(TimedOut(recorded(origin_at(main_frame(), "").places)))

    def reason_to_stop(self) -> Stop | None:
        if self.clock.job_seconds() > self.settings.seconds:
            return "Time"
        reason = self.process.asked_to_stop()
        # Until there are steps, the profiler's hard limits decide.
        return reason if reason == "Interrupt" or self.outline.steps >= 3 else None

    def stop(self, ending: Ending, error: BaseException | None = None, has_failed: bool = False) -> NoReturn:
        """For a script that has not reached its end."""
        self.end_record(ending, error)
        self.process.enter("through" if ending == "Stopped" and not has_failed else "failed")
        if self.is_at_work():
            self.wait_for_the_other_ranks()
            # A launcher would go on as if its child had done its work.
            end_the_run(self.run_folder)
        launch.exit_now(error.code if isinstance(error, SystemExit) and isinstance(error.code, int) else 1)

    def stop_with_the_other_ranks(self) -> None:
        """This rank has all that was wanted of it, but the others may need it to go on."""
        self.process.enter("satisfied")
        if self.process.rank is None or "running" not in self.process.other_ranks().values():
            self.stop("Stopped")

    def wait_for_the_other_ranks(self) -> None:
        if self.process.rank is not None:
            self.process.wait_for_the_other_ranks(math.inf if self.settings.simulated else SECONDS_FOR_REAL_RANKS)

    @guarded
    def end_record(self, ending: Ending, error: BaseException | None) -> None:
        self.ending.acquire()
        script = self.observer.conclude(ending, error) if self.observer else Script(ending)
        script.caveats = self.caveats.recorded() + (managed.caveats() if self.settings.simulated else [])
        if self.gpu_count and self.observer:
            script.caveats += self.gpu_count.caveats(isinstance(ending, Raised) or not self.observer.uses_a_gpu())
        self.record.write(script)


class ServedJob(Job):
    """One that becomes a server once the probe is attached. Each run is a fork, which goes on from there."""

    def __init__(self, settings: settings.Settings, words: list[str], process: Process) -> None:
        self.served = warm_command.parse(words) or launch.exit_now(1)
        # A library may look at them as it is imported.
        self.served.take_the_variables_of(0)
        super().__init__(settings, words[len(self.served.launcher) :], process)

    def begin(self, session: Session) -> None:
        sys.argv, sys.path[0] = list(self.command), os.path.dirname(os.path.realpath(self.command[0]))
        words, opening = warm.serve(self.command[0]), [*self.served.launcher, self.command[0]]
        if words[: len(opening)] != opening:
            # The value that is varied is the launcher's, so the profiler must start this run afresh.
            launch.exit_now(1)
        # In place too, since a library may have kept the list.
        self.command[1:] = sys.argv[1:] = words[len(opening) :]
        vars(self.settings).update(vars(settings.load(os.path.join(self.run_folder, SETTINGS_FILE))))
        if ranks := self.served.ranks(self.settings.ranks):
            self.become_one_of(ranks)
        else:
            self.process.register(self.command, None)
        warm.watch_this_fork()
        self.pid, self.clock.began = os.getpid(), time.monotonic()
        self.record = Record(str(self.process.folder))
        self.late_imports = warm.LateImports()
        super().begin(session)

    def become_one_of(self, ranks: list[int]) -> None:
        rank = warm_command.fork_the_ranks(ranks)
        self.served.take_the_variables_of(rank)
        self.process.register(self.command, rank)
        self.has_a_launcher = True
        # With no imports to wait for, one rank could end the run before another has begun.
        while len(self.process.other_ranks()) < len(ranks) - 1:
            time.sleep(0.005)

    def end_record(self, ending: Ending, error: BaseException | None) -> None:
        self.late_imports.write(self.process)
        super().end_record(ending, error)


def call_later(seconds: float, function: Callable[[], None]) -> None:
    timer = threading.Timer(seconds, function)
    timer.daemon = True
    timer.start()


def raised(error: BaseException) -> Raised:
    """The ending for an exception that the script did not catch. It prints the traceback, without our frames."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [(frame.filename, frame.lineno or 0) for frame in reversed(frames) if is_own(frame.filename)]
    message = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename and is_own(error.filename):
        places.insert(0, (error.filename, error.lineno or 0))
    if isinstance(error, SystemExit):
        message = f"it exited with {error.code!r}"
    else:
        shown = [frame for frame in frames if not is_probe(frame.filename) and frame.filename != "<string>"]
        print("Traceback:\n" + "".join(traceback.format_list(shown)) + message, file=sys.stderr)
    return Raised(message[:2000], recorded(places))
