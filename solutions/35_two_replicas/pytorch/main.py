"""Learns to take the noise out of a telescope's spectra, on two GPUs. Each rank runs this file."""

import lab
import torch
import torch.distributed as dist
import torch.nn.functional as F
from model import WIDTH, network
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

# The spectra that each rank takes in a step.
ROWS = 8
STEPS = 4


def observe(sky: torch.Generator) -> tuple[Tensor, Tensor]:
    """This rank's noisy spectra, and the clean ones."""
    shape = (dist.get_world_size(), ROWS, WIDTH)
    clean = torch.empty(shape).uniform_(-1, 1, generator=sky)[dist.get_rank()]
    noise = torch.empty(shape).uniform_(-0.5, 0.5, generator=sky)[dist.get_rank()]
    return (clean + noise).cuda(), clean.cuda()


def train() -> None:
    replica = network().cuda()
    model = DistributedDataParallel(replica, gradient_as_bucket_view=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    sky = lab.rng("sky", "cpu")

    total = 0.0
    for _ in lab.steps(range(STEPS)):
        optimizer.zero_grad()
        noisy, clean = observe(sky)
        loss = F.mse_loss(model(noisy), clean)
        loss.backward()
        optimizer.step()
        total += loss.item()

    lab.report("mean_loss", total / STEPS)


if __name__ == "__main__":
    lab.run(train)
