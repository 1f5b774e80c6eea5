"""Scores regions of a sonar trace for the echoes in them, as a detector's second stage does."""

import math
from typing import Any

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

POSITIONS = 512
BANDS = 16
CHANNELS = 64
REGIONS = 128
REGION_WIDTH = 8
STEPS = 30


def uniform(rng: torch.Generator, low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape, device=rng.device).uniform_(low, high, generator=rng)


class RegionPool(torch.autograd.Function):
    """A soft maximum over each region, from `[positions, channels]` to `[regions, channels]`."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, indices: Tensor, anchors: Tensor) -> Tensor:
        # `[regions, positions]`: one inside a region, and zero outside.
        ctx.boxes = anchors[indices]
        ctx.indices = indices
        output = (ctx.boxes @ features.exp()).log()
        ctx.save_for_backward(features, output)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        assert len(grad) == len(ctx.indices), "one gradient for each region"
        features, output = ctx.saved_tensors
        spread = ctx.boxes.T @ (grad / output.exp())
        return spread * features.exp(), None, None


def anchor_boxes() -> Tensor:
    """Row `i` is the box that starts at position `i`."""
    offsets = torch.arange(POSITIONS) - torch.arange(POSITIONS - REGION_WIDTH)[:, None]
    return ((offsets >= 0) & (offsets < REGION_WIDTH)).float().cuda()


def sweep(rng: torch.Generator, anchors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A trace, where some regions of it start, and the strength of the echo in each."""
    trace = uniform(rng, -1, 1, POSITIONS, BANDS)
    starts = torch.randint(len(anchors), (REGIONS,), device="cuda", generator=rng)
    return trace, starts, anchors[starts] @ trace.mean(1, keepdim=True)


def train() -> None:
    backbone = nn.Linear(BANDS, CHANNELS).cuda()
    head = nn.Linear(CHANNELS, 1).cuda()
    optimizer = torch.optim.Adam([*backbone.parameters(), *head.parameters()], lr=1e-2)
    data, anchors = lab.rng("data"), anchor_boxes()

    def update(trace: Tensor, starts: Tensor, echo: Tensor) -> float:
        optimizer.zero_grad()
        features = backbone(trace).tanh()
        pooled = RegionPool.apply(features, starts, anchors)
        centred = pooled - math.log(REGION_WIDTH)
        loss = F.mse_loss(head(centred), echo)
        loss.backward()
        optimizer.step()
        return loss.item()

    losses = []
    for _ in lab.steps(range(STEPS)):
        losses.append(update(*sweep(data, anchors)))

    print(f"loss {losses[0]:.4f} at first, {losses[-1]:.4f} at last")
    lab.report("mean_loss", sum(losses) / STEPS)


if __name__ == "__main__":
    lab.run(train)
