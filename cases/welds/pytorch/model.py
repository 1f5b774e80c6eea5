"""The scanner's own filters, which stay as they came, under a head that learns."""

from data import KINDS, SIDE
from torch import Tensor, nn

FILTERS = 16
HIDDEN = 16


class Inspector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.filters = nn.Sequential(
            nn.Conv2d(1, FILTERS, 3, padding=1),
            nn.Tanh(),
            nn.Conv2d(FILTERS, FILTERS, 1),
            nn.ReLU(),
            nn.Conv2d(FILTERS, FILTERS, 1),
            nn.Tanh(),
            nn.MaxPool2d(4),
            nn.Flatten(),
        )
        self.filters.requires_grad_(False)
        self.head = nn.Sequential(
            nn.Linear(FILTERS * (SIDE // 4) ** 2, HIDDEN),
            nn.Tanh(),
            nn.Linear(HIDDEN, KINDS),
        )

    def forward(self, pictures: Tensor) -> Tensor:
        return self.head(self.filters(pictures))
