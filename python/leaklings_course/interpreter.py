"""All that can be done before the program is known, and so once for many runs."""

import gc
import importlib
import sys

import torch
from leaklings import launch, torch_internals
from leaklings.intercept import Interceptor
from leaklings.patches import Patches
from leaklings.session import Session

from .exercise import Exercise
from .schema import Settings


class Interpreter:
    """Making one must not touch the device, which a forked process could then not use."""

    def __init__(self) -> None:
        sys.modules["lab"] = importlib.import_module(".lab", __package__)
        import_what_comes_late()
        # These are never undone: the interceptor serves every run.
        self.patches = Patches()
        self.interceptor = Interceptor(self.patches)
        # The census and the program's own `gc.collect()` need not look at any of this again.
        gc.collect()
        gc.freeze()

    def run(self, arguments: list[str]) -> None:
        script, _flag, text = arguments
        settings = Settings.parse(text)
        if settings.distributed:
            # Only now, so that no other exercise waits for it.
            from .ranks import launcher

            launcher.run(script, settings, self.interceptor)
        launch.run(Exercise(script, settings), Session(self.interceptor))


def import_what_comes_late() -> None:
    """A first optimizer or checkpoint imports for seconds, in frames that keep its tensors alive."""
    importlib.import_module("torch.utils.checkpoint")
    torch_internals.import_dynamo()
    # No backward, update or checkpoint, since those ask for the devices.
    torch.optim.AdamW([torch.nn.Parameter(torch.zeros(1))]).zero_grad()
