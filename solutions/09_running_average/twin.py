"""A running average of features. Run it as it is, and then with --fixed."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv


def cars(rows: int, shift: float) -> torch.Tensor:
    return torch.empty(rows, 12, device="cuda").uniform_(shift - 1, shift + 1)


def train() -> None:
    encoder = nn.Sequential(nn.Linear(12, 64), nn.LayerNorm(64), nn.ReLU(), nn.Linear(64, 16), nn.Tanh())
    model = nn.Sequential(encoder, nn.Linear(16, 1)).cuda()
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)
    worth = torch.empty(12, 1, device="cuda").uniform_(-0.5, 0.5)
    typical = torch.zeros(16, device="cuda")

    print(0, torch.cuda.memory_allocated())
    for day in range(1, 31):
        sold = cars(128, 0)
        optimizer.zero_grad()
        F.huber_loss(model(sold), sold @ worth).backward()
        optimizer.step()

        with torch.set_grad_enabled(not FIXED):
            typical = 0.9 * typical + 0.1 * encoder(cars(1024, day / 30)).mean(0)
        print(day, torch.cuda.memory_allocated())

    print("drift:", (encoder(cars(128, 0)).mean(0) - typical).abs().mean().item())


train()
