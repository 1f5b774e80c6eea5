"""A wide output on two devices. It needs two GPUs. Run it as it is, and then with --fixed."""

import sys

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import gather, scatter

FIXED = "--fixed" in sys.argv
DEVICES = [0, 1]
BATCH = 2048


def parallel_apply(model: nn.Module, tracks: torch.Tensor) -> list[torch.Tensor]:
    """What nn.DataParallel does before it gathers: a replica runs on each device's part."""
    outputs = []
    for part in scatter(tracks, DEVICES):
        replica = {name: parameter.clone().to(part.device) for name, parameter in model.named_parameters()}
        outputs.append(torch.func.functional_call(model, replica, part))
    return outputs


def batch_loss(model: nn.Module, tracks: torch.Tensor, cells: torch.Tensor) -> torch.Tensor:
    if FIXED:
        parts = zip(parallel_apply(model, tracks), scatter(cells, DEVICES), strict=True)
        sums = [F.cross_entropy(scores, part, reduction="sum").cuda(0) for scores, part in parts]
        return torch.stack(sums).sum() / BATCH
    return F.cross_entropy(gather(parallel_apply(model, tracks), 0), cells)


def collide() -> tuple[torch.Tensor, torch.Tensor]:
    tracks = torch.empty(BATCH, 4).uniform_(-1, 1)
    around, along, curvature, origin = (tracks.T + 1) * 16
    sector = (0.75 * around + 0.25 * curvature).long().clamp(max=31)
    ring = (0.875 * along + 0.125 * origin).long().clamp(max=31)
    return tracks.cuda(), (ring * 32 + sector).cuda()


def train() -> None:
    model = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 1024)).cuda()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-2)

    print(0, torch.cuda.memory_allocated())
    for step in range(1, 10):
        tracks, cells = collide()
        optimizer.zero_grad()
        batch_loss(model, tracks, cells).backward()
        optimizer.step()
        peaks = [torch.cuda.max_memory_allocated(device) for device in DEVICES]
        print(step, torch.cuda.memory_allocated(), "peaks:", peaks)


train()
