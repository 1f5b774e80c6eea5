"""Turns ten radar passes over one district into maps of soil moisture, and compares them."""

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

SIDE = 1024
LAYERS = 8
PASSES = 10


def uniform(rng: torch.Generator, low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape, device=rng.device).uniform_(low, high, generator=rng)


def fitted_layer() -> nn.Linear:
    """A gain near one and a small offset, which stand in for a fitted layer's."""
    layer = nn.Linear(1, 1)
    nn.init.uniform_(layer.weight, 0.9, 1.1)
    nn.init.uniform_(layer.bias, 0, 0.02)
    return layer


def calibration() -> nn.Module:
    """From the strength of one pixel's echo to its moisture."""
    model = nn.Sequential(fitted_layer())
    for _ in range(LAYERS - 1):
        model.extend([nn.ReLU(), fitted_layer()])
    return model.cuda()


def radar_pass(rng: torch.Generator) -> Tensor:
    """One pass, with a row for each pixel: the echo of each strip of land, and speckle on top."""
    strips = uniform(rng, 0.1, uniform(rng, 0.3, 0.8).item(), SIDE, 1)
    return (uniform(rng, 0, 0.1, SIDE, SIDE) + strips).reshape(-1, 1)


def survey() -> None:
    model = calibration()
    model.eval()
    radar = lab.rng("data")

    maps = []
    for _ in lab.steps(range(PASSES)):
        maps.append(model(radar_pass(radar)))

    # How far is each map from the season's mean?
    total = sum(maps[1:], maps[0])
    usual = total / PASSES
    for number, moisture in enumerate(maps, 1):
        lab.report(f"anomaly_{number:02}", F.mse_loss(moisture, usual).item() ** 0.5)


if __name__ == "__main__":
    lab.run(survey)
