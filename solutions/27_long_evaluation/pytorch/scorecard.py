"""The test set's accuracy and perplexity."""

import math
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor


class Scores(NamedTuple):
    accuracy: float
    perplexity: float


def count_right(logits: Tensor, targets: Tensor) -> int:
    """How many of `[tokens, vocabulary]` logits are highest at their target."""
    return int((logits.argmax(1) == targets).sum())


class Scorecard:
    """Sums over tokens, so that a long batch counts for more than a short one."""

    def __init__(self) -> None:
        self.tokens = self.right = 0
        self.loss = 0.0

    def add(self, logits: Tensor, targets: Tensor) -> None:
        logits, targets = logits.flatten(0, 1), targets.flatten()
        self.tokens += len(targets)
        self.right += count_right(logits, targets)
        self.loss += F.cross_entropy(logits, targets, reduction="sum").item()

    def scores(self) -> Scores:
        return Scores(self.right / self.tokens, math.exp(self.loss / self.tokens))
