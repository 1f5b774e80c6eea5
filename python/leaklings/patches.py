"""Changes to the process that can be undone."""

import gc
from contextlib import ExitStack
from typing import Any


class Patches(ExitStack):
    """Closing it undoes every change, the newest first. `callback` adds any other step to that."""

    def replace(self, owner: Any, name: str, value: Any) -> Any:
        """Sets an attribute of a module, a class or an object, and returns its old value.

        The attribute must exist, so a function that PyTorch has renamed is an error at once.
        """
        old = getattr(owner, name)
        if name in vars(owner):
            # Not `old`, which for a descriptor is only what it returned.
            self.callback(setattr, owner, name, vars(owner)[name])
        else:
            self.callback(delattr, owner, name)
        setattr(owner, name, value)
        return old

    def disable_collector(self) -> None:
        if gc.isenabled():
            self.callback(gc.enable)
            gc.disable()
