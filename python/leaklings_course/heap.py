"""What one step leaves on the host heap, by the lines that allocated it."""

import gc
import tracemalloc
from typing import Any

from leaklings.intercept import tensors_in
from leaklings.places import Origin, Place, is_own, is_probe, recorded
from leaklings.schema import HeapBlock
from torch.multiprocessing.reductions import StorageWeakRef

# Enough to reach the program's own line from deep inside PyTorch.
FRAMES = 24


class HeapTrace:
    def __init__(self) -> None:
        self.blocks: list[HeapBlock] = []
        # Python does not see the buffers of tensors. These are the ones that came from the device.
        self.downloads: list[tuple[StorageWeakRef, int, Origin]] = []

    def start(self) -> None:
        tracemalloc.start(FRAMES)

    def note(self, origin: Origin, result: Any) -> None:
        if not tracemalloc.is_tracing():
            return
        for tensor in tensors_in([result]):
            if not tensor.is_cuda:
                self.downloads.append((StorageWeakRef(tensor.untyped_storage()), tensor.nbytes, origin))

    def stop(self) -> None:
        # A program that never collects would otherwise be told of all of PyTorch's own garbage.
        gc.collect()
        traces = tracemalloc.take_snapshot().traces
        tracemalloc.stop()
        for trace in traces:
            stack = [(frame.filename, frame.lineno) for frame in reversed(trace.traceback)]
            if not any(is_probe(file) for file, _ in inside_libraries(stack)):
                self.add(trace.size, telling_lines(stack))
        for storage, size, origin in self.downloads:
            if not storage.expired():
                self.add(size, list(origin.places))

    def add(self, size: int, lines: list[Place]) -> None:
        self.blocks.append(HeapBlock(size, recorded(lines)))


def inside_libraries(stack: list[Place]) -> list[Place]:
    """The frames inside the program's innermost one."""
    own = next((index for index, (file, _) in enumerate(stack) if is_own(file)), len(stack))
    return stack[:own]


def telling_lines(stack: list[Place]) -> list[Place]:
    """The innermost line of an installed library, and then the program's own."""
    installed = [
        (file.rpartition("-packages/")[2], line) for file, line in inside_libraries(stack) if "-packages/" in file
    ]
    lines = [place for place in stack if is_own(place[0])]
    # The outermost only calls `lab.run`.
    return installed[:1] + (lines[:-1] or lines)
