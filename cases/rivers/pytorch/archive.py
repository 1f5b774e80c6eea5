"""What the water board keeps of each river."""

from dataclasses import dataclass

import torch
from gauges import HOURS, River
from model import Forecaster
from torch import Tensor

SMOOTHING = 0.9


@dataclass
class Entry:
    error: float
    last_levels: Tensor
    weights: dict[str, Tensor]


class Archive:
    def __init__(self) -> None:
        self.smoothed = torch.zeros((), device="cuda")
        self.entries: list[Entry] = []

    def note_loss(self, loss: Tensor) -> None:
        news = loss.detach() * (1 - SMOOTHING)
        self.smoothed = self.smoothed * SMOOTHING + news

    def close(self, river: River, model: Forecaster, error: float) -> None:
        last_levels = river.at(HOURS - 1).cpu()
        weights = {name: weight.cpu() for name, weight in model.state_dict().items()}
        self.entries.append(Entry(error, last_levels, weights))

    def mean_error(self) -> float:
        return sum(entry.error for entry in self.entries) / len(self.entries)

    def print(self) -> None:
        for entry in self.entries:
            size = sum(weight.numel() for weight in entry.weights.values())
            print(f"level {entry.last_levels.mean().item():+.3f}, off by {entry.error:.3f} with {size} weights")
