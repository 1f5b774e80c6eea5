"""A stack of residual blocks."""

from torch import Tensor, nn

WIDTH = 256
HIDDEN = 512
BLOCKS = 6


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up = nn.Linear(WIDTH, HIDDEN, bias=False)
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.down(self.up(x).tanh())


def network() -> nn.Sequential:
    return nn.Sequential(*(Block() for _ in range(BLOCKS)))
