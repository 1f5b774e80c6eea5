"""The last minutes of flight, to learn from again."""

from collections import deque
from dataclasses import dataclass

import torch
from torch import Tensor

CAPACITY = 8


@dataclass
class Transition:
    """One minute of the whole fleet."""

    before: Tensor
    burn: Tensor
    reward: Tensor
    after: Tensor


class Replay:
    def __init__(self, rng: torch.Generator) -> None:
        self.minutes: deque[Transition] = deque(maxlen=CAPACITY)
        self.rng = rng

    def push(self, minute: Transition) -> None:
        self.minutes.appendleft(minute)

    def sample(self) -> Transition:
        return self.minutes[int(torch.randint(min(len(self.minutes), CAPACITY), (), generator=self.rng))]
