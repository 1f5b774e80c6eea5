"""How a pretrained model is fine-tuned."""

import torch
from model import Transformer

RATE = 3e-3
# These have general features. They learn too, but with no dropout, which would unsettle them.
STEADY_LAYERS = 9


def prepare(model: Transformer) -> torch.optim.Optimizer:
    model.enable_checkpointing()
    model.train()
    model.blocks[:STEADY_LAYERS].eval()
    return torch.optim.AdamW(model.parameters(), lr=RATE)
