"""Imports a script's libraries once for many runs. `crates/profiler/src/script/warm.rs` is the other end.

The server has the probe attached, so a library is patched as in any run. None of the script's own work is done in it.
"""

import ast
import importlib
import importlib.util
import json
import os
import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import launch, server
from .patches import Patches
from .places import is_generated, is_own, is_probe
from .processes import Process

# The first word of a server's command.
SERVE = "--serve"
# In a process's folder: the libraries that it had to import for itself.
IMPORTS = "imports"
# Statements of these forms set the scene for imports, and can be run twice.
SETTERS = ("os.environ[", "os.environ.setdefault(")

# The script's variables of the environment, as they were when the server imported a library.
assumed: dict[str, str] = {}


def serve(script: str) -> list[str]:
    """Returns only in a forked process, with the run's whole command."""
    with importing():
        run_the_opening_imports(script)
    with Patches() as patches:
        # Python seeds it anew in a fork.
        patches.callback(random.setstate, random.getstate())
        job, _ = server.serve(import_too)
    return list(job["words"])


def watch_this_fork() -> None:
    """It has been taken for a data loader's worker."""
    if tracker := sys.modules.get(f"{__package__}.tracker"):
        tracker.Tracker.current.watch_again()


@contextmanager
def importing() -> Iterator[None]:
    """If anything goes wrong, the server ends, and the profiler starts each run afresh."""
    try:
        with Patches() as patches:
            # Otherwise `torch.cuda.is_available()` bars a fork from the device.
            patches.set_variables({"PYTORCH_NVML_BASED_CUDA_CHECK": "1"})
            yield
    except BaseException:
        launch.exit_now(1)


def run_the_opening_imports(script: str) -> None:
    """Up to the first statement that does anything else, or that imports one of the user's own modules."""
    names: dict[str, Any] = {}
    for statement in ast.parse(Path(script).read_bytes()).body:
        if not is_part_of_the_opening(statement):
            return
        exec(compile(ast.Module([statement], []), "<string>", "exec", dont_inherit=True), names)


def is_part_of_the_opening(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Constant()):
            return True
        case ast.Import(names):
            return all(is_a_library(it.name) for it in names)
        case ast.ImportFrom(str(module), level=0):
            return is_a_library(module)
        case ast.Assign([ast.Subscript(slice=ast.Constant())], ast.Constant()):
            return ast.unparse(statement).startswith(SETTERS)
        case ast.Expr(ast.Call(args=[ast.Constant(), ast.Constant()])):
            return ast.unparse(statement).startswith(SETTERS)
    return False


def is_a_library(module: str) -> bool:
    spec = importlib.util.find_spec(module.partition(".")[0])
    return spec is not None and spec.origin is not None and not is_own(spec.origin)


def import_too(steps: list[str]) -> None:
    """Repeats what a run has noted, such as the import of PyTorch's compiler for the first optimizer."""
    with importing(), Patches() as patches:
        for step in steps:
            if "=" in step:
                name, _, assumed[name] = step.partition("=")
                patches.set_variables({name: assumed[name]})
            else:
                importlib.import_module(step)


class LateImports:
    """Notes each library that a run imports and, as `NAME=VALUE`, each variable that the script sets between them."""

    def __init__(self) -> None:
        self.steps: list[str] = []
        sys.meta_path.insert(0, self)  # type: ignore[arg-type]
        sys.addaudithook(self.on_event)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        self.steps.append(name)

    def on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "os.putenv":
            return
        frame = sys._getframe(1)
        # Past the methods of `os.environ`.
        while frame.f_back and frame.f_globals["__name__"] in ("os", "collections.abc"):
            frame = frame.f_back
        if is_own(frame.f_code.co_filename):
            name, value = map(os.fsdecode, arguments)
            if assumed.get(name, value) != value:
                # It goes with the value that is varied, so the profiler must start this run afresh.
                launch.exit_now(1)
            self.steps.append(f"{name}={value}")

    def write(self, process: Process) -> None:
        process.note(IMPORTS, json.dumps([step for step in list(self.steps) if "=" in step or is_imported(step)]))


def is_imported(library: str) -> bool:
    """Many names are only looked for, and some modules are the user's, or are generated."""
    # Not `getattr`, which would make a lazy module import what is behind it.
    file = getattr(sys.modules.get(library), "__dict__", {}).get("__file__")
    return isinstance(file, str) and os.path.isfile(file) and not (is_own(file) or is_generated(file) or is_probe(file))
