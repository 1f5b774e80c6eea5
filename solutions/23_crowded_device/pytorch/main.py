"""Learns which cell of a calorimeter a charged particle will strike, from its track."""

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

# A track's angle round the beam, its angle along the beam, its curvature and its origin.
MEASUREMENTS = 4
HIDDEN = 16
# The calorimeter is a barrel of rings, and each ring has this many sectors.
SECTORS = 32
RINGS = 32
CELLS = SECTORS * RINGS
BATCH = 2048
HELD_OUT = 256
STEPS = 9


def slice_of(position: Tensor, count: int) -> Tensor:
    """Which of `count` equal slices of -1 to 1 each position is in."""
    return ((position + 1) / 2 * count).long().clamp(max=count - 1)


def collide(rng: torch.Generator, count: int) -> tuple[Tensor, Tensor]:
    """Simulates tracks on the host, and the cell that each strikes. The magnet bends them round the beam."""
    tracks = torch.empty(count, MEASUREMENTS).uniform_(-1, 1, generator=rng)
    around, along, curvature, origin = tracks.T
    sector = slice_of(0.75 * around + 0.25 * curvature, SECTORS)
    ring = slice_of(0.875 * along + 0.125 * origin, RINGS)
    return tracks.cuda(), (ring * SECTORS + sector).cuda()


class SummedLoss(nn.Module):
    """Each replica takes the loss of its own part, so only that number is gathered."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, tracks: Tensor, cells: Tensor) -> Tensor:
        return F.cross_entropy(self.network(tracks), cells, reduction="sum").unsqueeze(0)


class Trainer:
    def __init__(self) -> None:
        self.network = nn.Sequential(nn.Linear(MEASUREMENTS, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, CELLS)).cuda()
        self.parallel = nn.DataParallel(SummedLoss(self.network))
        self.optimizer = torch.optim.Adam(self.network.parameters(), lr=3e-2)

    def loss(self, tracks: Tensor, cells: Tensor) -> Tensor:
        return self.parallel(tracks, cells).sum() / len(cells)

    def update(self, tracks: Tensor, cells: Tensor) -> float:
        self.optimizer.zero_grad()
        loss = self.loss(tracks, cells)
        loss.backward()
        self.optimizer.step()
        return loss.item()

    @torch.no_grad()
    def test(self, tracks: Tensor, cells: Tensor) -> float:
        """The trigger will run on one device, so the model is tested on one."""
        return F.cross_entropy(self.network(tracks), cells).item()


def train() -> None:
    trainer = Trainer()
    held_out = collide(lab.rng("held out", "cpu"), HELD_OUT)
    beam = lab.rng("beam", "cpu")

    total = 0.0
    for step in lab.steps(range(1, STEPS + 1)):
        loss = trainer.update(*collide(beam, BATCH))
        total += loss
        if step in (1, STEPS):
            print(f"step {step}: loss {loss:.4f}")

    lab.report("mean_loss", total / STEPS)
    lab.report("held_out_loss", trainer.test(*held_out))


if __name__ == "__main__":
    lab.run(train)
