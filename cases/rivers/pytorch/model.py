"""A recurrent cell that reads a gauge, and a layer that forecasts its next level."""

from gauges import GAUGES, River
from torch import Tensor, nn

HIDDEN = 64


class Forecaster(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.RNNCell(1, HIDDEN)
        self.head = nn.Linear(HIDDEN, 1)

    def first_state(self, river: River) -> Tensor:
        return river.at(0).new_zeros(GAUGES, HIDDEN)

    def read(self, levels: Tensor, state: Tensor) -> Tensor:
        return self.cell(levels, state)

    def forward(self, state: Tensor) -> Tensor:
        """From a state to the levels of the next hour."""
        return self.head(state)
