"""An exception as a student sees it: with the program's own lines only."""

import sys
import traceback

from leaklings.places import is_own, shown

MOST_FRAMES = 50


def place_of(error: BaseException) -> str:
    """The program's own line that it came from, to end a sentence with."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_own(frame.filename)]
    return f" (at {shown(frames[-1].filename)}:{frames[-1].lineno})" if frames else ""


def show(error: BaseException) -> None:
    lines = ["Traceback, with the most recent call last:"]
    for frame in traceback.extract_tb(error.__traceback__)[-MOST_FRAMES:]:
        if is_own(frame.filename):
            lines += [f"  {shown(frame.filename)}:{frame.lineno}, in {frame.name}", f"    {frame.line}"]
    print(*lines, f"{type(error).__name__}: {error}", sep="\n", file=sys.stderr)
