"""The test set's accuracy and perplexity."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Scores(NamedTuple):
    accuracy: float
    perplexity: float


def count_right(logits: Tensor, targets: Tensor) -> int:
    """How many of `[tokens, vocabulary]` logits are highest at their target."""
    return int((logits.argmax(1) == targets).sum())


class Scorecard:
    def __init__(self) -> None:
        self.logits: list[Tensor] = []
        self.targets: list[Tensor] = []

    def add(self, logits: Tensor, targets: Tensor) -> None:
        self.logits.append(logits.detach().flatten(0, 1))
        self.targets.append(targets.flatten())

    def scores(self) -> Scores:
        """Batches differ in length, so the scores are taken over all the tokens together."""
        logits, targets = torch.cat(self.logits), torch.cat(self.targets)
        return Scores(count_right(logits, targets) / len(targets), math.exp(F.cross_entropy(logits, targets).item()))
