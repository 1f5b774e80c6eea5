"""Lets the first FSDP gather its optimizer's state without the ranks that are not run.

With `use_orig_params`, a rank has state only for the parameters that lie in its shard. The ranks tell one
another what they have, and there one that is not run cannot just repeat another's words. So this speaks for
them: each trainable parameter has state like that of the others. PyTorch's own code does the gathering.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from .. import torch_internals
from ..compiled.wrapping import wrap
from ..session import Session

UNSEEN = "Only ranks that were not run hold trainable parameters, so optimizer state is left out. `--rank` runs one."


class OptimizerState:
    def __init__(self, session: Session, caveat: Callable[[str], None]) -> None:
        self.caveat = caveat
        # One parameter's state, with none of its elements. It is empty before the first update.
        self.example: dict[str, Any] = {}
        wrap(session, torch_internals.LIST_FSDP_STATE, self.list_parameters)
        wrap(session, torch_internals.DESCRIBE_FSDP_STATE, self.describe)

    def list_parameters(
        self,
        original: Callable[..., Any],
        state_dict: dict[str, Any],
        group: Any,
        parameters: dict[Any, torch.nn.Parameter],
        names: dict[torch.nn.Parameter, list[str]],
        sharded: dict[str, Any],
        merge_keys: bool = False,
    ) -> Any:
        """`merge_keys` is FSDP's word here for `use_orig_params`."""
        keys, own_keys = original(state_dict, group, parameters, names, sharded, merge_keys)
        if not merge_keys:
            return keys, own_keys
        trainable = {key: it for key, it in parameters.items() if it.requires_grad and names[it][0] in sharded}
        own = [emptied(state_dict["state"].get(key, {})) for key, it in trainable.items() if it.numel()]
        # A rank may hold frozen parameters alone, and all must agree on what is gathered.
        given: list[Any] = [None] * dist.get_world_size(group)
        dist.all_gather_object(given, max(own, key=len, default=None), group)
        self.example = next(filter(None, given), {})
        if self.example:
            keys = sorted({*keys, *(torch_internals.key_of_fsdp_state(names[it]) for it in trainable.values())})
        elif trainable and all(state is None for state in given):
            self.caveat(UNSEEN)
        return keys, own_keys

    def describe(self, original: Callable[..., Any], fsdp: Any, states: dict[str, Any]) -> Any:
        """For each rank, a `StateInfo` of each parameter. FSDP reads the kinds of state from them, and no size."""
        of_the_ranks = original(fsdp, states)
        for name in states:
            if not any(any(vars(infos[name]).values()) for infos in of_the_ranks):
                of_the_ranks[-1][name] = torch_internals.info_of_fsdp_state(self.example)
        return of_the_ranks


def emptied(state: dict[str, Any]) -> dict[str, Any]:
    """It keeps scalars, such as Adam's `step`."""

    def on_the_host(tensor: torch.Tensor) -> torch.Tensor:
        return torch.empty(0, dtype=tensor.dtype, device="cpu") if tensor.dim() else tensor.cpu()

    return {name: on_the_host(value) if torch.is_tensor(value) else value for name, value in state.items()}
