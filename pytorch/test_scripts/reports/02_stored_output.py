"""A custom pooling function. Run it as it is, and then with --fixed."""

import gc
import math
import sys
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

FIXED = "--fixed" in sys.argv

# Python's collector frees cycles at times of its own choosing. Remove this line to see it do so.
gc.disable()


class RegionPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, indices: Tensor, anchors: Tensor) -> Tensor:
        ctx.indices, ctx.boxes = indices, anchors[indices]
        output = (ctx.boxes @ features.exp()).log()
        if FIXED:
            ctx.save_for_backward(features, output)
        else:
            ctx.save_for_backward(features)
            ctx.output = output
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        features, output = ctx.saved_tensors if FIXED else (*ctx.saved_tensors, ctx.output)
        return (ctx.boxes.T @ (grad / output.exp())) * features.exp(), None, None


def train() -> None:
    backbone, head = nn.Linear(16, 64).cuda(), nn.Linear(64, 1).cuda()
    optimizer = torch.optim.Adam([*backbone.parameters(), *head.parameters()], lr=1e-2)
    anchors = torch.ones(504, 512).triu().tril(7).cuda()

    print(0, torch.cuda.memory_allocated())
    for step in range(1, 31):
        trace = torch.empty(512, 16, device="cuda").uniform_(-1, 1)
        starts = torch.randint(504, (128,), device="cuda")
        echo = anchors[starts] @ trace.mean(1, keepdim=True)

        optimizer.zero_grad()
        pooled = RegionPool.apply(backbone(trace).tanh(), starts, anchors)
        F.mse_loss(head(pooled - math.log(8)), echo).backward()
        optimizer.step()
        print(step, torch.cuda.memory_allocated())


train()
