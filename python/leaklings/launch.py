"""Runs a program as `python` would, inside a session. Nothing else in the probe ends the process."""

import contextlib
import faulthandler
import os
import sys
from abc import ABC, abstractmethod
from functools import partial
from typing import NoReturn

from . import entry, faults, places
from .faults import Fault, Part, guarded
from .patches import Patches
from .processes import end_the_run
from .record import Record
from .schema import Place, to_json
from .session import Session

# `crates/profiler/src/faults.rs` reads these.
FAULT_FILE = "fault.jsonl"
STACKS_FILE = "stacks.txt"
# `EX_SOFTWARE`. It shows that the failure is ours even if the fault cannot be written.
FAULT_STATUS = 70
# `endings` puts another in its place.
real_exit = os._exit  # noqa: TID251


class Program(ABC):
    """A user's job, or an exercise."""

    def __init__(self, command: list[str], source_folder: str, run_folder: str, record_folder: str) -> None:
        """`command` is what would follow `python`. The record names files from `source_folder`."""
        self.command = command
        self.pid = os.getpid()
        self.source_folder = source_folder
        self.run_folder = run_folder
        self.record = Record(record_folder)

    @abstractmethod
    def prepare(self, session: Session) -> None:
        """Called once the session is attached, before the script's first line."""

    def execute(self, session: Session) -> None:
        entry.find(self.command).run(session.hook)

    @abstractmethod
    def on_error(self, error: BaseException) -> None:
        """Called with what the script did not catch, `SystemExit` included. If it returns, `finish` follows."""

    @abstractmethod
    def finish(self) -> None:
        """Called after the script's last line, while the session is still attached."""


def run(program: Program, session: Session) -> None:
    places.script_folder = os.path.join(program.source_folder, "")
    with Patches() as patches:
        report_faults(program.run_folder, patches)
        patches.enter_context(session)
        guarded(program.prepare)(session)
        try:
            program.execute(session)
        except BaseException as error:
            # A process that the script has forked comes here too, and must leave the record alone.
            if os.getpid() != program.pid:
                raise
            program.on_error(error)
        if os.getpid() == program.pid:
            program.finish()


def exit_now(status: int) -> NoReturn:
    """Ends the process, and runs no `finally` block and no `atexit` handler.

    - A job that is stopped mid-run must not clean up: that could save a half-trained model over a good one.
    - After a fault of ours, the script could catch an exception, and go on to a wrong answer.
    - An exercise is a fork of an interpreter, and shutting PyTorch down would take longer than most exercises do.
    """
    for stream in [sys.stdout, sys.stderr]:
        # The script may have closed it, or put anything in its place.
        with contextlib.suppress(Exception):
            stream.flush()
    real_exit(status)


def report_faults(folder: str, patches: Patches) -> None:
    patches.replace(faults, "on_fault", partial(write_fault_and_exit, folder))
    # If the process dies of a signal, its stacks show whose code was running.
    faulthandler.enable(os.open(os.path.join(folder, STACKS_FILE), os.O_WRONLY | os.O_CREAT | os.O_APPEND))
    # Many scripts and libraries call this, which would send the stacks elsewhere.
    patches.replace(faulthandler, "enable", lambda *args, **kwargs: None)


def write_fault_and_exit(folder: str, part: Part, message: str, frames: str, at: list[Place] | None = None) -> NoReturn:
    """`at` has the user's lines, where they are no longer on the stack."""
    try:
        fault = Fault(part, message[:2000], frames, at or places.recorded(places.current_origin("").places))
        with open(os.path.join(folder, FAULT_FILE), "a", encoding="utf-8", errors="replace") as file:
            file.write(to_json(fault) + "\n")
        # The job's other processes may be waiting for this one.
        end_the_run(folder)
    finally:
        exit_now(FAULT_STATUS)
