"""How the learning goes."""

import torch
from torch import Tensor


class Logbook:
    def __init__(self) -> None:
        self.surprises: list[Tensor] = []
        # A moving average of what the critic expects.
        self.promise = torch.zeros((), device="cuda")
        self.trials: list[float] = []

    def note_surprise(self, loss: Tensor) -> None:
        self.surprises.append(loss.detach().sqrt().cpu())

    def note_promise(self, worth: Tensor) -> None:
        self.promise = (self.promise + worth.detach()) * 0.5

    def mean_surprise(self) -> float:
        return sum(surprise.item() for surprise in self.surprises) / len(self.surprises)
