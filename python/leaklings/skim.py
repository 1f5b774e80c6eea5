"""Lets the parts of a step that repeat run at PyTorch's own speed.

A *part* is a call of a module, a backward pass, the clipping of gradients, or an update. Its second call is studied.
If that looks at no value, and gives only made-up floats, then later calls need no values, and their results are made up
afresh. Unless their ops' lines are wanted, the probe then does not see those ops at all.
"""

import ctypes
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from . import invent, places, torch_internals
from .aliases import alias, is_small
from .faults import guarded
from .intercept import Call, Unwatched, address_of, is_on_device, tensors_in
from .steps import Steps
from .torch_internals import hide_only_itself_from_dynamo, watch_this_thread
from .values import IN_A_LIBRARY, READS_TO_THE_HOST, SIZED_BY_VALUES, Values

NEEDS_VALUES = READS_TO_THE_HOST | SIZED_BY_VALUES | {"_use_cudnn_ctc_loss"}
PLAIN = (bool, int, float, str, type(None))
UNEXPECTED_READ = "A value was read in a part of the step that had read none before, and was given as zero that once."


@dataclass
class Part:
    calls: int = 0
    # It is `None` until the part has been studied.
    needs_values: bool | None = None
    ops: int = 0


@dataclass
class Study:
    """What the ops of one call have done so far."""

    ops: int
    traffic: int
    needs_values: bool = False
    has_met_made_up: bool = False
    # The addresses of the buffers that it has made.
    made: set[int] = field(default_factory=set)


