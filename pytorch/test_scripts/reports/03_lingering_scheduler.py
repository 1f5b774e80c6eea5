"""A scheduler in cross-validation. Run it as it is, and then with --fixed."""

import sys
import weakref

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

FIXED = "--fixed" in sys.argv


class OneCycle:
    def __init__(self, optimizer: torch.optim.Optimizer, total_steps: int) -> None:
        self.total_steps, self.warm_up_share = total_steps, 0.3
        if FIXED:
            this = weakref.proxy(self)
            self.schedule = LambdaLR(optimizer, lambda step: this.factor(step))
        else:
            self.schedule = LambdaLR(optimizer, self.factor)

    def factor(self, step: int) -> float:
        progress = step / self.total_steps
        return 0.1 + 0.9 * min(progress / self.warm_up_share, (1 - progress) / (1 - self.warm_up_share))

    def step(self) -> None:
        self.schedule.step()


def validate_on(held_out: int, spectra: Tensor, grades: Tensor) -> float:
    model = nn.Sequential(nn.Linear(32, 256), nn.Tanh(), nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 1)).cuda()
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    scheduler = OneCycle(optimizer, 8)

    if held_out == 0:
        print("at first", torch.cuda.memory_allocated())
    for index in [index for index in range(5) if index != held_out] * 2:
        optimizer.zero_grad()
        F.mse_loss(model(spectra[index]), grades[index]).backward()
        optimizer.step()
        scheduler.step()
        print("fold", held_out, torch.cuda.memory_allocated())

    with torch.no_grad():
        return F.mse_loss(model(spectra[held_out]), grades[held_out]).item()


def train() -> None:
    spectra = torch.randn(5, 32, 32, device="cuda")
    grades = spectra @ torch.empty(32, 1, device="cuda").uniform_(-0.3, 0.3)
    print("validation loss:", sum(validate_on(held_out, spectra, grades) for held_out in range(5)) / 5)


train()
