"""The nightly job of a film recommender: it carries on from last night with today's ratings."""

from pathlib import Path

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

VIEWERS = 24_576
FILMS = 24_576
FACTORS = 32
ACTIVE_VIEWERS = 32
BATCH = 1024
STEPS = 10


class Recommender(nn.Module):
    """A rating is the product of a viewer's tastes and a film's traits."""

    def __init__(self, tastes: Tensor, traits: Tensor) -> None:
        super().__init__()
        self.tastes, self.traits = nn.Parameter(tastes), nn.Parameter(traits)

    def forward(self, viewers: Tensor, films: Tensor) -> Tensor:
        return (F.embedding(viewers, self.tastes) * F.embedding(films, self.traits)).sum(1)


def simulate(rng: torch.Generator, path: Path) -> Recommender:
    """Stands in for the world, on the host. It leaves last night's file, and returns today's truth.

    The films are as they were, and the active viewers have changed their minds.
    """

    def table(rows: int) -> Tensor:
        return torch.empty(rows, FACTORS).uniform_(-1, 1, generator=rng)

    yesterday = Recommender(table(VIEWERS), table(FILMS))
    torch.save({"night": 40, "weights": yesterday.state_dict()}, path)
    return Recommender(table(ACTIVE_VIEWERS), yesterday.traits).requires_grad_(False)


def ratings(rng: torch.Generator, truth: Recommender) -> tuple[Tensor, Tensor, Tensor]:
    """Who watched what, and how they rated it."""
    viewers = torch.randint(ACTIVE_VIEWERS, (BATCH,), generator=rng)
    films = torch.randint(FILMS, (BATCH,), generator=rng)
    return viewers.cuda(), films.cuda(), truth(viewers, films).cuda()


def train() -> None:
    path = lab.scratch_file("recommender.pt")
    data = lab.rng("data", "cpu")
    truth = simulate(data, path)

    model = Recommender(torch.zeros(VIEWERS, FACTORS), torch.zeros(FILMS, FACTORS)).cuda()
    resumed = torch.load(path, map_location="cpu")
    model.load_state_dict(resumed["weights"])
    night = resumed["night"] + 1
    tonight = {"night": night, "weights": model.state_dict()}
    # Each rating touches one row of each table, so the rate is high. It falls night by night.
    optimizer = torch.optim.SGD(model.parameters(), lr=64 / night**0.5)

    total = 0.0
    for step in lab.steps(range(1, STEPS + 1)):
        viewers, films, stars = ratings(data, truth)

        optimizer.zero_grad()
        loss = F.mse_loss(model(viewers, films), stars)
        loss.backward()
        optimizer.step()

        total += loss.item()
        if step in (1, STEPS):
            print(f"night {night}, step {step}: loss {loss.item():.4f}")

    lab.report("mean_loss", total / STEPS)
    torch.save(tonight, path)


if __name__ == "__main__":
    lab.run(train)
