"""One layer's keys and values, so that no token goes through the model twice."""

import torch
from torch import Tensor


class Cache:
    def __init__(self) -> None:
        # Each is `[batch, heads, length, width / heads]`.
        self.past: tuple[Tensor, Tensor] | None = None

    def length(self) -> int:
        """How many positions it has."""
        return 0 if self.past is None else self.past[0].shape[2]

    def extend(self, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """Adds some positions, and returns the keys and the values of all so far."""
        if self.past is not None:
            k, v = torch.cat([self.past[0], k], 2), torch.cat([self.past[1], v], 2)
        self.past = k, v
        return self.past
