"""Learns to tell speech from silence, frame by frame, in recorded telephone calls."""

from typing import NamedTuple

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

# The frequency bands of one frame, which is 10 ms of sound.
BANDS = 8
HIDDEN = 256
# The clips in a batch.
CLIPS = 16
# The frames of a clip in each bucket. Clips of like length share a batch, so little is padding.
BUCKETS = [1056, 864, 1312, 992, 800, 1184, 1376, 928, 1248, 1120]


def uniform(rng: torch.Generator, low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape, device=rng.device).uniform_(low, high, generator=rng)


class Batch(NamedTuple):
    # `[clips, frames, bands]`: the energy in each band.
    energy: Tensor
    # `[clips, frames, 1]`: how likely it is that someone is speaking.
    speech: Tensor


class Corpus:
    def __init__(self) -> None:
        # How much each band says about a voice.
        self.voice = uniform(lab.rng("corpus"), -2, 2, BANDS, 1)

    def syllabus(self) -> list[int]:
        """The order in which the buckets are taught. Easy ones first: it steadies the early updates."""
        return sorted(BUCKETS)

    def batch(self, frames: int) -> Batch:
        """The batch of one bucket. It is the same whenever it is asked for."""
        energy = uniform(lab.rng(f"bucket {frames}"), -1, 1, CLIPS, frames, BANDS)
        return Batch(energy, (energy @ self.voice).sigmoid())


def learn(model: nn.Module, batch: Batch) -> float:
    """Adds the batch's gradients to the model's, and returns its loss."""
    loss = F.mse_loss(model(batch.energy).sigmoid(), batch.speech)
    loss.backward()
    return loss.item()


def train() -> None:
    corpus = Corpus()
    model = nn.Sequential(nn.Linear(BANDS, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1)).cuda()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)

    # A rehearsal with no update, which leaves segments in the cache that suit every batch.
    learn(model, corpus.batch(max(BUCKETS)))

    total = 0.0
    for step, frames in lab.steps(enumerate(corpus.syllabus(), 1)):
        optimizer.zero_grad()
        loss = learn(model, corpus.batch(frames))
        optimizer.step()

        total += loss * frames
        if step in (1, len(BUCKETS)):
            print(f"step {step}: loss {loss:.4f}")

    lab.report("mean_loss", total / sum(BUCKETS))


if __name__ == "__main__":
    lab.run(train)
