"""Learns what a used car sells for, and watches how far today's listings drift from past sales."""

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

COLUMNS = 12
HIDDEN = 64
FEATURES = 16
SALES = 128
LISTINGS = 1024
DAYS = 30
DECAY = 0.9


def cars(rng: torch.Generator, rows: int, shift: float = 0) -> Tensor:
    """A table of cars with standardised columns: age, mileage, power and so on."""
    return torch.empty(rows, COLUMNS, device="cuda").uniform_(shift - 1, shift + 1, generator=rng)


class Market:
    """What the typical listing of the last ten days or so looks like to the model."""

    def __init__(self, encoder: nn.Module) -> None:
        self.encoder = encoder
        self.typical = torch.zeros(FEATURES, device="cuda")

    @torch.no_grad()
    def observe(self, listings: Tensor) -> None:
        today = self.encoder(listings).mean(0)
        self.typical = DECAY * self.typical + (1 - DECAY) * today

    def drift_from(self, others: Tensor) -> float:
        """How far the market is from the mean of these cars."""
        return (self.encoder(others).mean(0) - self.typical).abs().mean().item()


def train() -> None:
    encoder = nn.Sequential(
        nn.Linear(COLUMNS, HIDDEN),
        nn.LayerNorm(HIDDEN),
        nn.ReLU(),
        nn.Linear(HIDDEN, FEATURES),
        nn.Tanh(),
    ).cuda()
    valuer = nn.Linear(FEATURES, 1).cuda()
    optimizer = torch.optim.Adam([*encoder.parameters(), *valuer.parameters()], lr=5e-3)
    archive, website = lab.rng("sales"), lab.rng("listings")
    worth = torch.empty(COLUMNS, 1, device="cuda").uniform_(-0.5, 0.5, generator=archive)

    market = Market(encoder)
    smooth_loss = 0.0
    for day in lab.steps(range(1, DAYS + 1)):
        sold = cars(archive, SALES)

        optimizer.zero_grad()
        loss = F.huber_loss(valuer(encoder(sold)), sold @ worth)
        loss.backward()
        optimizer.step()

        smooth_loss = loss.item() if day == 1 else DECAY * smooth_loss + (1 - DECAY) * loss.item()
        if day in (1, DAYS):
            print(f"day {day}: loss {loss.item():.4f}")

        # Listings have no sale price yet, so there is nothing to learn from them.
        market.observe(cars(website, LISTINGS, day / DAYS))

    lab.report("smooth_loss", smooth_loss)
    lab.report("drift", market.drift_from(cars(archive, SALES)))


if __name__ == "__main__":
    lab.run(train)
