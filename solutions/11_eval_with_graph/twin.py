"""Validation between training steps. Run it as it is, and then with --fixed."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv


def photographs(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    roughness = torch.empty(count, 1, device="cuda").uniform_(1, 3)
    grain = torch.rand(count, 1, 16, 16, device="cuda")
    return grain * roughness.view(count, 1, 1, 1), roughness


def validate(model: nn.Module, images: torch.Tensor, roughness: torch.Tensor) -> float:
    model.eval()
    if FIXED:
        with torch.no_grad():
            predicted = model(images)
    else:
        torch.no_grad()
        predicted = model(images)
    model.train()
    return F.mse_loss(predicted, roughness).item()


def train() -> None:
    model = nn.Sequential()
    for inputs in [1, 4, 4, 4, 4]:
        model.extend([nn.Conv2d(inputs, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.Tanh()])
    model.extend([nn.MaxPool2d(4), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 1)]).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=2e-2)
    held_out = photographs(256)

    history = []
    print(0, torch.cuda.memory_allocated())
    for step in range(1, 41):
        images, roughness = photographs(8)

        optimizer.zero_grad()
        F.mse_loss(model(images), roughness).backward()
        optimizer.step()

        if step % 20 == 0:
            history.append(validate(model, *held_out))
        print(step, "peak", torch.cuda.max_memory_allocated(), "now", torch.cuda.memory_allocated())

    print("mean validation loss:", sum(history) / len(history))


train()
