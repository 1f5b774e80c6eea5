"""A real value for every tensor on the simulated device.

Each op runs on the null device, for its allocations, and then on CPU tensors in the same memory.
`python/leaklings/values.py` does that for a job's small tensors. Here nothing is left out, and nothing made up.
"""

import ctypes
import zlib
from typing import Any

import torch
from leaklings.aliases import CPU, alias, clear, span
from leaklings.faults import pass_on, refuse
from leaklings.intercept import Call, address_of, tensors_in
from leaklings.values import (
    LIBRARY_FAILURE,
    READS_TO_THE_HOST,
    SIZED_BY_VALUES,
    TAKES_MASKS,
    WITHOUT_VALUES,
)
from torch import Tensor

from . import fused

HALVES = (torch.float16, torch.bfloat16)
# These round nothing, so they need no wider type.
ONLY_MOVE = {"_to_copy", "clone", "cat", "stack", "index", "index_select", "embedding", "gather"}
SOFTMAXES = {"_softmax", "_log_softmax"}


def run(call: Call) -> Any:
    name = call.op.name
    if name in READS_TO_THE_HOST:
        return on_cpu(call)
    if name in SIZED_BY_VALUES:
        return upload(on_cpu(call), call)
    if name in TAKES_MASKS:
        call = with_masks_as_indices(call)
    if name == "resize_":
        return resize(call)
    if name in WITHOUT_VALUES or name == "lift_fresh" or call.op.changes_only_the_view:
        return call.run()
    if not call.op.is_random:
        result = on_the_device(call)
        fill(result, on_cpu(call), call)
        return result

    # The numbers depend on the generator's seed and on how far it has come, as a GPU's do.
    position = position_of(generator_of(call))
    result = on_the_device(call)
    state = torch.default_generator.get_state()
    torch.default_generator.manual_seed(position)
    try:
        fill(result, on_cpu(call), call)
    finally:
        torch.default_generator.set_state(state)
    return result


def resize(call: Call) -> Any:
    """A tensor that grows is moved, and the null runtime copies nothing. `all_gather_object` pads its bytes so."""
    tensor = call.inputs[0]
    values = ctypes.string_at(tensor.data_ptr(), span(tensor) if address_of(tensor) else 0)
    result = call.run()
    ctypes.memmove(tensor.data_ptr(), values, min(len(values), span(tensor)))
    return result


def on_the_device(call: Call) -> Any:
    try:
        return call.run()
    except RuntimeError as error:
        if not isinstance(error, torch.OutOfMemoryError) and LIBRARY_FAILURE.search(str(error)):
            refuse(f"`{call.op.name}` needs a CUDA library that is not simulated; use other ops for this")
        raise


def generator_of(call: Call) -> torch.Generator:
    for value in [*call.args, *call.kwargs.values()]:
        if isinstance(value, torch.Generator):
            return value
    device = call.kwargs.get("device") or (call.inputs[0].device if call.inputs else CPU)
    if device.type != "cuda":
        return torch.default_generator
    torch.cuda.init()
    index = torch.cuda.current_device() if device.index is None else device.index
    # The program may have named a device that is not there.
    return pass_on(torch.cuda.default_generators.__getitem__, index)


def position_of(generator: torch.Generator) -> int:
    return zlib.crc32(bytes(generator.get_state().tolist()))


def on_cpu(call: Call) -> Any:
    """A GPU computes in f32 and rounds once, so half precision is widened for whatever makes a new tensor."""
    name = call.op.name
    widens = not call.op.written and name not in ONLY_MOVE
    args = [for_the_cpu(value, widens) for value in call.args]
    kwargs = {key: for_the_cpu(value, widens) for key, value in call.kwargs.items() if key != "pin_memory"}
    if name in SOFTMAXES:
        args[2] = False  # half_to_float
    if name in fused.ON_THE_CPU:
        return fused.ON_THE_CPU[name](dict(zip(call.op.argument_names, args)) | kwargs)
    try:
        # Only the CPU finds an index that is out of range, say.
        return pass_on(call.op.overload, *args, **kwargs)
    except NotImplementedError:
        refuse(f"the simulated GPU cannot compute `{name}`; use other ops for this")


def for_the_cpu(value: Any, widens: bool) -> Any:
    if isinstance(value, Tensor):
        return alias(value).float() if widens and value.dtype in HALVES else alias(value)
    if isinstance(value, list | tuple):
        return [for_the_cpu(item, widens) for item in value]
    if isinstance(value, torch.dtype):
        return torch.float32 if widens and value in HALVES else value
    if isinstance(value, torch.Generator):
        return None
    return CPU if isinstance(value, torch.device) else value


def fill(result: Any, computed: Any, call: Call) -> None:
    """What an op changes in place has its values already."""
    if isinstance(result, list | tuple):
        values = list(computed) if isinstance(computed, list | tuple) else [computed]
        for index, part in enumerate(result):
            fill(part, values[index] if index < len(values) else None, call)
    elif isinstance(result, Tensor) and not any(result is given for given in call.inputs):
        # The CPU leaves some of a GPU's results out, such as batch norm's statistics in `eval`.
        if computed is not None and computed.numel() == result.numel():
            alias(result).copy_(computed.reshape(result.shape))
        else:
            clear(result)


def upload(result: Any, call: Call) -> Any:
    if isinstance(result, list | tuple):
        return type(result)(upload(part, call) for part in result)
    source = next(tensor for tensor in call.inputs if tensor.is_cuda)
    dtype = source.dtype if source.dtype in HALVES and result.is_floating_point() else result.dtype
    tensor = pass_on(torch.empty_like, result, dtype=dtype, device=source.device)
    alias(tensor).copy_(result)
    return tensor


def with_masks_as_indices(call: Call) -> Call:
    """The device's kernel starts with the same step, but on the null runtime it would find every mask empty."""
    tensor, indices, *rest = call.args
    values = tensors_in(rest)
    # `x[mask] = 0` becomes a `masked_fill`, with no indices.
    if values and values[0].numel() == 1 and not values[0].is_cuda and not any(rest[1:2]):
        return call
    expanded: list[Tensor | None] = []
    for index in indices:
        if index is not None and index.dtype in (torch.bool, torch.uint8):
            expanded.extend(upload(alias(index).nonzero(), call).unbind(1))
        else:
            expanded.append(index)
    return Call(call.op, call.keys, (tensor, expanded, *rest), call.kwargs)
