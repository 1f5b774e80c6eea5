"""Runs the script as `python SCRIPT ARGS` would, with a session that begins when it imports PyTorch."""

import builtins
import os
import random
import sys
import threading
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn

from . import faults, guard, places, refusals, settings
from .faults import guarded
from .imports import Action, Finder
from .instrument import HOOK, Hook
from .places import Json, main_frame, origin_at
from .record import Record, raised, timed_out

if TYPE_CHECKING:
    from .session import Session


class Launcher:
    def __init__(self, path: str) -> None:
        self.settings = settings.load(path)
        places.script_folder = os.path.join(os.path.dirname(self.settings.script), "")
        faults.report_to(os.path.dirname(self.settings.record))
        self.record = Record(self.settings)
        self.hook = Hook()
        self.session: Session | None = None
        self.source = Path(self.settings.script).read_bytes()

    def begin_session(self, _: ModuleType) -> None:
        from .session import Session

        self.session = Session(self.record, self.hook, self.source)

    @guarded
    def prepare(self) -> None:
        after_import: dict[str, Action] = {"torch": self.begin_session}
        # Two runs must do the same, even if the script sets no seed.
        random.seed(0)
        after_import["numpy.random"] = lambda module: module.seed(0)
        if self.settings.simulated:
            after_import |= refusals.AFTER_IMPORT
            refusals.listen_to_the_runtime()
        if self.settings.guard:
            after_import |= guard.install(self.settings.guard)
        Finder(self.hook, after_import).install()

        timer = threading.Timer(self.settings.seconds, self.time_out)
        timer.daemon = True
        timer.start()

    def run(self) -> NoReturn:
        self.prepare()
        try:
            self.execute()
        except BaseException as error:
            if os.getpid() != self.record.process:
                raise
            if not (isinstance(error, SystemExit) and error.code in (None, 0)):
                self.crash(error)
        self.end("Finished")

    def execute(self) -> None:
        script = self.settings.script
        module = ModuleType("__main__")
        vars(module).update({"__file__": script, "__builtins__": builtins, "__cached__": None, HOOK: self.hook})
        sys.modules["__main__"] = module
        sys.argv = [script, *self.settings.arguments]
        sys.path[0] = os.path.dirname(script)
        exec(self.hook.compile(self.source, script), vars(module))
        for thread in threading.enumerate():
            # A pool's idle workers end only as the interpreter does.
            if type(thread) is threading.Thread and not thread.daemon and "Executor" not in thread.name:
                thread.join()

    @guarded
    def time_out(self) -> NoReturn:
        self.end(timed_out(origin_at(main_frame(), "")))

    @guarded
    def crash(self, error: BaseException) -> NoReturn:
        self.end(raised(error), error)

    @guarded
    def end(self, ending: Json | str, error: BaseException | None = None) -> NoReturn:
        if os.getpid() != self.record.process:
            sys.exit()
        if self.session is not None:
            self.session.end(ending, error)
        self.record.ending.acquire()
        self.record.close(ending, {})


def main(path: str) -> NoReturn:
    Launcher(path).run()
