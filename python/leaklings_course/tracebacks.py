"""An exception as a student sees it: with the program's own lines only."""

import traceback

from leaklings.places import is_own, shown

MOST_FRAMES = 50


def place_of(error: BaseException) -> str:
    """The program's own line that it came from, to end a sentence with."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_own(frame.filename)]
    return f" (at {shown(frames[-1].filename)}:{frames[-1].lineno})" if frames else ""


def summary(error: BaseException, where: str = "") -> str:
    return f"raised {type(error).__name__}{where}: {error}".partition("\n")[0][:2000] + place_of(error)


def own_lines(error: BaseException) -> str:
    lines = ["Traceback, with the most recent call last:"]
    for frame in traceback.extract_tb(error.__traceback__)[-MOST_FRAMES:]:
        if is_own(frame.filename):
            lines += [f"  {shown(frame.filename)}:{frame.lineno}, in {frame.name}", f"    {frame.line}"]
    return "\n".join([*lines, f"{type(error).__name__}: {error}\n"])
