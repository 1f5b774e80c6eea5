"""Stands in for real text: each common word is mostly followed by one other."""

from typing import NamedTuple

import torch
from model import VOCABULARY
from torch import Tensor

COMMON_WORDS = 48


class Batch(NamedTuple):
    """Each is `[rows, length]`. A target is the word after its input."""

    inputs: Tensor
    targets: Tensor


class Corpus:
    def __init__(self, rng: torch.Generator) -> None:
        self.rng = rng
        self.successor = torch.randperm(COMMON_WORDS, generator=rng).tolist()

    def batch(self, rows: int, length: int) -> Batch:
        words = [0]
        for anything in torch.randint(VOCABULARY, (rows * length,), generator=self.rng).tolist():
            words.append(anything if anything % 5 == 0 else self.successor[words[-1] % COMMON_WORDS])
        text = torch.tensor(words)
        return Batch(text[:-1].view(rows, length).cuda(), text[1:].view(rows, length).cuda())
