"""Trains a recogniser of spoken words, whose output layer is split over four GPUs."""

import math

import lab
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, parallel

WIDTH = 32
VOCABULARY = 8192
ROWS = 256
STEPS = 3


class Recogniser(nn.Module):
    def __init__(self, init: torch.Generator) -> None:
        super().__init__()
        self.trunk = nn.Linear(WIDTH, WIDTH, bias=False)
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)
        for weight in self.parameters():
            nn.init.uniform_(weight, -0.3, 0.3, generator=init)

    def forward(self, sounds: Tensor) -> Tensor:
        return self.head(self.trunk(sounds).tanh())


def build() -> Recogniser:
    """Tensor parallelism: every rank has the same batch and the same trunk, and a part of the head."""
    model = Recogniser(lab.rng("model", "cpu")).cuda()
    mesh = init_device_mesh("cuda", (dist.get_world_size(),))
    parallel.parallelize_module(model.head, mesh, parallel.ColwiseParallel(output_layouts=Replicate()))
    return model


def learn(model: Recogniser, sounds: Tensor, words: Tensor) -> float:
    """Adds the batch's gradients to the model's, and returns its loss."""
    loss = F.cross_entropy(model(sounds), words)
    loss.backward()
    return loss.item()


def batch(data: torch.Generator) -> tuple[Tensor, Tensor]:
    """Stands in for the features of some recordings, and the word that was said in each."""
    words = torch.randint(VOCABULARY, (ROWS,), generator=data)
    return torch.randn(ROWS, WIDTH, generator=data).cuda(), words.cuda()


def train() -> None:
    model = build()
    # One group cannot have both plain tensors and sharded ones.
    optimizer = torch.optim.Adam([{"params": layer.parameters()} for layer in model.children()], lr=1e-2)
    data = lab.rng("recordings", "cpu")

    for _ in lab.steps(range(STEPS)):
        lab.report("perplexity", math.exp(learn(model, *batch(data))))
        optimizer.step()
        optimizer.zero_grad()


if __name__ == "__main__":
    lab.run(train)
