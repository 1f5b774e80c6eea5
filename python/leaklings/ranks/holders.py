"""Names the memory that DDP and FSDP keep for themselves. A path through their insides would tell a reader nothing."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .. import torch_internals
from ..faults import guarded, pass_on
from ..origins import Origins
from ..patches import Patches
from ..places import BUCKETS, current_origin
from ..schema import Variable

OF_DDP = Variable(BUCKETS, "scheme", "gradient")
GATHERED = Variable("a gathered block of FSDP's parameters", "scheme", "parameter")
SHARD = Variable("this rank's shard of FSDP's parameters", "scheme", "parameter")
WHOLE_GRADIENTS = Variable("whole gradients that FSDP has not yet reduced", "scheme", "gradient")


def of_fsdp(objects: list[Any]) -> Iterator[tuple[Tensor | None, Variable]]:
    for value in objects:
        gathered, gradients = torch_internals.unsharded_tensors(value)
        yield from ((tensor, GATHERED) for tensor in gathered)
        yield from ((tensor, WHOLE_GRADIENTS) for tensor in gradients)
        if (shard := torch_internals.own_shard(value)) is not None:
            yield shard, SHARD


def watch_gathering(origins: Origins, patches: Patches) -> None:
    """FSDP frees a block and takes it again by resizing its storage, which is no op."""

    @guarded
    def resize_and_note(storage: torch.UntypedStorage, size: int) -> Any:
        result = pass_on(resize, storage, size)
        if size and storage.device.type == "cuda":
            origins.buffers[storage.data_ptr()] = current_origin("resize")
        return result

    resize = patches.replace(torch.UntypedStorage, "resize_", resize_and_note)
