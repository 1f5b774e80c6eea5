"""A shared encoder under a small head. Run it as it is, and then with --fixed."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv


class Residual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(16, 16)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + torch.tanh(self.linear(x))


def train() -> None:
    encoder = nn.Sequential(nn.Linear(8, 16), *(Residual() for _ in range(12))).cuda().eval()
    if FIXED:
        encoder.requires_grad_(False)
    local = nn.Sequential(nn.Linear(8, 4), nn.Tanh()).cuda()
    head = nn.Linear(20, 1).cuda()
    optimizer = torch.optim.Adam([*local.parameters(), *head.parameters()], lr=1e-2)
    decay = (-0.2 * torch.arange(8)).exp().cuda()

    print(0, torch.cuda.memory_allocated())
    for step in range(1, 13):
        water = torch.rand(4096, 1, device="cuda")
        echoes = water * decay + torch.empty(4096, 8, device="cuda").uniform_(-0.1, 0.1)

        optimizer.zero_grad()
        F.mse_loss(head(torch.cat([encoder(echoes), local(echoes)], 1)), water).backward()
        optimizer.step()
        print(step, "peak", torch.cuda.max_memory_allocated(), "now", torch.cuda.memory_allocated())


train()
