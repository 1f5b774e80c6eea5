"""Reads PyTorch's out-of-memory errors, and sees the memory as it is when an allocation fails."""

import re
from typing import Any, NamedTuple

import torch

from . import torch_internals
from .counters import segments
from .patches import Patches

UNITS = {"bytes": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


class FailedAllocation(NamedTuple):
    device: int
    size: int


def failed_allocation(error: BaseException) -> FailedAllocation:
    """PyTorch gives these only in its message, and the size only to two decimals."""
    tried = re.search(r"allocate ([\d.]+) (\w+)\. GPU (\d+)", str(error))
    if tried is None:
        return FailedAllocation(device=0, size=0)
    return FailedAllocation(device=int(tried[3]), size=round(float(tried[1]) * UNITS[tried[2]]))


class Failures:
    """By the time that an op's error comes out, the op has freed its temporaries. This looks before that."""

    current: "Failures | None" = None
    is_listening = False

    def __init__(self, patches: Patches) -> None:
        self.at_the_last: list[dict[str, Any]] = []
        patches.replace(Failures, "current", self)
        torch_internals.once_cuda_is_initialised(Failures.listen)

    @staticmethod
    def listen() -> None:
        # No other allocator has segments to show.
        if not Failures.is_listening and torch.cuda.get_allocator_backend() == "native":
            Failures.is_listening = True
            torch_internals.on_each_failed_allocation(Failures.note)

    @staticmethod
    @torch_internals.hide_from_dynamo
    def note(*_: int) -> None:
        if Failures.current is not None:
            Failures.current.at_the_last = segments()

    def allocated(self, device: int) -> int:
        """The bytes that were in use at the last failure."""
        return sum(segment["allocated_size"] for segment in self.at_the_last if segment["device"] == device)


def is_caused_by_oom(error: BaseException) -> bool:
    """A library may catch the error, and raise another from it."""
    # The compiler's errors have theirs in `inner_exception`.
    causes = [error, error.__cause__, vars(error).get("inner_exception")]
    return any(isinstance(cause, torch.OutOfMemoryError) for cause in causes)
