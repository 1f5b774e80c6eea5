"""Reads a function's locals, and leaves them as they were.

Before Python 3.13, `f_locals` copies them into a dictionary that the frame keeps. That copy would keep
tensors alive after the program has let go of them, so it is emptied again. But a debugger works on
the same copy, and Python writes it back into the frame when the debugger returns.
"""

import ctypes
import sys
from types import FrameType
from typing import Any

from .places import stack

# Those of the frame, of our variable, and of `getrefcount`'s argument.
OWN_REFERENCES = 3


def read_locals(frame: FrameType) -> list[tuple[str, Any]]:
    if sys.version_info >= (3, 13):
        return list(frame.f_locals.items())
    is_stopped = is_stopped_in_pdb(frame)
    if is_stopped:
        # Or a fresh copy would undo what the user has typed there, such as `del loss`.
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(1))
    copy = frame.f_locals
    found = list(copy.items())
    if not is_stopped and not is_under_another_debugger() and sys.getrefcount(copy) <= OWN_REFERENCES:
        code = frame.f_code
        # Any other name, such as one that `exec` has set, is nowhere else.
        for name in code.co_varnames + code.co_cellvars + code.co_freevars:
            copy.pop(name, None)
    return found


def is_stopped_in_pdb(frame: FrameType) -> bool:
    """Whether the frame is waiting for a trace function that is written in Python."""
    if (tracer := getattr(sys.gettrace(), "__code__", None)) is None:
        return False
    return any(it.f_code is tracer and it.f_back is frame for it in stack(sys._getframe(1)))


def is_under_another_debugger() -> bool:
    """A compiled one, as an editor has, does not show where it has stopped. Coverage's tracer never stops."""
    tracer = sys.gettrace()
    return tracer is not None and not hasattr(tracer, "__code__") and type(tracer).__name__ != "CTracer"
