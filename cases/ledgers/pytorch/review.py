"""Uses the trained model."""

import torch
from entries import CONTEXT
from model import Transformer
from torch import Tensor

SUGGESTIONS = 14


@torch.no_grad()
def mean_loss(model: Transformer, pages: Tensor) -> float:
    total = torch.zeros((), device=pages.device)
    for page in pages.split(1):
        total = total + model.loss_on(page)
    return total.item() / len(pages)


@torch.no_grad()
def suggest(model: Transformer, page: Tensor) -> float:
    """Suggests the next entry at each of the last places of a page. Returns its mean log chance."""
    rows = []
    for length in range(CONTEXT - SUGGESTIONS, CONTEXT):
        rows.append(model(page[:, :length])[:, -1:].clone())
    chances = torch.cat(rows, 1).log_softmax(2)
    return chances.amax(2).mean().item()
