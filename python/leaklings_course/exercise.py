"""An exercise's `main.py` as a program to launch."""

import gc
import os
import random
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from leaklings import launch, refusals
from leaklings.session import Session

from . import device, tracebacks
from .observer import ExerciseObserver
from .schema import Panic, Settings


class Exercise(launch.Program):
    def __init__(self, script: str, settings: Settings) -> None:
        # From the folder above its own, so that the record names a file as `pytorch/main.py`.
        super().__init__([script], str(Path(script).parents[1]), run_folder=os.getcwd(), record_folder=os.getcwd())
        self.settings = settings

    def prepare(self, session: Session) -> None:
        # Python has cached the warm interpreter's folder, and the run has one of its own.
        tempfile.tempdir = None
        random.seed(self.settings.seed)
        # The collector runs by the count of objects, so a cycle would leak in one run and not in the next.
        session.patches.disable_collector()
        session.patches.replace(gc, "enable", lambda: None)
        refusals.install(session)
        device.set_up(self.settings.capacities, session.patches)

        session.tracker.observer = self.new_observer(session)
        session.patches.replace(sys.modules["lab"], "_observer", session.tracker.observer)

    def new_observer(self, session: Session) -> ExerciseObserver:
        return ExerciseObserver(self.settings, self.record, session)

    def on_error(self, error: BaseException) -> NoReturn:
        if isinstance(error, SystemExit):
            if isinstance(error.code, str):
                print(error.code, file=sys.stderr)
            launch.exit_now(error.code if isinstance(error.code, int) else int(error.code is not None))
        print(tracebacks.own_lines(error), end="", file=sys.stderr)
        self.record.write(Panic(tracebacks.summary(error)))
        launch.exit_now(1)

    def finish(self) -> NoReturn:
        """`lab.run` has already ended the record."""
        launch.exit_now(0)
