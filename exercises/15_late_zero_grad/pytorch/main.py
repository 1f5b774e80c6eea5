"""Learns a particle's energy from the shower that it leaves in a simulated calorimeter."""

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

CELLS = 192
BLOCKS = 16
BATCH = 64
STEPS = 10


def uniform(rng: torch.Generator, low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape, device=rng.device).uniform_(low, high, generator=rng)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(CELLS)
        self.linear = nn.Linear(CELLS, CELLS)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.linear(self.norm(x)).tanh() / BLOCKS


class Calorimeter:
    def __init__(self, rng: torch.Generator) -> None:
        self.rng = rng
        # How strongly each cell responds to a shower.
        self.response = uniform(rng, 0, 1, CELLS)

    def events(self) -> tuple[Tensor, Tensor]:
        """What the cells read in some events, and the energy of the particle in each."""
        energy = uniform(self.rng, 0.5, 2, BATCH, 1)
        return energy * self.response + uniform(self.rng, -0.3, 0.3, BATCH, CELLS), energy


def train() -> None:
    model = nn.Sequential(*(Block() for _ in range(BLOCKS)), nn.Linear(CELLS, 1)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    calorimeter = Calorimeter(lab.rng("data"))

    total = torch.zeros((), device="cuda")
    for step in lab.steps(range(1, STEPS + 1)):
        cells, energy = calorimeter.events()
        loss = F.mse_loss(model(cells), energy)
        total += loss.detach()

        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step in (1, STEPS):
            print(f"step {step}: loss {loss.item():.4f}")

    lab.report("mean_loss", total.item() / STEPS)


if __name__ == "__main__":
    lab.run(train)
