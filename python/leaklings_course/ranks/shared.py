"""Memory that a rank shares with the launcher. It is on neither one's heap, and costs nothing until it is used."""

import mmap
from typing import NamedTuple

import torch
from leaklings.faults import refuse
from torch import Tensor

MAP_NORESERVE = 0x4000
SIZE = 16 << 30
ALIGNMENT = 64


class Slot(NamedTuple):
    """The place of a flat tensor."""

    offset: int
    numel: int
    dtype: torch.dtype

    @property
    def nbytes(self) -> int:
        return self.numel * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.numel} values of {str(self.dtype).removeprefix('torch.')}"


class SharedMemory:
    """Make it before the fork. Only the rank gives out slots."""

    def __init__(self) -> None:
        self.memory = mmap.mmap(-1, SIZE, flags=mmap.MAP_SHARED | MAP_NORESERVE)
        self.used = 0

    def new_slot(self, numel: int, dtype: torch.dtype) -> Slot:
        slot = Slot(self.used, numel, dtype)
        self.used += -(-slot.nbytes // ALIGNMENT) * ALIGNMENT
        if self.used > SIZE:
            refuse(f"the simulated ranks cannot share more than {SIZE >> 30} GiB")
        return slot

    def clear(self) -> None:
        self.used = 0

    def __getitem__(self, slot: Slot) -> Tensor:
        if not slot.numel:
            return torch.empty(0, dtype=slot.dtype, device="cpu")
        return torch.frombuffer(self.memory, dtype=slot.dtype, count=slot.numel, offset=slot.offset)
