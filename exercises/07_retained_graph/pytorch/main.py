"""Hears the pitch and the loudness of a sung note, with one trunk and a head for each."""

from typing import NamedTuple

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

FRAMES = 1024
BANDS = 16
FEATURES = 32
HEAD_WIDTH = 96
STEPS = 30


class Take(NamedTuple):
    """Frames of a spectrogram, and what a listener would say of each."""

    spectra: Tensor
    pitch: Tensor
    loudness: Tensor


def uniform(rng: torch.Generator, low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape, device=rng.device).uniform_(low, high, generator=rng)


def sing(rng: torch.Generator) -> Take:
    octaves = (torch.arange(BANDS) / 4 - 2).cuda()
    pitch = uniform(rng, -1.5, 1.5, FRAMES, 1)
    loudness = uniform(rng, 0.5, 2, FRAMES, 1)
    return Take((-2 * (pitch - octaves).abs()).exp() * loudness, pitch, loudness)


def head() -> nn.Module:
    return nn.Sequential(nn.Linear(FEATURES, HEAD_WIDTH), nn.ReLU(), nn.Linear(HEAD_WIDTH, 1)).cuda()


def train() -> None:
    trunk = nn.Sequential(nn.Linear(BANDS, FEATURES), nn.ReLU()).cuda()
    pitch_head, loudness_head = head(), head()
    optimizer = torch.optim.Adam(nn.ModuleList([trunk, pitch_head, loudness_head]).parameters(), lr=5e-3)
    singer = lab.rng("data")
    curves = []

    def learn(take: Take) -> None:
        optimizer.zero_grad()
        features = trunk(take.spectra)
        pitch_loss = 0.5 * F.mse_loss(pitch_head(features), take.pitch)
        loudness_loss = 0.5 * F.mse_loss(loudness_head(features), take.loudness)
        pitch_loss.backward(retain_graph=True)
        loudness_loss.backward()
        optimizer.step()
        curves.append((pitch_loss, loudness_loss))

    first_take = sing(singer)
    for step in lab.steps(range(STEPS)):
        learn(sing(singer) if step else first_take)

    for task, name in enumerate(["pitch", "loudness"]):
        curve = [pair[task].item() for pair in curves]
        print(f"{name}: loss {curve[0]:.4f} at first, {curve[-1]:.4f} at last")
        lab.report(f"mean_{name}_loss", sum(curve) / STEPS)

    # Listen to the first take again, now that the model has learnt.
    lab.report("first_take_loudness", loudness_head(trunk(first_take.spectra)).mean().item())


if __name__ == "__main__":
    lab.run(train)
