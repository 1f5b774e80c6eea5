"""One layer's keys and values, so that no token goes through the model twice."""

import torch
from torch import Tensor


class Cache:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        # Each is `[batch, heads, capacity, width / heads]`, and holds `filled` positions.
        self.room: tuple[Tensor, Tensor] | None = None
        self.filled = 0

    def length(self) -> int:
        """How many positions it has."""
        return self.filled

    def extend(self, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """Adds some positions, and returns the keys and the values of all so far."""
        if self.room is None:
            shape = (*k.shape[:2], self.capacity, k.shape[3])
            self.room = torch.zeros(shape, device=k.device), torch.zeros(shape, device=k.device)
        keys, values = self.room
        start, self.filled = self.filled, self.filled + k.shape[2]
        keys[:, :, start : self.filled] = k
        values[:, :, start : self.filled] = v
        return keys[:, :, : self.filled], values[:, :, : self.filled]
