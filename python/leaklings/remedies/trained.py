"""Counts the weights that a job updates. A remedy that leaves some of them out would save memory, and train wrongly."""

from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.weak import WeakIdKeyDictionary

from ..faults import guarded
from ..patches import Patches
from ..torch_internals import hide_from_dynamo, is_a_flat_shard, is_traced_by_dynamo, without_torch_function


def parameters_of(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


class Trained:
    def __init__(self, patches: Patches) -> None:
        self.seen = WeakIdKeyDictionary()
        # A `DTensor` counts whole. The first FSDP shows only this rank's part, and then the count is not known.
        self.weights = 0
        self.is_known = True

        @hide_from_dynamo
        def before_update(optimizer: torch.optim.Optimizer, *_: Any) -> None:
            if not is_traced_by_dynamo():
                self.note(optimizer)

        patches.enter_context(register_optimizer_step_pre_hook(before_update))

    @guarded
    def note(self, optimizer: torch.optim.Optimizer) -> None:
        with without_torch_function():
            for parameter in parameters_of(optimizer):
                if parameter.grad is not None and parameter not in self.seen:
                    self.seen[parameter] = True
                    self.is_known &= not is_a_flat_shard(parameter)
                    self.weights += parameter.numel()
