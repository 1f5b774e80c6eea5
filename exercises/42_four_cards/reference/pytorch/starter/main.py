"""Trains a GPT on four GPUs."""

import math

import lab
import text
import torch
import torch.distributed as dist
from model import Transformer, loss_on
from torch import Tensor
from torch.distributed.fsdp import fully_shard

ROWS = 8
STEPS = 3


def build() -> Transformer:
    """Each rank has a quarter of every weight."""
    model = Transformer()
    fully_shard(model)
    return model


def learn(model: Transformer, batch: Tensor) -> float:
    """Each rank takes a quarter of the batch. Returns the mean of their losses."""
    passages = batch.chunk(dist.get_world_size())[dist.get_rank()].cuda()
    loss = loss_on(model(passages[:, :-1]), passages[:, 1:])
    loss.backward()
    total = loss.detach()
    dist.all_reduce(total)
    return total.item() / dist.get_world_size()


def train() -> None:
    model = build()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    data = lab.rng("passages", "cpu")

    for _ in lab.steps(range(STEPS)):
        loss = learn(model, text.passages(ROWS, data))
        optimizer.step()
        optimizer.zero_grad()
        lab.report("perplexity", math.exp(loss))


if __name__ == "__main__":
    lab.run(train)
