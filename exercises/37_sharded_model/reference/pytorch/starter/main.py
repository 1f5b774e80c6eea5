"""Learns to restore recordings that were made too loud, on four GPUs. Each rank runs this file."""

import lab
import torch
import torch.distributed as dist
import torch.nn.functional as F
from model import WIDTH, network
from torch import Tensor, nn
from torch.distributed.fsdp import fully_shard

# The clips that each rank takes in a step.
ROWS = 4
STEPS = 3


def record(studio: torch.Generator) -> tuple[Tensor, Tensor]:
    """This rank's distorted clips, and the originals."""
    clips = torch.empty(dist.get_world_size(), ROWS, WIDTH).uniform_(-2, 2, generator=studio)
    originals = clips[dist.get_rank()].cuda()
    return originals.tanh(), originals


def build() -> nn.Module:
    """The weights are drawn on the host, and `fully_shard` moves them to the GPU."""
    model = network()
    fully_shard(model)
    return model


def train() -> None:
    model = build()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)
    studio = lab.rng("studio", "cpu")

    total = 0.0
    for _ in lab.steps(range(STEPS)):
        optimizer.zero_grad()
        distorted, originals = record(studio)
        loss = F.mse_loss(model(distorted), originals)
        loss.backward()
        optimizer.step()
        total += loss.item()

    lab.report("mean_loss", total / STEPS)


if __name__ == "__main__":
    lab.run(train)
