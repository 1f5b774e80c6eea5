"""Batches that get longer. Run it as it is, and then with --fixed."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv
BUCKETS = range(800, 1377, 64)


def learn(model: nn.Module, voice: torch.Tensor, frames: int) -> None:
    energy = torch.empty(16, frames, 8, device="cuda").uniform_(-1, 1)
    speech = (energy @ voice).sigmoid()
    F.mse_loss(model(energy).sigmoid(), speech).backward()


def train() -> None:
    voice = torch.empty(8, 1, device="cuda").uniform_(-2, 2)
    model = nn.Sequential(nn.Linear(8, 256), nn.ReLU(), nn.Linear(256, 1)).cuda()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    if FIXED:
        learn(model, voice, max(BUCKETS))

    print(0, torch.cuda.memory_allocated(), torch.cuda.memory_reserved())
    for step, frames in enumerate(BUCKETS, 1):
        optimizer.zero_grad()
        learn(model, voice, frames)
        optimizer.step()
        print(step, torch.cuda.memory_allocated(), torch.cuda.memory_reserved())


train()
