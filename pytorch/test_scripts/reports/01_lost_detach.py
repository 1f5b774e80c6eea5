"""A logged side metric. Run it as it is, and then with --fixed."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv


def train() -> None:
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 1)).cuda()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    response = torch.empty(64, 1, device="cuda").uniform_(-0.3, 0.3)
    worn_total = torch.zeros((), device="cuda")

    print(0, torch.cuda.memory_allocated())
    for step in range(1, 31):
        x = torch.empty(256, 64, device="cuda").uniform_(-1, 1)
        load = (x @ response).tanh()

        optimizer.zero_grad()
        F.mse_loss(model(x), load).backward()
        optimizer.step()

        worn = x + torch.empty_like(x).uniform_(-0.2, 0.2)
        worn_error = (model(worn) - load).abs().mean()
        if FIXED:
            worn_total += worn_error.detach()
        else:
            worn_total += worn_error
        print(step, torch.cuda.memory_allocated())

    print("mean worn error:", worn_total.item() / 30)


train()
