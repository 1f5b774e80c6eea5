"""Learns the hum of a healthy transformer from short clips, and then listens to a whole grid.

The worse it predicts the next sample, the more likely a fault.
"""

import lab
import torch
from torch import Tensor, nn

HIDDEN = 32
CHUNK = 16
CLIPS = 32
UPDATES = 20
MICROPHONES = 256
CHUNKS = 24
RADIANS_PER_SAMPLE = 0.7


def uniform(rng: torch.Generator, low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape, device=rng.device).uniform_(low, high, generator=rng)


class Recording:
    """Microphones that hear one hum, each with its own strength and phase."""

    def __init__(self, microphones: int, rng: torch.Generator) -> None:
        self.mix = uniform(rng, -1, 1, 2, microphones)
        self.noise = rng

    def chunk(self, index: int) -> Tensor:
        """`[samples, microphones]`. A chunk runs one sample into the next, to check the last guess."""
        angles = torch.arange(index * CHUNK, (index + 1) * CHUNK + 1) * RADIANS_PER_SAMPLE
        hum = torch.stack([angles.sin(), angles.cos()], 1).cuda() @ self.mix
        return hum + uniform(self.noise, -0.2, 0.2, *hum.shape)


class Predictor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.RNNCell(1, HIDDEN)
        self.readout = nn.Linear(HIDDEN, 1)

    def forward(self, sound: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """After each sample, guesses the next. Returns the mean error, and the last state."""
        guesses = []
        for sample in sound[:-1]:
            state = self.cell(sample[:, None], state)
            guesses.append(self.readout(state))
        return (torch.cat(guesses, 1) - sound[1:].T).square().mean(), state


def fit() -> Predictor:
    model = Predictor().cuda()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    clips = lab.rng("clips")
    silence = torch.zeros(CLIPS, HIDDEN, device="cuda")
    for update in range(1, UPDATES + 1):
        optimizer.zero_grad()
        loss, _ = model(Recording(CLIPS, clips).chunk(0), silence)
        loss.backward()
        optimizer.step()
        if update in (1, UPDATES):
            print(f"update {update}: loss {loss.item():.4f}")
    return model


class Listener:
    """Follows a live stream, one chunk after another."""

    def __init__(self, model: Predictor) -> None:
        self.model = model
        self.state = torch.zeros(MICROPHONES, HIDDEN, device="cuda")

    def score(self, sound: Tensor) -> float:
        error, state = self.model(sound, self.state)
        self.state = state
        return error.item()


def monitor() -> None:
    listener = Listener(fit())
    grid = Recording(MICROPHONES, lab.rng("grid"))

    scores = []
    for index in lab.steps(range(CHUNKS)):
        scores.append(listener.score(grid.chunk(index)))
    lab.report("mean_score", sum(scores) / CHUNKS)


if __name__ == "__main__":
    lab.run(monitor)
