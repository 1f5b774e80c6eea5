"""Learns to stand in for a slow simulation of the tides, on four GPUs. Each rank runs this file."""

import lab
import torch
import torch.distributed as dist
import torch.nn.functional as F
from model import WIDTH, network
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

# The ranks share each batch.
BATCH = 32
STEPS = 4


def simulate(sea: torch.Generator) -> tuple[Tensor, Tensor]:
    """This rank's rows of the sea's level along a coast, and of its level an hour later."""
    levels = torch.empty(BATCH, WIDTH).uniform_(-1, 1, generator=sea)
    now = levels.chunk(dist.get_world_size())[dist.get_rank()].cuda()
    return now, (2 * now).sin()


def train() -> None:
    replica = network().cuda()
    model = DistributedDataParallel(replica, gradient_as_bucket_view=True)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)
    sea = lab.rng("sea", "cpu")

    total = 0.0
    for _ in lab.steps(range(STEPS)):
        optimizer.zero_grad()
        now, later = simulate(sea)
        loss = F.mse_loss(model(now), later)
        loss.backward()
        optimizer.step()
        total += loss.item()

    lab.report("mean_loss", total / STEPS)


if __name__ == "__main__":
    lab.run(train)
