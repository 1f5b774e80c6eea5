"""Five-fold cross-validation of a model that grades coffee from its spectrum."""

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

FOLDS = 5
FOLD_ROWS = 32
BANDS = 32
HIDDEN = 256
EPOCHS = 2


class OneCycle:
    """Raises the learning rate over the first part of training, and then lets it fall."""

    def __init__(self, optimizer: torch.optim.Optimizer, total_steps: int) -> None:
        self.total_steps = total_steps
        self.warm_up_share = 0.3
        self.schedule = LambdaLR(optimizer, self.factor)

    def factor(self, step: int) -> float:
        progress = step / self.total_steps
        rising = progress / self.warm_up_share
        falling = (1 - progress) / (1 - self.warm_up_share)
        return 0.1 + 0.9 * min(rising, falling)

    def step(self) -> None:
        self.schedule.step()


def validate_on(held_out: int, spectra: Tensor, grades: Tensor) -> float:
    """Trains a fresh model on all folds but one, and returns its loss on that one."""
    model = nn.Sequential(
        nn.Linear(BANDS, HIDDEN),
        nn.Tanh(),
        nn.Linear(HIDDEN, HIDDEN),
        nn.Tanh(),
        nn.Linear(HIDDEN, 1),
    ).cuda()
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    batches = [fold for fold in range(FOLDS) if fold != held_out] * EPOCHS
    scheduler = OneCycle(optimizer, len(batches))

    losses = []
    for fold in lab.steps(batches):
        optimizer.zero_grad()
        loss = F.mse_loss(model(spectra[fold]), grades[fold])
        loss.backward()
        optimizer.step()
        scheduler.step()
        losses.append(loss.item())
    print(f"fold {held_out}: loss {losses[0]:.3f} to {losses[-1]:.3f}")

    with torch.no_grad():
        return F.mse_loss(model(spectra[held_out]), grades[held_out]).item()


def train() -> None:
    data = lab.rng("data")
    spectra = torch.randn(FOLDS, FOLD_ROWS, BANDS, device="cuda", generator=data)
    grades = spectra @ torch.empty(BANDS, 1, device="cuda").uniform_(-0.3, 0.3, generator=data)

    total = 0.0
    for held_out in range(FOLDS):
        total += validate_on(held_out, spectra, grades)
    lab.report("validation_loss", total / FOLDS)


if __name__ == "__main__":
    lab.run(train)
