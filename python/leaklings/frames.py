"""Reads a function's locals, and leaves them as they were.

Before Python 3.13, `f_locals` copies them into a dictionary that the frame keeps. That copy would keep
tensors alive after the program has let go of them, so it is emptied again. But a debugger works on
the same copy, and Python writes it back into the frame when the debugger returns.
"""

import ctypes
import gc
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from .places import is_probe, stack

# Those of the frame, of our variable, and of `getrefcount`'s argument.
OWN_REFERENCES = 3

# The ids of the copies that must not be emptied.
spared: set[int] = set()


def read_locals(frame: FrameType) -> list[tuple[str, Any]]:
    earlier = small_dictionaries_in(frame)
    copy = frame.f_locals
    if id(copy) in earlier:
        # After `traceback.clear_frames`, a copy that was there already is all that holds the tensors.
        copy.update(earlier[id(copy)] | copy)
    found = list(copy.items())
    if type(copy) is dict and id(copy) not in earlier and id(copy) not in spared:
        empty(copy, frame.f_code)
    return found


def empty(copy: dict[str, Any], code: CodeType) -> None:
    """Any other name, such as one that `exec` has set, is nowhere else."""
    for name in names_in(code):
        copy.pop(name, None)


def small_dictionaries_in(frame: FrameType) -> dict[int, dict[str, Any]]:
    """Their contents, by their ids. A finished call's copy is among them, if something has made one."""
    most = len(names_in(frame.f_code))
    return {id(it): dict(it) for it in gc.get_referents(frame) if type(it) is dict and 0 < len(it) <= most}


def names_in(code: CodeType) -> tuple[str, ...]:
    return code.co_varnames + code.co_cellvars + code.co_freevars


@contextmanager
def sparing_the_copies_in_use() -> Iterator[None]:
    """For a census that a debugger may have asked for. It must begin before that, whose lists refer to each copy."""
    try:
        if sys.version_info < (3, 13):
            spare_the_copies_in_use()
        yield
    finally:
        spared.clear()


def spare_the_copies_in_use() -> None:
    # By thread. With this call's own frame among them, these lists would be a cycle.
    stacks = [
        [it for it in stack(last) if not is_probe(it.f_code.co_filename)] for last in sys._current_frames().values()
    ]
    of_pdb = getattr(sys.gettrace(), "__code__", None)
    # An editor's debugger stops every thread, in compiled code that does not show where.
    is_in_an_editor = any(it.f_code.co_name == "do_wait_suspend" for frames in stacks for it in frames)
    for frames in stacks:
        for callee, frame in zip([None, *frames], frames):
            if not frame.f_code.co_flags & inspect.CO_OPTIMIZED:
                # What is typed in a debugger runs with the copy as its own locals.
                spared.add(id(frame.f_locals))
                continue
            is_stopped = callee is not None and callee.f_code is of_pdb
            if is_stopped:
                # Or a fresh copy would undo what the user has typed there, such as `del loss`.
                ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(1))
            copy = frame.f_locals
            if is_stopped or is_in_an_editor or sys.getrefcount(copy) > OWN_REFERENCES:
                spared.add(id(copy))
            else:
                empty(copy, frame.f_code)
