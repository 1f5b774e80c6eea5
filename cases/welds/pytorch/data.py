"""Made-up X-rays: the pattern of a kind of weld, under grain."""

from dataclasses import dataclass

import torch
from torch import Tensor

SIDE = 20
KINDS = 4


@dataclass
class Batch:
    # [welds, 1, side, side]
    pictures: Tensor
    labels: Tensor


class Scanner:
    def __init__(self, rng: torch.Generator) -> None:
        self.rng = rng
        self.patterns = self.noise(KINDS)

    def noise(self, rows: int) -> Tensor:
        return torch.empty(rows, SIDE * SIDE, device=self.rng.device).uniform_(-1, 1, generator=self.rng)

    def scan(self, welds: int) -> Batch:
        labels = torch.randint(KINDS, (welds,), generator=self.rng, device=self.rng.device)
        pictures = self.patterns[labels] + self.noise(welds)
        return Batch(pictures.view(welds, 1, SIDE, SIDE), labels)
