"""Notes how much device memory Python's collector frees at a time. It runs as the script has it."""

import gc
from collections.abc import Callable

from .patches import Patches


class Collections:
    def __init__(self, allocated: Callable[[], int], patches: Patches) -> None:
        self.allocated = allocated
        self.before: int | None = None
        self.has_found_garbage = False
        # The most bytes that one collection has freed, and the number that have freed any.
        self.most = 0
        self.count = 0
        gc.callbacks.append(self.on_collection)
        patches.callback(gc.callbacks.remove, self.on_collection)

    def on_collection(self, phase: str, info: dict[str, int]) -> None:
        if phase == "start":
            # A script that makes many objects has thousands of young collections, which find nothing.
            self.before = self.allocated() if info["generation"] or self.has_found_garbage else None
            return
        self.has_found_garbage = info["collected"] > 0
        if self.before and self.has_found_garbage and (freed := self.before - self.allocated()) > 0:
            self.most = max(self.most, freed)
            self.count += 1
