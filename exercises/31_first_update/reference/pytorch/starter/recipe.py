"""How the weights are updated."""

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

RATE = 1e-3
WARM_UP = 3
LARGEST_GRADIENT = 1.0


class Recipe:
    def __init__(self, parameters: list[Tensor]) -> None:
        self.parameters = parameters
        self.optimizer = torch.optim.AdamW(parameters, lr=RATE, betas=(0.9, 0.95), weight_decay=0.1)
        self.schedule = LambdaLR(self.optimizer, lambda step: min((step + 1) / WARM_UP, 1))

    def update(self) -> None:
        """Uses the gradients, and drops them."""
        nn.utils.clip_grad_norm_(self.parameters, LARGEST_GRADIENT)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.schedule.step()
