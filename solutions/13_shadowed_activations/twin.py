"""A forward pass written line by line. Run it as it is, and then with --fixed."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv


class Estimator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.ModuleList(nn.Linear(inputs, 16) for inputs in [5, 16, 16, 16])
        self.norm = nn.ModuleList(nn.LayerNorm(16) for _ in range(4))
        self.head = nn.Linear(16, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor
        if FIXED:
            for linear, norm in zip(self.linear, self.norm, strict=True):
                x = linear(x)
                x = norm(x)
                x = x.tanh()
            out = self.head(x)
        else:
            z0 = self.linear[0](x)
            n0 = self.norm[0](z0)
            a0 = n0.tanh()
            z1 = self.linear[1](a0)
            n1 = self.norm[1](z1)
            a1 = n1.tanh()
            z2 = self.linear[2](a1)
            n2 = self.norm[2](z2)
            a2 = n2.tanh()
            z3 = self.linear[3](a2)
            n3 = self.norm[3](z3)
            a3 = n3.tanh()
            out = self.head(a3)
        return out


def observe(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    reddening = torch.tensor([-1.0, -0.5, 0.0, 0.5, 1.0], device="cuda")
    redshift = torch.empty(count, 1, device="cuda").uniform_(0, 2)
    return redshift * reddening + torch.empty(count, 5, device="cuda").uniform_(-0.2, 0.2), redshift


def train() -> None:
    model = Estimator().cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-2)

    print(0, torch.cuda.memory_allocated())
    for step in range(1, 21):
        brightness, redshift = observe(128)
        optimizer.zero_grad()
        F.mse_loss(model(brightness), redshift).backward()
        optimizer.step()
        print(step, "peak", torch.cuda.max_memory_allocated(), "now", torch.cuda.memory_allocated())

    total = torch.zeros((), device="cuda")
    with torch.no_grad():
        for step in range(21, 25):
            total += model(observe(16_384)[0]).mean()
            print(step, "peak", torch.cuda.max_memory_allocated(), "now", torch.cuda.memory_allocated())

    print("mean redshift:", total.item() / 4)


train()
