"""A deep forecaster in little memory. Run it as it is, and then with --fixed."""

import os
import sys

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":16:8")
FIXED = "--fixed" in sys.argv
# The exercise's 44 MiB, less the segment of 20 that this small workspace does not need.
CAPACITY = 24 * 2**20
DEPTH = 24


class Block(nn.Module):
    def __init__(self, number: int) -> None:
        super().__init__()
        self.reach = 2 ** (number // 2)
        self.widen, self.tendency = nn.Linear(8, 32), nn.Linear(32, 8)

    def nudge(self, state: torch.Tensor) -> torch.Tensor:
        hidden = self.widen(state.roll(self.reach, 0) - state).relu()
        change: torch.Tensor = self.tendency(hidden * hidden)
        return state + change / DEPTH

    def forward(self, state: torch.Tensor) -> torch.Tensor:
        return checkpoint(self.nudge, state, use_reentrant=False) if FIXED else self.nudge(state)


def next_day(state: torch.Tensor) -> torch.Tensor:
    return 0.7 * state + 0.3 * state.roll(1, 0)


def train() -> None:
    torch.cuda.set_per_process_memory_fraction(CAPACITY / torch.cuda.mem_get_info()[1])
    raw = torch.empty(80, 4096, 8, device="cuda").uniform_(1, 3)
    archive = raw - raw.mean(0, keepdim=True)
    if FIXED:
        del raw
    model = nn.Sequential(*map(Block, range(DEPTH))).cuda()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

    print(0, torch.cuda.memory_allocated())
    for step in range(1, 10):
        today = archive[int(torch.randint(79, ()))]
        optimizer.zero_grad()
        F.mse_loss(model(today), next_day(today)).backward()
        optimizer.step()
        print(step, torch.cuda.memory_allocated())

    model.eval()
    forecast = truth = archive[-1]
    with torch.set_grad_enabled(not FIXED):
        for _ in range(10):
            forecast, truth = model(forecast), next_day(truth)
        print("forecast error:", F.mse_loss(forecast, truth).item())


train()
