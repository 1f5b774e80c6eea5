"""Searches for the network that best predicts a wind turbine's power from four readings."""

from typing import NamedTuple

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

READINGS = 4
ROWS = 4096
VALIDATION_ROWS = 256
UPDATES = 6
# The widths of each candidate's hidden layers.
CANDIDATES = [[8], [32], [16, 16], [64], [32, 16], [96], [768], [16, 16, 16], [48, 8]]


class Data(NamedTuple):
    readings: Tensor
    power: Tensor


def measure(rng: torch.Generator, rows: int) -> Data:
    readings = torch.empty(rows, READINGS, device="cuda").uniform_(-1, 1, generator=rng)
    return Data(readings, readings.sum(1, keepdim=True).tanh())


def build(widths: list[int]) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, width in zip([READINGS, *widths], widths):
        layers += [nn.Linear(inputs, width), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(widths[-1], 1)).cuda()


@torch.no_grad()
def score(model: nn.Module, data: Data) -> float:
    return F.mse_loss(model(data.readings), data.power).item()


def fit(model: nn.Module, data: Data) -> None:
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for _ in range(UPDATES):
        optimizer.zero_grad()
        loss = F.mse_loss(model(data.readings), data.power)
        loss.backward()
        optimizer.step()


def train() -> None:
    training = measure(lab.rng("training"), ROWS)
    validation = measure(lab.rng("validation"), VALIDATION_ROWS)

    losses = {}
    for number, widths in lab.steps(enumerate(CANDIDATES, 1)):
        model = build(widths)
        untrained = score(model, validation)
        fit(model, training)
        losses[number] = score(model, validation)
        print(f"candidate {number}: loss {untrained:.3f} to {losses[number]:.3f}")
        lab.report(f"candidate_{number}", losses[number])

        # Leave the next candidate a clean device.
        del model
        torch.cuda.empty_cache()

    print(f"the winner is candidate {min(losses, key=lambda number: losses[number])}")


if __name__ == "__main__":
    lab.run(train)
