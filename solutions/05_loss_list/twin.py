"""A log of losses. Run it as it is, and then with --fixed."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv


def train() -> None:
    votes = nn.Embedding(96, 4).cuda()
    optimizer = torch.optim.Adam(votes.parameters(), lr=0.05)
    log: list[torch.Tensor | float] = []

    print(0, torch.cuda.memory_allocated())
    for step in range(1, 61):
        desks = torch.randint(4, (32,), device="cuda")
        words = (24 * desks[:, None] + torch.randint(48, (32, 8), device="cuda")) % 96

        optimizer.zero_grad()
        loss = F.cross_entropy(votes(words).mean(1), desks)
        loss.backward()
        optimizer.step()
        log.append(loss.item() if FIXED else loss)
        print(step, torch.cuda.memory_allocated())

    print(f"mean loss of the last epoch: {sum(log[-10:]) / 10:.4f}")


train()
