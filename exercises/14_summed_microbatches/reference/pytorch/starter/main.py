"""Learns the force on a damped, stiffening spring, by simulating with it and comparing with the real one."""

from collections.abc import Callable

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

HIDDEN = 16
TICKS = 4
TICK_SECONDS = 0.1
BATCH = 8192
PARTS = 8
STEPS = 10


def real_force(state: Tensor) -> Tensor:
    position, velocity = state[:, :1], state[:, 1:]
    return -(position + position**3 + 0.3 * velocity)


def simulate(state: Tensor, force: Callable[[Tensor], Tensor]) -> Tensor:
    """The position and the velocity of each spring after `TICKS` ticks, with a mass of one."""
    for _ in range(TICKS):
        velocity = state[:, 1:] + force(state) * TICK_SECONDS
        position = state[:, :1] + velocity * TICK_SECONDS
        state = torch.cat([position, velocity], 1)
    return state


def experiments(rng: torch.Generator) -> tuple[Tensor, Tensor]:
    """Where some springs start, and where they really end."""
    start = torch.empty(BATCH, 2, device="cuda").uniform_(-1, 1, generator=rng)
    return start, simulate(start, real_force)


def train() -> None:
    force = nn.Sequential(
        nn.Linear(2, HIDDEN),
        nn.Tanh(),
        nn.Linear(HIDDEN, HIDDEN),
        nn.Tanh(),
        nn.Linear(HIDDEN, 1),
    ).cuda()
    optimizer = torch.optim.Adam(force.parameters(), lr=2e-2)
    data = lab.rng("data")

    losses = []
    for _ in lab.steps(range(STEPS)):
        starts, ends = experiments(data)

        # The batch is large, so the gradient is accumulated over its parts.
        optimizer.zero_grad()
        batch_loss = torch.zeros((), device="cuda")
        for start, end in zip(starts.chunk(PARTS), ends.chunk(PARTS)):
            loss = F.mse_loss(simulate(start, force), end) / PARTS
            batch_loss += loss
        batch_loss.backward()
        optimizer.step()
        losses.append(batch_loss.item())

    print(f"loss {losses[0]:.4f} at first, {losses[-1]:.4f} at last")
    lab.report("mean_loss", sum(losses) / STEPS)


if __name__ == "__main__":
    lab.run(train)
