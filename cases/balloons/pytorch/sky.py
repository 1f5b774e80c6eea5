"""The air, and the balloons in it."""

import torch
from torch import Tensor

BALLOONS = 256
# Each balloon's instruments give this many readings.
CHANNELS = 192
# The agent sees the first few.
SENSES = 4


class Sky:
    def __init__(self, rng: torch.Generator) -> None:
        self.rng = rng
        # [balloons, 1]: how far each is above the height that it should hold.
        self.heights = self.uniform(-1, 1, BALLOONS, 1)
        self.instruments = self.uniform(0.5, 1.5, 1, CHANNELS)

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(shape, device=self.rng.device).uniform_(low, high, generator=self.rng)

    def gusts(self) -> Tensor:
        return self.uniform(-0.3, 0.3, BALLOONS, 1)

    def observe(self) -> Tensor:
        """`[balloons, senses]`"""
        readings = self.heights * self.instruments
        return readings[:, :SENSES].clone()

    def advance(self, burn: Tensor) -> Tensor:
        """Lets a minute pass, and returns each balloon's reward."""
        self.heights = self.heights * 0.9 + burn * 0.3 + self.gusts()
        return 1 - self.heights.abs()
