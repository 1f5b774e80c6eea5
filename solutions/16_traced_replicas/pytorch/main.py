"""Learns the kinetics of a reaction from what goes into a reactor and what comes out."""

import gc

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn

SPECIES = 8
HIDDEN = 16
TIME_SLICES = 80
BATCH = 32
STEPS = 18


def uniform(rng: torch.Generator, low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape, device=rng.device).uniform_(low, high, generator=rng)


class Reactor(nn.Module):
    """Follows the concentrations through the reactor, one slice of time after another."""

    def __init__(self) -> None:
        super().__init__()
        self.reaction_rates = nn.Sequential(nn.Linear(SPECIES, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, SPECIES))

    def forward(self, mixture: Tensor) -> Tensor:
        for _ in range(TIME_SLICES):
            mixture = mixture + self.reaction_rates(mixture) / TIME_SLICES
        return mixture


def unrolled(reactor: Reactor) -> nn.Module:
    """The same model, as one generated function with no loop."""
    traced = fx.symbolic_trace(reactor)

    class Unrolled(nn.Module):
        # A plain module's replicas all share this one function.
        forward = type(traced).forward

    module = Unrolled()
    module.reaction_rates = reactor.reaction_rates
    return module


def experiments(rng: torch.Generator, conversion: Tensor) -> tuple[Tensor, Tensor]:
    """The concentrations that are fed in, and those that come out."""
    feed = uniform(rng, 0, 1, BATCH, SPECIES)
    return feed, 0.5 * feed + feed @ conversion


def train() -> None:
    model = nn.DataParallel(unrolled(Reactor()).cuda())
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    data = lab.rng("data")
    conversion = uniform(data, 0, 1 / SPECIES, SPECIES, SPECIES)

    total = 0.0
    for step in lab.steps(range(1, STEPS + 1)):
        feed, product = experiments(data, conversion)

        optimizer.zero_grad()
        loss = F.mse_loss(model(feed), product)
        loss.backward()
        optimizer.step()

        total += loss.item()
        if step in (1, STEPS):
            print(f"step {step}: loss {loss.item():.4f}")
        # Added when the process began to grow. It rules out garbage.
        gc.collect()

    lab.report("mean_loss", total / STEPS)


if __name__ == "__main__":
    lab.run(train)
