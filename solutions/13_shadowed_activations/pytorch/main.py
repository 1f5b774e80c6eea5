"""Learns a galaxy's redshift from its brightness in five filters, and then applies that to a survey."""

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

FILTERS = 5
WIDTH = 16
BATCH = 128
STEPS = 20
TILES = 4
GALAXIES_IN_TILE = 16_384


def uniform(rng: torch.Generator, low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape, device=rng.device).uniform_(low, high, generator=rng)


class Estimator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.ModuleList(nn.Linear(inputs, WIDTH) for inputs in [FILTERS, WIDTH, WIDTH, WIDTH])
        self.norm = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(4))
        self.head = nn.Linear(WIDTH, 1)

    def forward(self, brightness: Tensor) -> Tensor:
        x = brightness
        for linear, norm in zip(self.linear, self.norm):
            x = linear(x)
            x = norm(x)
            x = x.tanh()
        return self.head(x)


def observe(rng: torch.Generator, count: int) -> tuple[Tensor, Tensor]:
    """Each galaxy's brightness in the filters, and its redshift."""
    reddening = torch.linspace(-1, 1, FILTERS).cuda()
    redshift = uniform(rng, 0, 2, count, 1)
    return redshift * reddening + uniform(rng, -0.2, 0.2, count, FILTERS), redshift


def fit(model: nn.Module) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-2)
    data = lab.rng("data")

    def update(brightness: Tensor, redshift: Tensor) -> float:
        optimizer.zero_grad()
        loss = F.mse_loss(model(brightness), redshift)
        loss.backward()
        optimizer.step()
        return loss.item()

    for step in lab.steps(range(1, STEPS + 1)):
        loss = update(*observe(data, BATCH))
        if step in (1, STEPS):
            print(f"step {step}: loss {loss:.4f}")


@torch.no_grad()
def survey(model: nn.Module) -> float:
    sky = lab.rng("survey")
    total = torch.zeros((), device="cuda")
    for _ in lab.steps(range(TILES)):
        total += model(observe(sky, GALAXIES_IN_TILE)[0]).mean()
    return total.item() / TILES


def train() -> None:
    model = Estimator().cuda()
    fit(model)
    lab.report("mean_redshift", survey(model))


if __name__ == "__main__":
    lab.run(train)
