"""A traced model under DataParallel. Run it as it is, and then with --fixed."""

import gc
import linecache
import sys
import tracemalloc

import torch
import torch.nn.functional as F
from torch import fx, nn
from torch.nn.parallel import comm

FIXED = "--fixed" in sys.argv

# No part of the bug: plain copies take the place of NCCL, so that this also runs where NCCL does not.
comm.broadcast_coalesced = lambda tensors, devices: [[t.to(d, copy=True) for t in tensors] for d in devices]


class Reactor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.reaction_rates = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 8))

    def forward(self, mixture: torch.Tensor) -> torch.Tensor:
        for _ in range(80):
            mixture = mixture + self.reaction_rates(mixture) / 80
        return mixture


def train() -> None:
    traced = fx.symbolic_trace(Reactor())

    class Compiled(Reactor):
        """A plain module, whose replicas all share the one generated function."""

        forward = type(traced).forward

    # Both replicas go to one GPU, so that you need only one.
    model = nn.DataParallel((Compiled() if FIXED else traced).cuda(), device_ids=[0, 0])
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    conversion = torch.empty(8, 8, device="cuda").uniform_(0, 1 / 8)

    tracemalloc.start()
    print(0, torch.cuda.memory_allocated())
    for step in range(1, 19):
        feed = torch.rand(32, 8, device="cuda")
        optimizer.zero_grad()
        F.mse_loss(model(feed), feed / 2 + feed @ conversion).backward()
        optimizer.step()

        gc.collect()  # What remains after this is not garbage.
        sources = sum(name.startswith("<eval_with_key>") for name in linecache.cache)
        print(step, torch.cuda.memory_allocated(), "host:", tracemalloc.get_traced_memory()[0], "sources:", sources)


train()
