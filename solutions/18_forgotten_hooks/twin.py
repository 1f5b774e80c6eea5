"""A recording hook for every epoch. Run it as it is, and then with --fixed."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv


class NicheMap:
    def __init__(self, layer: nn.Module) -> None:
        self.total = torch.zeros(4096, 64, device="cuda")
        self.hook = layer.register_forward_hook(self.add)

    def add(self, layer: nn.Module, inputs: tuple[torch.Tensor], output: torch.Tensor) -> None:
        self.total = self.total + output.detach()

    def finish(self) -> float:
        if FIXED:
            self.hook.remove()
        return self.total.abs().mean().item() / 3


def train() -> None:
    niches = nn.Sequential(nn.Linear(6, 64), nn.Tanh())
    model = nn.Sequential(niches, nn.Linear(64, 4)).cuda()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    preferences = torch.empty(6, 4, device="cuda").uniform_(-1, 1)
    habitats = torch.empty(3, 4096, 6, device="cuda").uniform_(-1, 1)
    counts = (habitats @ preferences).tanh()

    print(0, torch.cuda.memory_allocated())
    for epoch in range(6):
        niche_map = NicheMap(niches)
        for season in range(3):
            optimizer.zero_grad()
            F.mse_loss(model(habitats[season]), counts[season]).backward()
            optimizer.step()
            print(3 * epoch + season + 1, torch.cuda.memory_allocated())
        print("strength:", niche_map.finish(), "hooks:", len(niches._forward_hooks))


train()
