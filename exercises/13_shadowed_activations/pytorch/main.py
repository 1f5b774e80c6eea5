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
        z1 = self.linear[0](brightness)
        n1 = self.norm[0](z1)
        h1 = n1.tanh()
        z2 = self.linear[1](h1)
        n2 = self.norm[1](z2)
        h2 = n2.tanh()
        z3 = self.linear[2](h2)
        n3 = self.norm[2](z3)
        h3 = n3.tanh()
        z4 = self.linear[3](h3)
        n4 = self.norm[3](z4)
        h4 = n4.tanh()
        return self.head(h4)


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
