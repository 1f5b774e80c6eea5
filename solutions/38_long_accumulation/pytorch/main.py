"""Learns to forecast the wind at each turbine of a wind farm, on four GPUs. Each rank runs this file."""

import lab
import torch
import torch.distributed as dist
from model import WIDTH, network
from torch import Tensor, nn
from torch.distributed.fsdp import fully_shard

# The hours that each rank takes in a step.
ROWS = 16
MICRO_BATCHES = 4
# How often a turbine measures the wind in an hour.
READINGS = 120
STEPS = 3


def weather(rng: torch.Generator) -> tuple[Tensor, Tensor]:
    """This rank's data for a step, on the host: each turbine's mean wind in the hour before, and its readings."""
    shape = (dist.get_world_size(), ROWS, WIDTH)
    before = torch.empty(shape).uniform_(-1, 1, generator=rng)[dist.get_rank()]
    gusts = torch.empty(*shape, READINGS).uniform_(-0.2, 0.2, generator=rng)[dist.get_rank()]
    return before, gusts + 0.5 * before.unsqueeze(2)


def forecast_loss(forecast: Tensor, readings: Tensor) -> Tensor:
    """A forecast is held against every reading of its hour."""
    errors = readings - forecast.unsqueeze(2)
    return (errors * errors).mean()


def build() -> nn.Module:
    model = network()
    for block in model:
        fully_shard(block)
    fully_shard(model)
    return model


def accumulate(model: nn.Module, before: Tensor, readings: Tensor) -> float:
    """Leaves the gradient of the whole batch on the shards, and returns this rank's loss."""
    total = 0.0
    for inputs, targets in zip(before.chunk(MICRO_BATCHES), readings.chunk(MICRO_BATCHES)):
        inputs, targets = inputs.cuda(), targets.cuda()
        loss = forecast_loss(model(inputs), targets) / MICRO_BATCHES
        loss.backward()
        total += loss.item()
    return total


def train() -> None:
    model = build()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)
    rng = lab.rng("weather", "cpu")

    total = 0.0
    for _ in lab.steps(range(STEPS)):
        optimizer.zero_grad()
        total += accumulate(model, *weather(rng))
        optimizer.step()

    lab.report("mean_loss", total / STEPS)


if __name__ == "__main__":
    lab.run(train)
