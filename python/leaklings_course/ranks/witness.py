"""Keeps copies of the weights that a rank trains, of which `by_value` makes the fingerprint."""

from dataclasses import dataclass
from typing import Any

import torch
from leaklings.aliases import alias
from leaklings.faults import guarded, refuse
from leaklings.patches import Patches
from leaklings.torch_internals import local_part, plain_values
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Shard
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils.weak import WeakIdKeyDictionary

from ..witness import EARLY_UPDATE, parameters_of, unseen
from .collectives import Collectives, group_of
from .messages import Weights
from .shared import SharedMemory, Slot

START, GRADIENT, EARLY, LAST = ROWS = range(4)


@dataclass
class Followed:
    slot: Slot
    updates: int = 0


class RankWitness:
    def __init__(self, memory: SharedMemory, collectives: Collectives, patches: Patches) -> None:
        self.collectives = collectives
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
                followed = self.follow(parameter)
                if not followed.updates:
                    self.copy(followed, START, parameter)
                    if parameter.grad is not None:
                        self.copy(followed, GRADIENT, self.gradient_of(parameter, parameter.grad))

    @guarded
    def after_update(self, optimizer: Optimizer, *_: Any) -> None:
        if self.innermost != id(optimizer):
            return
        self.innermost = None
        with unseen():
            for parameter in parameters_of(optimizer):
                followed = self.follow(parameter)
                followed.updates += 1
                # At every update, since the program may drop a shard before it ends.
                self.copy(followed, LAST, parameter)
                if followed.updates == EARLY_UPDATE:
                    self.copy(followed, EARLY, parameter)

    def follow(self, parameter: Tensor) -> Followed:
        """One whose `data` has been given another size counts as a new one."""
        numel = len(ROWS) * local_part(parameter).numel()
        followed: Followed | None = self.followed_of.get(parameter)
        if followed is None or followed.slot.numel != numel:
            followed = self.followed_of[parameter] = Followed(self.memory.new_slot(numel, torch.float32))
            self.followed.append(followed)
        return followed

    def gradient_of(self, parameter: Tensor, gradient: Tensor) -> Tensor:
        """A `DTensor`'s may be a partial sum, or whole where its parameter is a shard. This costs the run nothing."""
        if not isinstance(parameter, DTensor) or not isinstance(gradient, DTensor):
            return gradient
        values, mesh = alias(plain_values(gradient)), parameter.device_mesh
        for axis, (has, wanted) in enumerate(zip(gradient.placements, parameter.placements)):
            if has == wanted:
                continue
            if isinstance(has, Partial):
                parts, values = values, torch.empty_like(values)
                group = group_of(mesh.get_group(axis))
                self.collectives.exchange(group, "all_reduce", [parts], [values], 0, has.reduce_op.upper())
            elif not has.is_replicate():
                refuse(f"the training cannot be checked where a parameter is {wanted!r} and its gradient {has!r}")
            if isinstance(wanted, Shard):
                shards = [*values.chunk(mesh.size(axis), wanted.dim), values.narrow(wanted.dim, 0, 0)]
                values = shards[min(mesh.get_local_rank(axis), len(shards) - 1)]
        return values

    def copy(self, followed: Followed, row: int, tensor: Tensor) -> None:
        values = alias(plain_values(tensor).to_dense())
        self.memory[followed.slot].view(len(ROWS), *values.shape)[row].copy_(values)

    def weights(self) -> list[Weights]:
        return [Weights(it.updates, it.slot) for it in self.followed if it.updates]
