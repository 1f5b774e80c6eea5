"""Follows one head, which is expected to learn to rest on the first token."""

from torch import Tensor

LAYER = 1
HEAD = 2


class SinkPlot:
    """The mean weight of the first token, at each step."""

    def __init__(self) -> None:
        self.points: list[float] = []

    def add(self, weights: Tensor) -> None:
        """`weights` is `[batch, length, length]`."""
        self.points.append(weights.detach()[..., 0].mean().item())

    def mean(self) -> float:
        return sum(self.points) / len(self.points)
