"""A moving average of the weights. Training has settled when they stay close to it."""

from torch import nn

DECAY = 0.8


class Average:
    def __init__(self, model: nn.Module) -> None:
        self.means = [weight.detach().clone() for weight in model.parameters()]

    def update(self, model: nn.Module) -> None:
        for index, weight in enumerate(model.parameters()):
            self.means[index] = self.means[index] * DECAY + weight.detach() * (1 - DECAY)

    def distance_to(self, model: nn.Module) -> float:
        return sum((mean - weight).abs().mean().item() for mean, weight in zip(self.means, model.parameters()))