class Skimmer:
    def __init__(self, steps: Steps, values: Values | None, other_traffic: Callable[[], int]) -> None:
        """`other_traffic` rises whenever something happens that takes the probe's help, such as a collective."""
        self.steps = steps
        self.values = values
        self.other_traffic = other_traffic
        self.downloads: Callable[[], int] = ctypes.CDLL(None).nullcuda_downloads if values else lambda: 0
        self.parts: dict[Hashable, Part] = {}
        self.studies: list[Study] = []
        # Whether nobody wants to see the ops.
        self.is_on = False
        self.is_in_a_part_without_values = False
        # Those that the probe has not seen at their ops.
        self.ooms = 0

    def is_at_work_here(self) -> bool:
        return threading.get_ident() == places.working_thread or torch_internals.running_node() is not None

    def skips_values(self) -> bool:
        return self.is_in_a_part_without_values and self.is_at_work_here()

    @guarded
    def part(self, name: Hashable, arguments: tuple[Any, ...]) -> Part | None:
        """`None` unless it is a call to study, or one that needs no values."""
        is_watched = threading.get_ident() == places.working_thread and torch_internals.is_watched()
        if not is_watched or not torch.cuda.is_initialized() or torch_internals.is_transformed():
            return None
        with torch_internals.without_torch_function():
            kinds = tuple(map(kind_of, arguments))
        # A stream's first product takes a workspace, which must be seen.
        key = name, kinds, torch.is_grad_enabled(), places.working_thread, torch_internals.current_stream()
        part = self.parts.get(key) or self.parts.setdefault(key, Part())
        part.calls += 1
        return part if part.calls > 1 and not part.needs_values else None

    @hide_only_itself_from_dynamo
    def run(self, part: Part, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if part.needs_values is None:
            self.studies.append(Study(self.steps.ops, self.downloads() + self.other_traffic()))
            try:
                result = function(*args, **kwargs)
            finally:
                study = self.studies.pop()
            self.conclude(part, study, result, (*args, *kwargs.values()))
            return result

        is_unseen, downloads = self.is_on, self.downloads()
        self.is_in_a_part_without_values = True
        watch_this_thread(not is_unseen)
        try:
            result = function(*args, **kwargs)
        except torch.OutOfMemoryError:
            self.ooms += is_unseen
            raise
        finally:
            has_changed, self.is_in_a_part_without_values = not self.is_in_a_part_without_values, False
            watch_this_thread(True)
        if is_unseen:
            self.steps.ops += part.ops
        self.make_up(
            part, result, (*args, *kwargs.values()), has_read=self.downloads() != downloads and not has_changed
        )
        part.needs_values |= has_changed
        return result

    def keep_values(self) -> None:
        """For all the parts that are being studied."""
        for study in self.studies:
            study.needs_values = True

    def on_new_code(self) -> None:
        """A branch that the study did not see may need values. Its part has them from here on."""
        if self.skips_values():
            self.is_in_a_part_without_values = False
            watch_this_thread(True)

    def note_op(self, call: Call, result: Any) -> None:
        if self.values is None or not self.is_at_work_here():
            return
        made = {address_of(it) for it in tensors_in([result]) if not call.op.written and is_on_device(it)}
        known = {address_of(it) for it in call.written() if is_on_device(it) and not counts_batches(call)}
        known -= self.values.made_up
        needs_values = call.op.overload in self.values.need_a_library or uses_values(call, result)
        has_met_made_up = self.values.has_made_up(call.inputs)
        for study in self.studies:
            study.made |= made
            # A tally that the part keeps must stay true.
            study.needs_values |= needs_values or not known <= study.made
            study.has_met_made_up |= has_met_made_up

    @guarded
    def conclude(self, part: Part, study: Study, result: Any, arguments: tuple[Any, ...]) -> None:
        part.ops = self.steps.ops - study.ops
        part.needs_values = study.traffic != self.downloads() + self.other_traffic()
        if self.values:
            with Unwatched(), torch_internals.without_torch_function():
                is_made_up = all(map(self.can_be_made_up, new_parts_of(result, arguments)))
            part.needs_values |= study.needs_values or not study.has_met_made_up or not is_made_up

    def can_be_made_up(self, value: Any) -> bool:
        if type(value) is not Tensor or not value.is_floating_point() or not is_on_device(value):
            return False
        is_a_distribution = is_small(value) and value.dim() and (alias(value).sum(-1) - 1).abs().lt(0.01).all()
        return bool(self.values and self.values.has_made_up([value]) and not is_a_distribution)

    @guarded
    def make_up(self, part: Part, result: Any, arguments: tuple[Any, ...], has_read: bool) -> None:
        if self.values is None:
            return
        with Unwatched(), torch_internals.without_torch_function():
            results = [it for it in new_parts_of(result, arguments) if type(it) is Tensor and is_on_device(it)]
            self.values.invent(results)
        if has_read:
            part.needs_values = True
            self.values.note_read(None)
            self.values.caveat(UNEXPECTED_READ)


def kind_of(argument: Any) -> object:
    """What may send a call down another path, as a mask does in place of `None`."""
    if isinstance(argument, Tensor):
        return argument.dtype, is_small(argument)
    return argument if type(argument) is bool else type(argument)


def new_parts_of(value: Any, arguments: tuple[Any, ...]) -> list[Any]:
    """The tensors and other objects in a result, but for those that the call was given."""
    if isinstance(value, PLAIN) or any(value is argument for argument in arguments):
        return []
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return [part for item in items for part in new_parts_of(item, arguments)]
    return [value]


def uses_values(call: Call, result: Any) -> bool:
    name = call.op.name
    if name in invent.CHOOSERS:
        # Its indices may be kept, and counted later.
        return any(tensor.dtype == torch.int64 for tensor in tensors_in([result]))
    takes_a_mask = "index" in name and any(tensor.dtype == torch.bool for tensor in call.inputs[1:])
    return name in NEEDS_VALUES or takes_a_mask or bool(IN_A_LIBRARY.match(name))


def counts_batches(call: Call) -> bool:
    """Batch norm's tally. Only a layer with no momentum looks at it, and that look is seen."""
    return call.op.name == "add_" and torch_internals.is_counting_batches()
