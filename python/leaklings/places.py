"""Tells the user's own code from libraries, and finds the user's lines on a stack."""

import os
import sys
import sysconfig
import threading
from functools import cache
from types import CodeType, FrameType
from typing import Any, NamedTuple

Json = dict[str, Any]
Place = tuple[str, int]

PACKAGE = os.path.dirname(__file__)
PROBE = (PACKAGE + os.sep, PACKAGE + "_course" + os.sep)
STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep

# With a separator at its end. `launch` sets it.
script_folder = ""
# The code that called `lab.run`. It is under every line of an exercise, and so says nothing.
entry_code: CodeType | None = None


class Origin(NamedTuple):
    """An op or a layer, and the user's lines that called it, innermost first."""

    op: str
    places: tuple[Place, ...]

    def to_json(self) -> Json:
        file, line = self.places[0] if self.places else ("", 0)
        return {"file": shown(file), "line": line, "op": self.op}


def places_to_json(places: tuple[Place, ...] | list[Place]) -> list[Json]:
    return [{"file": shown(file), "line": line} for file, line in places]


def shown(file: str) -> str:
    """From the script's folder, if it is in that."""
    return file.removeprefix(script_folder)


@cache
def is_own(file: str) -> bool:
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(file.split(os.sep))
    is_ours = file.startswith((*PROBE, STANDARD_LIBRARY))
    return not is_installed and not is_ours and os.path.isabs(file) and os.path.isfile(file)


def is_own_module(name: object) -> bool:
    module = sys.modules.get(name) if isinstance(name, str) else None
    # Not `getattr`, which would make a lazy module import what is behind it.
    file = getattr(module, "__dict__", {}).get("__file__")
    return isinstance(file, str) and is_own(file)


def stack(frame: FrameType | None) -> list[FrameType]:
    """Innermost first."""
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames


def main_frame() -> FrameType | None:
    return sys._current_frames().get(threading.main_thread().ident or 0)


def origin_at(frame: FrameType | None, op: str) -> Origin:
    """An op that runs inside a library's layer gets that layer's name, which the user knows."""
    places: list[Place] = []
    layer = ""
    while frame is not None and frame.f_code is not entry_code:
        code = frame.f_code
        if is_own(code.co_filename):
            place = (code.co_filename, frame.f_lineno or code.co_firstlineno)
            if place not in places:
                places.append(place)
        elif code.co_name == "forward" and not places and not layer:
            layer = getattr(code, "co_qualname", "").removesuffix("forward").rstrip(".").rpartition(".")[2]
        frame = frame.f_back
    return Origin(layer.lstrip("_") or op, tuple(places))


def current_origin(op: str) -> Origin:
    """Backward runs on a thread of its own, while the user's line waits on the main one."""
    origin = origin_at(sys._getframe(1), op)
    return origin if origin.places else Origin(origin.op, origin_at(main_frame(), op).places)
