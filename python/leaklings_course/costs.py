"""What a run spends besides device memory, line by line. `crates/kindling/src/cost.rs` counts the same."""

import math
import sys
import weakref
from collections import defaultdict
from typing import Any

import torch
from leaklings import places
from leaklings.faults import guarded, pass_on
from leaklings.intercept import Call, tensors_in
from leaklings.patches import Patches
from leaklings.places import Place
from leaklings.values import READS_TO_THE_HOST
from torch import Tensor
from torch.autograd.graph import save_on_cpu

from .schema import Cost, LineCost, Spending

# Their last two tensors are the factors.
MATRIX_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "addbmm", "_addmm_activation", "mv", "addmv", "dot", "vdot"}
# The two functions in which `save_on_cpu` makes its copies.
OFFLOADING_HOOKS = {"pack_to_cpu", "unpack_from_cpu"}


def multiplications(call: Call, result: Any) -> int:
    """Those of matrix products, convolutions and attention, which are nearly all."""
    name = call.op.name
    if name.rstrip("_") in MATRIX_PRODUCTS:
        left, right = tensors_in(call.args)[-2:]
        return int(left.numel() * (right.shape[-1] if right.dim() > 1 else 1))
    if name == "convolution":
        return int(result.numel() * math.prod(call.args[1].shape[1:]))
    if name == "convolution_backward":
        gradient, _, weight = call.args[:3]
        wanted = sum(part is not None for part in result[:2])
        return int(wanted * gradient.numel() * math.prod(weight.shape[1:]))
    if name.startswith("_scaled_dot_product"):
        given = dict(zip(call.op.argument_names, call.args))
        # Forward has two products of this size, and backward four.
        return int(given["query"].numel() * given["key"].shape[-2] * (4 if name.endswith("backward") else 2))
    return 0


def traffic(call: Call, result: Any) -> int:
    name = call.op.name
    if name == "_to_copy":
        return int(result.nbytes) if result.device != call.inputs[0].device else 0
    if name in ("copy_", "_foreach_copy_"):
        pairs = zip(tensors_in(call.args[:1]), tensors_in(call.args[1:2]))
        return sum(to.nbytes for to, source in pairs if to.device != source.device)
    # `torch.tensor(...)` has uploaded its values by the time that it calls this.
    if name == "lift_fresh":
        return int(result.nbytes)
    return call.inputs[0].element_size() if name in READS_TO_THE_HOST else 0


class Costs:
    def __init__(self, patches: Patches) -> None:
        self.by_lines: defaultdict[tuple[Place, ...], Cost] = defaultdict(Cost)
        self.multiplied_on_the_host = 0
        # The bytes of each buffer on the host that an op has made, until it is freed.
        self.host_buffers: dict[weakref.ref[torch.UntypedStorage], int] = {}
        self.host_level = self.host_peak = 0
        self.offloading_at: tuple[Place, ...] = ()

        @guarded
        def initialise_and_note(hooks: save_on_cpu, *args: Any, **kwargs: Any) -> None:
            pass_on(initialise, hooks, *args, **kwargs)
            self.offloading_at = places.current_origin("").places

        initialise = patches.replace(save_on_cpu, "__init__", initialise_and_note)

    def note(self, call: Call, result: Any, uses_the_device: bool) -> None:
        multiplied = multiplications(call, result)
        copied = traffic(call, result) if uses_the_device else 0
        risen = self.follow_host_buffers(tensors_in([result]))
        if not uses_the_device:
            self.multiplied_on_the_host += multiplied
        if multiplied or copied or risen:
            cost = self.by_lines[self.lines_to_charge()]
            cost.multiplications += multiplied
            cost.products += multiplied > 0
            cost.traffic += copied
            cost.host_peak += risen

    def note_traffic(self, copied: int) -> None:
        """For what goes between ranks, which no op shows."""
        if copied:
            self.by_lines[self.lines_to_charge()].traffic += copied

    def lines_to_charge(self) -> tuple[Place, ...]:
        """The copies of `save_on_cpu` happen all over a model, but one line has asked for them."""
        # Not from this frame, which would then hold itself.
        frames = places.stack(sys._getframe(1)) if self.offloading_at else []
        if any(frame.f_code.co_name in OFFLOADING_HOOKS for frame in frames):
            return self.offloading_at
        return places.current_origin("").places

    def follow_host_buffers(self, results: list[Tensor]) -> int:
        """Returns the bytes by which these raise the host's peak."""
        for tensor in results:
            if tensor.is_cpu and tensor.layout is torch.strided:
                storage = tensor.untyped_storage()
                buffer = weakref.ref(storage, self.forget)
                self.host_level += storage.nbytes() - self.host_buffers.get(buffer, 0)
                self.host_buffers[buffer] = storage.nbytes()
        risen = max(0, self.host_level - self.host_peak)
        self.host_peak += risen
        return risen

    def forget(self, buffer: "weakref.ref[torch.UntypedStorage]") -> None:
        self.host_level -= self.host_buffers.pop(buffer, 0)

    def share_on_the_host(self) -> float:
        return self.multiplied_on_the_host / max(1, sum(cost.multiplications for cost in self.by_lines.values()))

    def spending(self) -> Spending:
        return Spending([LineCost(places.recorded(lines), cost) for lines, cost in self.by_lines.items()])
