"""Made-up water levels: a tide at each gauge, with ripples."""

import torch
from torch import Tensor

GAUGES = 256
WARM_UP = 24
WINDOW = 4
WINDOWS = 3
TESTED = 24
HOURS = WARM_UP + WINDOWS * WINDOW + TESTED + 1


def uniform(rng: torch.Generator, low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape, device=rng.device).uniform_(low, high, generator=rng)


class River:
    def __init__(self, rng: torch.Generator) -> None:
        angles = torch.arange(HOURS, device=rng.device) * uniform(rng, 0.2, 0.7, 1)
        tide = (uniform(rng, 0, 6, GAUGES, 1) + angles).sin()
        # [gauges, hours]
        self.levels = tide + uniform(rng, -0.1, 0.1, GAUGES, HOURS)

    def hours(self, start: int, length: int) -> Tensor:
        return self.levels[:, start : start + length]

    def at(self, hour: int) -> Tensor:
        """`[gauges, 1]`"""
        return self.hours(hour, 1)
