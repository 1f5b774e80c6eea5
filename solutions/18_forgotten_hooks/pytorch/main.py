"""Predicts how many birds of each species live at each site of a survey, season by season."""

from typing import NamedTuple

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

SITES = 4096
MEASUREMENTS = 6
NICHES = 64
SPECIES = 4
SEASONS = 3
EPOCHS = 6


def uniform(rng: torch.Generator, low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape, device=rng.device).uniform_(low, high, generator=rng)


class Abundance(nn.Module):
    """From a site's measurements to the niches that it offers, and from those to the birds."""

    def __init__(self) -> None:
        super().__init__()
        self.niches = nn.Sequential(nn.Linear(MEASUREMENTS, NICHES), nn.Tanh())
        self.birds = nn.Linear(NICHES, SPECIES)

    def forward(self, habitat: Tensor) -> Tensor:
        return self.birds(self.niches(habitat))


class NicheMap:
    """Adds up a layer's output over the seasons, to map the niches that last all year."""

    def __init__(self, layer: nn.Module) -> None:
        self.total = torch.zeros(SITES, NICHES, device="cuda")
        self.handle = layer.register_forward_hook(self.add)

    def add(self, layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        self.total = self.total + output.detach()

    def finish(self) -> float:
        """The strength of the average niche: near one, the layer is saturated."""
        self.handle.remove()
        return self.total.abs().mean().item() / SEASONS


class Survey(NamedTuple):
    """One season's measurements, and the logarithm of the counts."""

    habitat: Tensor
    counts: Tensor


def surveys(rng: torch.Generator) -> list[Survey]:
    terrain = uniform(rng, -1, 1, SITES, MEASUREMENTS)
    preferences = uniform(rng, -1, 1, MEASUREMENTS, SPECIES)
    habitats = [terrain + uniform(rng, -0.3, 0.3, MEASUREMENTS) for _ in range(SEASONS)]
    return [Survey(habitat, (habitat @ preferences).tanh()) for habitat in habitats]


def run_epoch(model: Abundance, optimizer: torch.optim.Optimizer, year: list[Survey]) -> tuple[float, float]:
    """Trains on each season once. Returns the mean loss, and the strength of the niches."""
    niche_map = NicheMap(model.niches)
    total = 0.0
    for survey in lab.steps(year):
        optimizer.zero_grad()
        loss = F.mse_loss(model(survey.habitat), survey.counts)
        loss.backward()
        optimizer.step()
        total += loss.item()
    return total / len(year), niche_map.finish()


def decay(optimizer: torch.optim.Optimizer, *_: object) -> None:
    optimizer.param_groups[0]["lr"] *= 0.95


def train() -> None:
    model = Abundance().cuda()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    optimizer.register_step_post_hook(decay)
    year = surveys(lab.rng("data"))

    strengths = []
    for epoch in range(1, EPOCHS + 1):
        loss, strength = run_epoch(model, optimizer, year)
        strengths.append(strength)
        if epoch in (1, EPOCHS):
            print(f"epoch {epoch}: loss {loss:.4f}")

    lab.report("mean_niche_strength", sum(strengths) / EPOCHS)


if __name__ == "__main__":
    lab.run(train)
