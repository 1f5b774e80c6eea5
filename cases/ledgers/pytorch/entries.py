"""A made-up ledger. A token is an account, and each tends to be followed by one of a few others."""

import torch
from torch import Tensor

ACCOUNTS = 512
CONTEXT = 192
# Only this many of the accounts are in use.
BUSY = 24


class Clerk:
    def __init__(self, rng: torch.Generator) -> None:
        self.habit = int(torch.randint(1, BUSY, (), generator=rng))
        self.rng = rng

    def pages(self, pages: int) -> Tensor:
        """`[pages, context + 1]`"""
        moves = self.habit + torch.randint(3, (pages * (CONTEXT + 1),), generator=self.rng)
        return (moves.cumsum(0) % BUSY).view(pages, CONTEXT + 1).cuda()
