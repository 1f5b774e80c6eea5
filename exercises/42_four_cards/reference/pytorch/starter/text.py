"""Stands in for real text: each passage counts through the vocabulary, in strides of its own."""

import torch
from model import CONTEXT, VOCABULARY
from torch import Tensor


def passages(rows: int, data: torch.Generator) -> Tensor:
    """`[rows, CONTEXT + 1]` tokens, on the host."""
    starts = torch.randint(VOCABULARY, (rows, 1), generator=data)
    strides = torch.randint(1, 4, (rows, 1), generator=data)
    return (starts + torch.arange(CONTEXT + 1) * strides) % VOCABULARY
