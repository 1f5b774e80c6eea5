"""Tells our failures from the script's, and ends the run at one of ours. `run/pytorch/faults.rs` reports it.

Each way into the probe is `guarded`, and whatever fails below a guard is ours. The exception is
a call that the script itself asked for, such as an op, which goes through `pass_on`.
"""

import faulthandler
import functools
import json
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any, NoReturn, ParamSpec, TypeVar

from .places import current_origin, places_to_json

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

FAULT_FILE = "fault.jsonl"
STACKS_FILE = "stacks.txt"
# `EX_SOFTWARE`. It tells the grader even if the fault cannot be written.
FAULT_STATUS = 70
FRAMES_SHOWN = 4

# Where both files go. `report_to` sets it.
folder = ""


def report_to(path: str) -> None:
    """If the process dies of a signal, its stacks show whose code was running."""
    global folder
    folder = path
    faulthandler.enable(os.open(os.path.join(folder, STACKS_FILE), os.O_WRONLY | os.O_CREAT))
    # Many scripts and libraries call this, which would send the stacks elsewhere.
    faulthandler.enable = lambda *args, **kwargs: None


def guarded(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For the probe's own work, where the script or PyTorch calls it."""

    # The grader looks for this name, and for `pass_on`, in the stacks of a process that has died.
    @functools.wraps(function)
    def guard(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if is_ours(error):
                lines = traceback.format_tb(error.__traceback__, limit=-FRAMES_SHOWN)
                stop("Probe", f"{type(error).__name__}: {error}", "".join(lines))
            raise

    return guard


def pass_on(function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
    """Makes a call that the script would make without us, so an error in it is the script's."""
    return function(*args, **kwargs)


def is_ours(error: Exception) -> bool:
    """By the frames between the guard that has caught the error and where it was raised."""
    codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, RecursionError) and len(codes) < sys.getrecursionlimit() // 2:
        # The script had used up the stack before it called us.
        return False
    return not any(code is pass_on.__code__ for code in codes)


def refuse(reason: str) -> NoReturn:
    """For what the script asks of a GPU, and the simulation cannot do."""
    stop("Simulation", reason, "")


def stop(part: str, message: str, frames: str) -> NoReturn:
    """Not by an exception, which the script could catch, to go on to a wrong answer."""
    try:
        fault = {
            "part": part,
            "message": message[:2000].encode(errors="replace").decode(),
            "frames": frames.encode(errors="replace").decode(),
            "places": places_to_json(current_origin("").places),
        }
        with open(os.path.join(folder, FAULT_FILE), "a", encoding="utf-8") as file:
            file.write(json.dumps(fault) + "\n")
    finally:
        os._exit(FAULT_STATUS)
