"""Tells the user's own code from libraries, and finds the user's lines on a stack."""

import os
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable
from functools import cache
from types import CodeType, FrameType
from typing import NamedTuple

from . import schema

Place = tuple[str, int]

STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
# Where pip puts a package's commands, such as `torchrun`.
COMMANDS = sysconfig.get_path("scripts") + os.sep

# The folder of each package whose frames and objects are ours, and no part of the program.
probe_packages = {__package__: os.path.dirname(__file__) + os.sep}
# With a separator at its end. `launch` sets it.
script_folder = ""
# The names under which a notebook's cells are compiled. `notebook` adds them.
cells: set[str] = set()
# Libraries that may be outside `site-packages`, each with a separator at its end.
library_folders: set[str] = set()
# Code that is at the bottom of every stack, and so says nothing. An origin's places end before it.
entry_code: CodeType | None = None
# Where `torch.compile` writes its code, each with a separator at its end.
generated_folders: set[str] = set()
# The thread that last called a model.
working_thread = threading.main_thread().ident or 0
# The user's lines that a line of that code was compiled from. `compiled.kernels` sets it.
lines_behind: Callable[[str, int], list[Place]] = lambda file, line: []  # noqa: E731

COMPILED = "torch.compile"
BUCKETS = "DDP's buckets"
# DDP's reducer makes its buckets in C++, as DDP starts and again before the second step.
DDP = os.path.join("torch", "nn", "parallel", "distributed.py")
# Autograd has one of these for a whole compiled graph.
COMPILED_FUNCTION = "CompiledFunction"
# Dynamo makes a function of this name for what follows a graph break.
RESUMED = "torch_dynamo_resume_in_"


class Origin(NamedTuple):
    """An op or a layer, and the user's lines that called it, innermost first."""

    op: str
    places: tuple[Place, ...]

    def recorded(self) -> schema.Origin:
        file, line = self.places[0] if self.places else ("", 0)
        return schema.Origin(shown(file), line, self.op)


NOWHERE = Origin("", ())


def recorded(places: Iterable[Place]) -> list[schema.Place]:
    return [schema.Place(shown(file), line) for file, line in places]


def shown(file: str) -> str:
    """From the script's folder, if it is in that."""
    return file.removeprefix(script_folder)


def add_library(folder: str) -> None:
    library_folders.add(os.path.join(folder, ""))
    is_own.cache_clear()


def add_to_the_probe(package: str, folder: str) -> None:
    """For a package that builds on this one. It calls this as it is imported."""
    probe_packages[package] = os.path.join(folder, "")
    is_probe.cache_clear()
    is_own.cache_clear()


def add_generated_code(folder: str) -> None:
    """Before any code in it has run."""
    generated_folders.add(os.path.join(folder, ""))


@cache
def is_generated(file: str) -> bool:
    return file.startswith(tuple(generated_folders))


@cache
def is_probe(file: str) -> bool:
    return file.startswith(tuple(probe_packages.values()))


def is_probe_module(name: object) -> bool:
    return type(name) is str and name.partition(".")[0] in probe_packages


@cache
def is_own(file: str) -> bool:
    """Whether a file is the user's: not a library's, not Python's, not the compiler's and not the probe's."""
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(file.split(os.sep))
    if is_installed or is_probe(file) or is_generated(file) or file.startswith((STANDARD_LIBRARY, COMMANDS)):
        return False
    if file.startswith(tuple(library_folders)):
        return False
    return file in cells or (os.path.isabs(file) and os.path.isfile(file))


def is_own_module(name: object) -> bool:
    # A notebook's module has no file.
    if cells and name == "__main__":
        return True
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
    """That of the thread at work or, once that has ended, of the main one."""
    return sys._current_frames().get(working_thread) or sys._current_frames().get(threading.main_thread().ident or 0)


def origin_at(frame: FrameType | None, op: str) -> Origin:
    """An op that runs inside a library's layer gets that layer's name, which the user knows."""
    places: list[Place] = []
    layer = ""
    # Whether the user's next frame is one that Dynamo has rewritten, whose line is not the op's.
    is_rewritten = False
    while frame is not None and frame.f_code is not entry_code:
        code = frame.f_code
        if is_own(code.co_filename):
            place = (code.co_filename, frame.f_lineno or code.co_firstlineno)
            if place not in places and not is_rewritten:
                places.append(place)
            is_rewritten = code.co_name.startswith(RESUMED)
        elif is_generated(code.co_filename) and not places:
            places = list(dict.fromkeys(lines_behind(code.co_filename, frame.f_lineno)))
            layer, is_rewritten = COMPILED, True
        elif code.co_name == "compile_wrapper":
            # The compiled function began here, so the lines further out are the user's as written.
            is_rewritten = False
        elif op == "empty" and code.co_name in ("_ddp_init_helper", "_pre_forward") and code.co_filename.endswith(DDP):
            layer = BUCKETS
        elif code.co_name == "forward" and not places and not layer:
            layer = getattr(code, "co_qualname", "").removesuffix("forward").rstrip(".").rpartition(".")[2]
            # It is a plain function, inside another.
            layer = layer.removesuffix("<locals>")
        frame = frame.f_back
    return Origin(COMPILED if layer == COMPILED_FUNCTION else layer.lstrip("_") or op, tuple(places))


def current_origin(op: str) -> Origin:
    """Backward runs on a thread of its own, while the user's line waits on the main one."""
    origin = origin_at(sys._getframe(1), op)
    return origin if origin.places else Origin(origin.op, origin_at(main_frame(), op).places)


def current_place() -> Place | None:
    """The user's innermost line."""
    return next(iter(current_origin("").places), None)
