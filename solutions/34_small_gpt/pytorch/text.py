"""The first two chapters of Mark Twain's *The Adventures of Tom Sawyer* (1876), which is in the public domain.

A token is a printable ASCII character.
"""

from pathlib import Path

import torch
from model import CONTEXT
from torch import Tensor


def encode(text: str) -> list[int]:
    return [ord(character) - ord(" ") for character in " ".join(text.split())]


def decode(tokens: list[int]) -> str:
    return "".join(chr(token + ord(" ")) for token in tokens)


def read() -> tuple[Tensor, Tensor]:
    """The part to train on, and the last fifth, which is held out."""
    tokens = torch.tensor(encode(Path(__file__).with_name("tom_sawyer.txt").read_text()))
    cut = len(tokens) * 4 // 5
    return tokens[:cut], tokens[cut:]


def passages(tokens: Tensor, rows: int, rng: torch.Generator) -> Tensor:
    """`[rows, context + 1]`: passages from anywhere in `tokens`."""
    starts = torch.randint(len(tokens) - CONTEXT, (rows, 1), generator=rng)
    return tokens[starts + torch.arange(CONTEXT + 1)].cuda()
