"""Lasting tensors made between passing ones. Run it as it is, and then with --fixed."""

import os
import sys

import torch
import torch.nn.functional as F
from torch import nn

os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":16:8")
FIXED = "--fixed" in sys.argv
CAPACITY = 120 * 2**20
CHROMOSOMES, BINS = 5, 262_144


def read_marks() -> torch.Tensor:
    return torch.empty(BINS, 12, device="cuda").uniform_(0, 60)


def read_background() -> torch.Tensor:
    return torch.empty(BINS, 22, device="cuda").uniform_(0, 50).mean()


def train() -> None:
    torch.cuda.set_per_process_memory_fraction(CAPACITY / torch.cuda.mem_get_info()[1])
    if FIXED:
        all_marks = [read_marks() for _ in range(CHROMOSOMES)]
        genome = [(read_background(), marks) for marks in all_marks]
    else:
        genome = [(read_background(), read_marks()) for _ in range(CHROMOSOMES)]
    model = nn.Sequential(nn.Linear(12, 16), nn.Sigmoid(), nn.Linear(16, 1)).cuda()
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-2)
    effects = torch.empty(12, 1, device="cuda").uniform_(-0.5, 0.5)

    print(0, torch.cuda.memory_allocated(), torch.cuda.memory_reserved())
    for step in range(1, 17):
        start = int(torch.randint(BINS - 256, ()))
        x = torch.cat([marks[start : start + 256] / background - 1 for background, marks in genome])
        optimizer.zero_grad()
        F.mse_loss(model(x), (x @ effects).tanh()).backward()
        optimizer.step()
        print(step, torch.cuda.memory_allocated(), torch.cuda.memory_reserved())

    with torch.no_grad():
        regions = torch.cat([marks.view(512, -1, 12).mean(1) / background - 1 for background, marks in genome])
        features = model[:2](regions)
        print("total similarity:", (features @ features.T).sum().item())


train()
