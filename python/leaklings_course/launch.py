"""Runs an exercise's `main.py` as `python main.py` would."""

import builtins
import gc
import importlib
import json
import os
import random
import sys
import tempfile
import traceback
from pathlib import Path
from types import ModuleType
from typing import NoReturn

import torch
from leaklings import faults, places, refusals
from leaklings.faults import guarded
from leaklings.imports import Finder
from leaklings.instrument import HOOK, Hook
from leaklings.intercept import Interceptor, watch_this_thread
from leaklings.places import Json

from . import device
from .events import Events, leave, place_of
from .session import Session


class Interpreter:
    """All that can be done before the program is known. None of it may touch the device."""

    def __init__(self) -> None:
        self.lab = sys.modules["lab"] = importlib.import_module(".lab", __package__)
        import_what_comes_late()
        self.interceptor = Interceptor(lambda call: call.run())
        watch_this_thread(False)
        # The census and the program's own `gc.collect()` need not look at any of this again.
        gc.collect()
        gc.freeze()

    def run(self, arguments: list[str]) -> NoReturn:
        script, _, settings = arguments
        faults.report_to(os.getcwd())
        hook, events = self.prepare(script, json.loads(settings))
        try:
            execute(script, hook)
        except SystemExit as request:
            if isinstance(request.code, str):
                print(request.code, file=sys.stderr)
            leave(request.code if isinstance(request.code, int) else int(request.code is not None))
        except BaseException as error:
            show_traceback(error)
            message = f"raised {type(error).__name__}: {error}".partition("\n")[0]
            events.write("Panic", message[:2000] + place_of(error))
            leave(1)
        leave(0)

    @guarded
    def prepare(self, script: str, settings: Json) -> tuple[Hook, Events]:
        # So that the record names a file as `pytorch/main.py`.
        places.script_folder = os.path.join(Path(script).parents[1], "")
        tempfile.tempdir = None
        random.seed(settings["seed"])
        stop_the_collector()
        refusals.listen_to_the_runtime()
        device.set_up(settings["capacities"])

        events, hook = Events(), Hook()
        Finder(hook, refusals.AFTER_IMPORT).install()
        session = Session(settings, events, hook)
        self.lab._observer = session  # type: ignore[attr-defined]
        self.interceptor.handler = session.on_op
        self.interceptor.on_host = session.on_host_op
        watch_this_thread(True)
        return hook, events


def import_what_comes_late() -> None:
    """A first optimizer or checkpoint imports for seconds, in frames that keep its tensors alive."""
    importlib.import_module("torch.utils.checkpoint")
    importlib.import_module("torch._dynamo")
    # No backward, update or checkpoint: those ask for the devices, which a forked process then cannot use.
    torch.optim.AdamW([torch.nn.Parameter(torch.zeros(1))]).zero_grad()


def stop_the_collector() -> None:
    """It runs by the count of objects, so a cycle would leak in one run and not in the next."""
    gc.disable()
    gc.enable = lambda: None


def execute(script: str, hook: Hook) -> None:
    module = ModuleType("__main__")
    vars(module).update({"__file__": script, "__builtins__": builtins, "__cached__": None, HOOK: hook})
    sys.modules["__main__"] = module
    sys.argv = [script]
    sys.path[0] = os.path.dirname(script)
    exec(hook.compile(Path(script).read_bytes(), script), vars(module))


def show_traceback(error: BaseException) -> None:
    """With the program's own lines only."""
    lines = ["Traceback, with the most recent call last:"]
    for frame in traceback.extract_tb(error.__traceback__)[-50:]:
        if places.is_own(frame.filename):
            lines += [f"  {places.shown(frame.filename)}:{frame.lineno}, in {frame.name}", f"    {frame.line}"]
    print(*lines, f"{type(error).__name__}: {error}", sep="\n", file=sys.stderr)
