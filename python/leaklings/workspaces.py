"""Finds cuBLAS's workspaces: the blocks that a first matrix product takes, and that are not its result."""

import threading
from typing import Any

from torch import Tensor

from .counters import Meter, blocks_in_use
from .intercept import Call, address_of, is_on_device

USES_CUBLAS = {
    *"mm addmm addmm_ bmm baddbmm baddbmm_ addbmm mv addmv addmv_ dot _addmm_activation _int_mm".split(),
    *"convolution convolution_backward _slow_conv2d_forward _slow_conv2d_backward _trilinear _cdist_forward".split(),
    *"_euclidean_dist _cudnn_rnn _native_multi_head_attention _transformer_encoder_layer_fwd".split(),
}


class Workspaces:
    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.kinds_seen: set[Any] = set()

    def before(self, call: Call) -> dict[tuple[int, int], int] | None:
        """The blocks in use, if this call could be the first of its kind. Each thread has its own workspaces."""
        if call.op.name not in USES_CUBLAS:
            return None
        shapes = tuple((tensor.dtype, tensor.device, tensor.dim(), 1 in tensor.shape) for tensor in call.inputs)
        kind = (threading.get_ident(), call.op.name, shapes)
        if kind in self.kinds_seen:
            return None
        self.kinds_seen.add(kind)
        return blocks_in_use()

    def after(self, before: dict[tuple[int, int], int], results: list[Tensor]) -> None:
        own = {address_of(tensor) for tensor in results if is_on_device(tensor)}
        for block, size in blocks_in_use().items():
            if block not in before and block[1] not in own:
                self.meter.workspaces[block] = size
