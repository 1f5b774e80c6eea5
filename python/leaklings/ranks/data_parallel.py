"""`DataParallel`, which calls NCCL within one process. PyTorch's own code runs, and this adds the values."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from ..aliases import alias, clear, is_small
from ..compiled.wrapping import wrap
from ..faults import refuse
from ..intercept import Unwatched, is_on_device, tensors_in
from ..processes import Process
from ..session import Session
from ..values import Values

# What `torch.cuda.nccl` has, and `DataParallel` does not use.
OTHER_COLLECTIVES = ["all_reduce", "broadcast", "all_gather", "reduce_scatter"]
SUM = 0


def simulate(session: Session, values: Values, process: Process) -> None:
    def broadcast(original: Callable[..., Any], tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
        copies = original(tensor, *args, **kwargs)
        copy_values([(tensor, copy) for copy in copies])
        return copies

    def broadcast_coalesced(original: Callable[..., Any], tensors: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
        of_the_gpus = original(tensors, *args, **kwargs)
        copy_values([pair for copies in of_the_gpus for pair in zip(tensors, copies)])
        return of_the_gpus

    def copy_values(pairs: list[tuple[Tensor, Tensor]]) -> None:
        pairs = [(tensor, copy) for tensor, copy in pairs if is_on_device(copy) and copy.device != tensor.device]
        if pairs:
            count_nccls_buffers()
        made_up = [copy for tensor, copy in pairs if not is_small(tensor) or values.has_made_up([tensor])]
        with Unwatched(), torch.no_grad():
            for tensor, copy in pairs:
                if is_small(tensor):
                    alias(copy).copy_(alias(tensor))
        # Copies share buffers, and one that is made up decides for its whole buffer.
        values.note([copy for _, copy in pairs], False)
        values.note(made_up, True)

    def reduce(
        original: Callable[..., None], inputs: Sequence[Tensor], output: Any = None, root: int = 0, op: int = SUM
    ) -> None:
        original(inputs, output, root, op)
        count_nccls_buffers()
        result = output if isinstance(output, Tensor) else inputs[root]
        is_computed = is_small(result) and op == SUM
        with Unwatched(), torch.no_grad():
            if is_computed:
                alias(result).copy_(torch.stack([alias(tensor) for tensor in inputs]).sum(0))
            elif is_small(result):
                clear(result)
        values.note([result], not is_computed or values.has_made_up(tensors_in(inputs)))

    def count_nccls_buffers() -> None:
        # `crates/profiler/src/script/records.rs` looks for it.
        process.note("nccl", "")

    session.patches.set_variables({"NULLCUDA_LOCAL_NCCL": "1"})
    wrap(session, "torch.nn.parallel.comm:broadcast", broadcast)
    wrap(session, "torch.nn.parallel.comm:broadcast_coalesced", broadcast_coalesced)
    wrap(session, "torch.cuda.nccl:reduce", reduce)
    for name in OTHER_COLLECTIVES:
        wrap(session, f"torch.cuda.nccl:{name}", refuse_a_collective)


def refuse_a_collective(*_: Any, **__: Any) -> NoReturn:
    refuse("NCCL within one process is simulated only as `DataParallel` uses it; use `torch.distributed`")
