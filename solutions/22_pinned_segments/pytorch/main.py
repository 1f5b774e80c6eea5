"""Learns gene activity from the chemical marks along a genome, and then maps which regions behave alike."""

from dataclasses import dataclass

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

CHROMOSOMES = ["2L", "2R", "3L", "3R", "X"]
# The positions along a chromosome at which everything is measured.
BINS = 262_144
MARKS = 12
# Sequencing runs with no antibody, which show how many reads turn up by chance.
CONTROLS = 22
# The bins that each chromosome gives to a batch.
WINDOW = 256
# The rows of the map for each chromosome.
REGIONS = 512
FEATURES = 16
STEPS = 16


def read_marks(name: str) -> Tensor:
    """`[bins, marks]`: the reads for each mark."""
    return torch.empty(BINS, MARKS, device="cuda").uniform_(0, 60, generator=lab.rng(f"marks {name}"))


def read_background(name: str) -> float:
    """The reads in a bin, on average, when there is nothing to find."""
    rng = lab.rng(f"controls {name}")
    depth = 40 + 20 * torch.rand((), device="cuda", generator=rng).item()
    return torch.empty(BINS, CONTROLS, device="cuda").uniform_(0, depth, generator=rng).mean().item()


@dataclass
class Chromosome:
    marks: Tensor
    background: float

    def enrichment(self, reads: Tensor) -> Tensor:
        """How far the reads stand above the background."""
        return reads / self.background - 1

    def window(self, rng: torch.Generator) -> Tensor:
        """`[window, marks]`, from anywhere along it."""
        start = int(torch.randint(BINS - WINDOW, (), generator=rng))
        return self.enrichment(self.marks[start : start + WINDOW])

    def regions(self) -> Tensor:
        """`[regions, marks]`: all of it, coarsely."""
        return self.enrichment(self.marks.view(REGIONS, -1, MARKS).mean(1))


def read_genome() -> list[Chromosome]:
    # What stays is made first, while the cache has no larger segment to put it in.
    all_marks = [read_marks(name) for name in CHROMOSOMES]
    return [Chromosome(marks, read_background(name)) for name, marks in zip(CHROMOSOMES, all_marks)]


@torch.no_grad()
def similarity_map(encoder: nn.Module, genome: list[Chromosome]) -> Tensor:
    """How alike each region is to every other."""
    features = encoder(torch.cat([chromosome.regions() for chromosome in genome]))
    return features @ features.T


def train() -> None:
    genome = read_genome()
    encoder = nn.Sequential(nn.Linear(MARKS, FEATURES), nn.Sigmoid())
    model = nn.Sequential(encoder, nn.Linear(FEATURES, 1)).cuda()
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-2)
    effects = torch.rand(MARKS, 1, device="cuda", generator=lab.rng("effects")) - 0.5
    places = lab.rng("places", "cpu")

    for step in lab.steps(range(1, STEPS + 1)):
        x = torch.cat([chromosome.window(places) for chromosome in genome])

        optimizer.zero_grad()
        loss = F.mse_loss(model(x), (x @ effects).tanh())
        loss.backward()
        optimizer.step()
        if step in (1, STEPS):
            print(f"step {step}: loss {loss.item():.4f}")

    lab.report("total_similarity", similarity_map(encoder, genome).sum().item())


if __name__ == "__main__":
    lab.run(train)
