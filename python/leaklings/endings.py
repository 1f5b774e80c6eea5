"""For a job that leaves by `os._exit`, or stops to ask for something at a keyboard that it does not have."""

import builtins
import getpass
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from . import launch
from .places import current_origin, recorded
from .schema import Raised
from .session import Session

if TYPE_CHECKING:
    from .job import Job

# `crates/analysis/src/render/why/job_caveats.rs` looks for these words.
NO_KEYBOARD = "this run has no keyboard"


def install(job: "Job", session: Session) -> None:
    def exit_with_a_record(status: int) -> NoReturn:
        # A forked child, such as a data loader's worker, always ends this way, and has no record.
        if os.getpid() != job.pid or not Session.is_any_attached:
            launch.real_exit(status)
        if status != 0:
            places = recorded(current_origin("").places)
            job.stop(Raised(f"it called `os._exit({status})`", places), SystemExit(status))
        job.caveats.add("It ended by calling `os._exit(0)`, which was taken for the end of the script.")
        job.end_as_finished()
        launch.exit_now(0)

    def asking(name: str) -> Callable[..., str]:
        def ask(prompt: object = "", stream: object = None, **options: Any) -> str:
            # A command may pipe its answers in, and a script may catch the error.
            try:
                return read_line(prompt)
            except EOFError:
                job.caveats.add("It got no answer here, so a real run may go further.")
                raise EOFError(f"`{name}` waits for an answer, and {NO_KEYBOARD}") from None

        return ask

    def pass_breakpoint(*args: Any, **kwargs: Any) -> None:
        job.caveats.add(f"`breakpoint()` was skipped, since {NO_KEYBOARD}.")

    session.patches.replace(os, "_exit", exit_with_a_record)
    read_line = session.patches.replace(builtins, "input", asking("input()"))
    # The real one would open the user's terminal, behind the profiler's back.
    session.patches.replace(getpass, "getpass", asking("getpass()"))
    session.patches.replace(sys, "breakpointhook", pass_breakpoint)
