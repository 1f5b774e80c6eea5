"""What the libraries for many ranks need, beyond collectives, to run in a simulation."""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch.distributed as dist
from torch import Tensor

from ..compiled.wrapping import wrap
from ..faults import refuse
from ..intercept import tensors_in
from ..patches import Patches
from ..session import Session
from ..values import Values
from .optimizer_state import OptimizerState


def simulate(session: Session, values: Values, chosen: list[int]) -> None:
    def load_deepspeeds_op(_load: Callable[..., Any], builder: Any, *_: Any, **__: Any) -> Any:
        """It would compile them with nvcc. Its Adams work in place, and take no device memory of their own."""
        if builder.name == "fused_adam":
            return SimpleNamespace(multi_tensor_adam=update_on_the_device)
        if builder.name == "cpu_adam":
            return AdamOnTheHost()
        refuse(f"DeepSpeed's `{builder.name}` is CUDA code of its own, which cannot be simulated; switch it off")

    def update_on_the_device(_chunk: int, _overflow: Tensor, lists: list[list[Tensor]], *_: Any) -> None:
        _gradients, *written = lists
        values.note(tensors_in(written), True)

    def share_out_the_saving(share_out: Callable[..., Any], plans: list[Any], *args: Any, **kwargs: Any) -> Any:
        """A rank that is not run repeats another's plan. It would be given some of that one's shards to write."""
        if dist.is_initialized() and len(plans) == dist.get_world_size():
            plans = [plan if rank in chosen else replace(plan, items=[]) for rank, plan in enumerate(plans)]
        return share_out(plans, *args, **kwargs)

    def synchronise_batch_norm(forward: Callable[..., Any], *args: Any) -> Any:
        """It picks a few numbers out of its made-up statistics, which is worth no caveat."""
        with Patches() as quietly:
            quietly.replace(values, "caveat", lambda _: None)
            return forward(*args)

    wrap(session, "torch.nn.modules._functions:SyncBatchNorm.forward", synchronise_batch_norm)
    wrap(session, "deepspeed.ops.op_builder.builder:OpBuilder.load", load_deepspeeds_op)
    wrap(session, "torch.distributed.checkpoint.default_planner:_validate_global_plan", accept_missing_shards)
    wrap(session, "torch.distributed.checkpoint.default_planner:dedup_save_plans", share_out_the_saving)
    OptimizerState(session, values.caveat)


class AdamOnTheHost:
    """Each of its functions does nothing. Those that ask whether a shortcut exists get a no."""

    def __getattr__(self, name: str) -> Callable[..., int]:
        return lambda *_: 0


def accept_missing_shards(validate: Callable[..., Any], _plans: Any, metadata: Any) -> Any:
    """A sharded checkpoint lacks the shards of the ranks that are not run. An empty one is always valid."""
    return validate([], type(metadata)({}))
