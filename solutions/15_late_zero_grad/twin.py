"""The order of a training step. Run it as it is, and then with --fixed."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(192)
        self.linear = nn.Linear(192, 192)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + torch.tanh(self.linear(self.norm(x))) / 16


def train() -> None:
    model = nn.Sequential(*(Block() for _ in range(16)), nn.Linear(192, 1)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    response = torch.rand(1, 192, device="cuda")

    print(0, torch.cuda.memory_allocated())
    for step in range(1, 11):
        if FIXED:
            optimizer.zero_grad()
        energy = torch.empty(64, 1, device="cuda").uniform_(0.5, 2)
        cells = energy * response + torch.empty(64, 192, device="cuda").uniform_(-0.3, 0.3)
        loss = F.mse_loss(model(cells), energy)

        if not FIXED:
            optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(step, "peak", torch.cuda.max_memory_allocated(), "now", torch.cuda.memory_allocated())


train()
