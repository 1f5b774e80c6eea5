"""Gradient accumulation. Run it as it is, and then with --fixed."""

import sys
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv


def real_force(state: torch.Tensor) -> torch.Tensor:
    position, velocity = state.split(1, dim=1)
    return -(position + position * position * position + 0.3 * velocity)


def simulate(state: torch.Tensor, force: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    for _ in range(4):
        velocity = state[:, 1:] + 0.1 * force(state)
        state = torch.cat([state[:, :1] + 0.1 * velocity, velocity], 1)
    return state


def train() -> None:
    force = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1)).cuda()
    optimizer = torch.optim.Adam(force.parameters(), lr=2e-2)

    print(0, torch.cuda.memory_allocated())
    for step in range(1, 11):
        starts = torch.empty(8192, 2, device="cuda").uniform_(-1, 1)
        ends = simulate(starts, real_force)

        optimizer.zero_grad()
        batch_loss = torch.zeros((), device="cuda")
        for start, end in zip(starts.chunk(8), ends.chunk(8), strict=True):
            loss = F.mse_loss(simulate(start, force), end) / 8
            if FIXED:
                loss.backward()
                batch_loss += loss.detach()
            else:
                batch_loss += loss
        if not FIXED:
            batch_loss.backward()
        optimizer.step()
        print(step, "peak", torch.cuda.max_memory_allocated(), "now", torch.cuda.memory_allocated())


train()
