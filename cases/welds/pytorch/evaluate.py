"""The loss on welds that the model has not learned from."""

import torch
import torch.nn.functional as F
from data import Batch
from torch import nn


@torch.no_grad()
def score(model: nn.Module, held_out: Batch, rows: int) -> float:
    logits = [model(part) for part in held_out.pictures.split(rows)]
    return F.cross_entropy(torch.cat(logits), held_out.labels).item()
