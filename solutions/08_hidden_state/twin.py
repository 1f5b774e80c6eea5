"""A state carried along a stream. Run it as it is, and then with --fixed."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv


def chunk(mix: torch.Tensor, index: int) -> torch.Tensor:
    angles = 0.7 * torch.arange(16 * index, 16 * index + 17, device="cuda")
    hum = torch.stack([angles.sin(), angles.cos()], 1) @ mix
    return hum + torch.empty_like(hum).uniform_(-0.2, 0.2)


def microphones(count: int) -> torch.Tensor:
    return torch.empty(2, count, device="cuda").uniform_(-1, 1)


class Predictor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell, self.readout = nn.RNNCell(1, 32), nn.Linear(32, 1)

    def forward(self, sound: torch.Tensor, state: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        guesses = []
        for sample in sound[:-1]:
            state = self.cell(sample[:, None], state)
            guesses.append(self.readout(state))
        return F.mse_loss(torch.cat(guesses, 1), sound[1:].T), state


def fit() -> Predictor:
    model = Predictor().cuda()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    for _ in range(20):
        optimizer.zero_grad()
        loss, _ = model(chunk(microphones(32), 0), torch.zeros(32, 32, device="cuda"))
        loss.backward()
        optimizer.step()
    return model


def monitor() -> None:
    model, grid = fit(), microphones(256)
    state = torch.zeros(256, 32, device="cuda")
    scores = []

    print(0, torch.cuda.memory_allocated())
    for index in range(24):
        error, state = model(chunk(grid, index), state)
        scores.append(error.item())
        if FIXED:
            state = state.detach()
        print(index + 1, torch.cuda.memory_allocated())

    print("mean score:", sum(scores) / 24)


monitor()
