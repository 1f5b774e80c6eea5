"""Keeps copies of the weights that a rank trains, of which `by_value` makes the fingerprint."""

from dataclasses import dataclass
from typing import Any

import torch
from leaklings.aliases import alias
from leaklings.faults import guarded
from leaklings.patches import Patches
from leaklings.torch_internals import local_part, plain_values
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils.weak import WeakIdKeyDictionary

from ..witness import EARLY_UPDATE, parameters_of, unseen
from .messages import Weights
from .shared import SharedMemory, Slot

START, GRADIENT, EARLY, LAST = ROWS = range(4)


@dataclass
class Followed:
    slot: Slot
    updates: int = 0


class RankWitness:
    def __init__(self, memory: SharedMemory, patches: Patches) -> None:
        self.memory = memory
        # The copies outlive their parameter, and do not keep it alive.
        self.followed_of = WeakIdKeyDictionary()
        self.followed: list[Followed] = []
        # The id of the optimizer that began its step last. ZeRO's has another inside it, and only that one counts.
        self.innermost: int | None = None
        patches.enter_context(register_optimizer_step_pre_hook(self.before_update))
        patches.enter_context(register_optimizer_step_post_hook(self.after_update))

    @guarded
    def before_update(self, optimizer: Optimizer, *_: Any) -> None:
        self.innermost = id(optimizer)
        with unseen():
            for parameter in parameters_of(optimizer):
                if parameter not in self.followed_of:
                    slot = self.memory.new_slot(len(ROWS) * local_part(parameter).numel(), torch.float32)
                    self.followed.append(self.followed_of.setdefault(parameter, Followed(slot)))
                followed = self.followed_of[parameter]
                if not followed.updates:
                    self.copy(followed, START, parameter)
                    if parameter.grad is not None:
                        self.copy(followed, GRADIENT, parameter.grad)

    @guarded
    def after_update(self, optimizer: Optimizer, *_: Any) -> None:
        if self.innermost != id(optimizer):
            return
        self.innermost = None
        with unseen():
            for parameter in parameters_of(optimizer):
                followed = self.followed_of[parameter]
                followed.updates += 1
                # At every update, since the program may drop a shard before it ends.
                self.copy(followed, LAST, parameter)
                if followed.updates == EARLY_UPDATE:
                    self.copy(followed, EARLY, parameter)

    def copy(self, followed: Followed, row: int, tensor: Tensor) -> None:
        values = alias(plain_values(tensor).to_dense())
        self.memory[followed.slot].view(len(ROWS), *values.shape)[row].copy_(values)

    def weights(self) -> list[Weights]:
        return [Weights(it.updates, it.slot) for it in self.followed if it.updates]
