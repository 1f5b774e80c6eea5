"""Fine-tunes the top of a deep network that is sharded over four GPUs, and saves the network."""

import lab
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributed.fsdp import fully_shard

WIDTH = 512
LAYERS = 32
TUNED_LAYERS = 2
ROWS = 8
STEPS = 4


class Layer(nn.Module):
    def __init__(self, number: int) -> None:
        super().__init__()
        # Stands in for a pretrained weight. Every rank draws from the same stream, so the ranks agree.
        weight = torch.empty(WIDTH, WIDTH).uniform_(-0.01, 0.01, generator=lab.rng(f"layer {number}", "cpu"))
        self.weight = nn.Parameter(weight.cuda(), requires_grad=number >= LAYERS - TUNED_LAYERS)

    def forward(self, x: Tensor) -> Tensor:
        return x + F.linear(x, self.weight).tanh()


def build() -> nn.Module:
    model = nn.Sequential(*(fully_shard(Layer(number)) for number in range(LAYERS)))
    return fully_shard(model)


def save(model: nn.Module) -> None:
    state = {name: weight.to_local() for name, weight in model.state_dict().items()}
    torch.save(state, lab.scratch_file(f"model.{dist.get_rank()}.pt"))


def learn(model: nn.Module, data: torch.Generator) -> float:
    """Each rank learns to clean its own noisy spectra. Returns the mean of the ranks' losses."""
    batch = torch.randn(dist.get_world_size(), 2, ROWS, WIDTH, generator=data)
    clean, noise = batch[dist.get_rank()].cuda()
    loss = F.mse_loss(model(clean + noise), clean)
    loss.backward()
    total = loss.detach()
    dist.all_reduce(total)
    return total.item() / dist.get_world_size()


def train() -> None:
    model = build()
    optimizer = torch.optim.SGD([weight for weight in model.parameters() if weight.requires_grad], lr=1.0)
    data = lab.rng("spectra", "cpu")

    for _ in lab.steps(range(STEPS)):
        lab.report("loss", learn(model, data))
        optimizer.step()
        optimizer.zero_grad()
    save(model)


if __name__ == "__main__":
    lab.run(train)
