"""Fits a small network to a curved surface."""

import lab
import torch
from torch import nn

BATCH = 64
STEPS = 24


def train() -> None:
    data = lab.rng("data")
    model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 1)).cuda()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

    losses = []
    for _ in lab.steps(range(STEPS)):
        x = torch.rand(BATCH, 8, device="cuda", generator=data) * 2 - 1
        y = x.sum(1, keepdim=True).tanh()

        optimizer.zero_grad()
        loss = (model(x) - y).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss)

    lab.report("mean_loss", sum(loss.item() for loss in losses) / STEPS)


if __name__ == "__main__":
    lab.run(train)
