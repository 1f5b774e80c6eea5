"""Two losses on one trunk. Run it as it is, and then with --fixed."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv


def head() -> nn.Module:
    return nn.Sequential(nn.Linear(32, 96), nn.ReLU(), nn.Linear(96, 1)).cuda()


def train() -> None:
    trunk = nn.Sequential(nn.Linear(16, 32), nn.ReLU()).cuda()
    pitch_head, loudness_head = head(), head()
    optimizer = torch.optim.Adam(nn.ModuleList([trunk, pitch_head, loudness_head]).parameters(), lr=5e-3)
    octaves = torch.arange(16, device="cuda") / 4 - 2
    curves: list[tuple[torch.Tensor | float, ...]] = []

    print(0, torch.cuda.memory_allocated())
    for step in range(1, 31):
        pitch = torch.empty(1024, 1, device="cuda").uniform_(-1.5, 1.5)
        loudness = torch.empty(1024, 1, device="cuda").uniform_(0.5, 2)
        spectra = (-2 * (pitch - octaves).abs()).exp() * loudness

        optimizer.zero_grad()
        features = trunk(spectra)
        pitch_loss = F.mse_loss(pitch_head(features), pitch, reduction="none").mean()
        loudness_loss = F.mse_loss(loudness_head(features), loudness, reduction="none").mean()
        if FIXED:
            (pitch_loss + loudness_loss).backward()
            curves.append((pitch_loss.item(), loudness_loss.item()))
        else:
            pitch_loss.backward(retain_graph=True)
            loudness_loss.backward()
            curves.append((pitch_loss, loudness_loss))
        optimizer.step()
        print(step, torch.cuda.memory_allocated())

    print("last losses:", *curves[-1])


train()
