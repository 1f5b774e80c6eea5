"""Real values for small tensors on the null runtime, so that masks, indices and stop tests work.

Each op runs on the null device, for its allocations. If its tensors are small, it runs again on CPU
tensors that share their memory, for its values. Any other result is *made up*: it reads as zeros.
"""

import ctypes
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from . import cudnn
from .cpu_stand_in import stand_in
from .faults import pass_on
from .intercept import Call, address_of, is_on_device, plain, tensors_in
from .places import Place, current_place
from .torch_internals import copy_lazy_flags, cpu_storage_at
from .twins import TWINS

LARGEST_OF_FLOATS = 1 << 20
# Masks and indices matter more, and are cheaper to compute.
LARGEST_OF_OTHERS = 16 << 20

CPU = torch.device("cpu")

WITHOUT_VALUES = {
    *"empty empty_like empty_strided empty_permuted new_empty new_empty_strided".split(),
    *"set_ resize_ resize_as_ record_stream is_pinned is_set_to is_same_size _unsafe_view _assert_async".split(),
}
READS_TO_THE_HOST = {"_local_scalar_dense", "equal", "allclose"}
SIZED_BY_VALUES = {
    *"nonzero masked_select bincount repeat_interleave".split(),
    *"_unique _unique2 unique_dim unique_consecutive unique_dim_consecutive".split(),
}
TAKES_MASKS = {"index", "_unsafe_index", "index_put", "index_put_", "_index_put_impl_"}
# The CPU is very slow at these in half precision.
PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "convolution", "convolution_backward"}
# Its place among the op's results.
RNN_RESERVE_SPACE = 3
# cuFFT, cuSOLVER and MAGMA may crash without a GPU, and not only fail.
IN_A_LIBRARY = re.compile(
    r"_?(fft_|to_sparse|cholesky|lu_|geqrf|ormqr|triangular_solve|linalg_(?!vector_norm|cross|check))"
)
LIBRARY_FAILURE = re.compile(r"cusolver|cufft|cusparse|cublas|magma|nvrtc|CUDA driver|Can't get cu|libcuda", re.I)

MADE_UP_DECISION = "A decision rests on a value that the simulation made up, so a real run may take another path."
MADE_UP_END = "The loop may be waiting for a value that the simulation made up, so a real run may end sooner."
MADE_UP_SIZE = "A tensor's size depends on values that were made up, so a real run may need more or less."


class Values:
    def __init__(self, caveat: Callable[[str], None], conditions: set[Place]) -> None:
        self.caveat = caveat
        self.conditions = conditions
        self.has_read_made_up = False
        # The addresses of the buffers whose values are made up.
        self.made_up: set[int] = set()
        self.need_a_library: set[Any] = set()

    def run(self, call: Call) -> Any:
        name = call.op.name
        if call.is_opaque:
            return self.make_up(call)
        if name in READS_TO_THE_HOST:
            if self.has_made_up(call.inputs):
                self.has_read_made_up = True
                # Nearly every script reads its loss, only to print it.
                if name != "_local_scalar_dense" or not call.inputs[0].is_floating_point() or self.is_in_a_condition():
                    self.caveat(MADE_UP_DECISION)
            return on_cpu(call)
        if name in SIZED_BY_VALUES:
            if self.has_made_up(call.inputs):
                self.has_read_made_up = True
                self.caveat(MADE_UP_SIZE)
            return self.upload(on_cpu(call), call.inputs)
        if name == "resize_" and call.inputs[0].is_cuda:
            return self.resize(call)
        if cudnn.is_timing(name):
            self.caveat(cudnn.TIMED_ENGINES)
        if name == "_cudnn_rnn_flatten_weight":
            return self.flatten_weights(call)
        if name == "_use_cudnn_ctc_loss":
            # It would download the lengths that it decides by, and get zeros.
            lengths = [alias(it) if isinstance(it, Tensor) else it for it in call.args[2:]]
            return Call(call.op, call.keys, (*call.args[:2], *lengths), call.kwargs).run()
        if name in TAKES_MASKS:
            call = self.with_masks_as_indices(call)
        if call.op.overload in self.need_a_library or IN_A_LIBRARY.match(name):
            return self.without_the_device(call)

        try:
            result = call.run()
        except RuntimeError as error:
            if isinstance(error, torch.OutOfMemoryError) or not LIBRARY_FAILURE.search(str(error)):
                raise
        else:
            self.fill(call, plain(tensors_in([result])))
            return result
        self.need_a_library.add(call.op.overload)
        return self.without_the_device(call)

    def make_up(self, call: Call) -> Any:
        """For a tensor subclass's op, such as a `DTensor`'s."""
        if call.op.name in READS_TO_THE_HOST:
            self.has_read_made_up = True
            if self.is_in_a_condition():
                self.caveat(MADE_UP_DECISION)
        earlier = {address_of(tensor) for tensor in call.inputs if is_on_device(tensor)}
        result = call.run()
        new = [it for it in plain(tensors_in([result])) if is_on_device(it) and address_of(it) not in earlier]
        for tensor in filter(is_small, new):
            clear(tensor)
        self.note(new + call.written(), True)
        return result

    def is_in_a_condition(self) -> bool:
        return current_place() in self.conditions

    def has_made_up(self, tensors: list[Tensor]) -> bool:
        return any(is_on_device(tensor) and address_of(tensor) in self.made_up for tensor in tensors)

    def note(self, tensors: list[Tensor], are_made_up: bool) -> None:
        for tensor in filter(is_on_device, tensors):
            (self.made_up.add if are_made_up else self.made_up.discard)(address_of(tensor))

    def fill(self, call: Call, results: list[Tensor]) -> None:
        """Gives the op's results, and the arguments that it changes, their values."""
        if call.op.name == "_cudnn_rnn":
            # Only cuDNN reads the reserve space, and to clear it would take as much of the host's memory.
            self.note([results.pop(RNN_RESERVE_SPACE)], False)
        if call.op.name == "_pack_padded_sequence":
            # The host has worked out the batch sizes by itself, from lengths that are on the host.
            results.pop()
        new = [result for result in results if not any(result is given for given in call.inputs)]
        if call.op.name == "lift_fresh":
            # The runtime has made this copy by itself, if it is small.
            self.note(results, results[0].nbytes > LARGEST_OF_FLOATS)
            return
        if call.op.name in WITHOUT_VALUES or call.op.changes_only_the_view:
            if "empty" in call.op.name:
                self.note(new, False)
            return

        is_computed = all(map(is_small, call.inputs + new)) and self.compute(call, results)
        if not is_computed:
            for tensor in new:
                if not tensor.is_cuda or is_small(tensor):
                    clear(tensor)
        are_made_up = not is_computed or self.has_made_up(call.inputs)
        self.note(new, are_made_up)
        if are_made_up:
            self.note(call.written(), True)
            is_a_download = call.op.name in ("_to_copy", "copy_") and not results[0].is_cuda
            self.has_read_made_up |= is_a_download
            if is_a_download and not results[0].is_floating_point():
                self.caveat(MADE_UP_DECISION)

    def compute(self, call: Call, results: list[Tensor]) -> bool:
        try:
            computed = tensors_in([on_cpu(call)])
        except IndexError as error:
            if not self.has_made_up(call.inputs):
                self.caveat(f"On a GPU, `{call.op.name}` would fail: {error}.")
            return False
        except (RuntimeError, ValueError, TypeError):
            # There is no CPU kernel of that name, or made-up values do not suit it.
            return False
        for index, result in enumerate(results):
            if any(result is given for given in call.inputs):
                continue
            # The CPU leaves some of a GPU's results out, such as batch norm's statistics in `eval`.
            if index < len(computed) and computed[index].shape == result.shape:
                alias(result).copy_(computed[index])
            else:
                clear(result)
        return True

    def resize(self, call: Call) -> Tensor:
        """A tensor that grows moves to a new buffer, with a copy that the null runtime does not make."""
        tensor = call.inputs[0]
        is_kept = is_small(tensor) and tensor.is_contiguous()
        values = ctypes.string_at(tensor.data_ptr(), tensor.nbytes) if is_kept and tensor.data_ptr() else b""
        are_made_up = self.has_made_up([tensor]) or not is_kept
        call.run()
        ctypes.memmove(tensor.data_ptr(), values, min(len(values), tensor.nbytes))
        self.note([tensor], are_made_up)
        return tensor

    def flatten_weights(self, call: Call) -> Tensor:
        """The op moves an RNN's weights into one new buffer, with copies that the null runtime does not make."""
        weights = call.inputs
        are_made_up = self.has_made_up(weights)
        saved = [(weight, alias(weight).clone()) for weight in weights if is_small(weight)]
        buffer: Tensor = call.run()
        for weight, values in saved:
            alias(weight).copy_(values)
        self.note([buffer], are_made_up or not is_small(buffer))
        return buffer

    def with_masks_as_indices(self, call: Call) -> Call:
        """The device's kernel starts with the same step, but on the null runtime it would find every mask empty."""
        tensor, indices, *rest = call.args
        masks = [index for index in indices if index is not None and index.dtype in (torch.bool, torch.uint8)]
        # `x[mask] = 0` becomes a `masked_fill`, with no indices.
        is_a_fill = rest and rest[0].numel() == 1 and not rest[0].is_cuda and not any(rest[1:2])
        if not masks or is_a_fill:
            return call
        if self.has_made_up(masks):
            self.has_read_made_up = True
            self.caveat(MADE_UP_SIZE)
        expanded: list[Tensor | None] = []
        for index in indices:
            if any(index is mask for mask in masks):
                found = alias(index).nonzero()
                expanded.extend((self.upload(found, [index]) if index.is_cuda else found).unbind(1))
            else:
                expanded.append(index)
        return Call(call.op, call.keys, (tensor, expanded, *rest), call.kwargs)

    def without_the_device(self, call: Call) -> Any:
        """For an op whose kernel is in a library such as cuFFT, or is compiled as it runs."""
        if torch.Tag.pointwise not in call.op.overload.tags:
            self.caveat(f"`{call.op.name}` needs a CUDA library that is not simulated, so its scratch is left out.")
        written = call.written()
        if not written:
            return self.upload(stand_in(call, on_cpu), call.inputs)
        self.fill(call, [])
        return written[0] if len(written) == 1 else tuple(written)

    def upload(self, result: Any, inputs: list[Tensor]) -> Any:
        if isinstance(result, tuple | list):
            return type(result)(self.upload(part, inputs) for part in result)
        device = next(tensor.device for tensor in inputs if tensor.is_cuda)
        tensor = pass_on(torch.empty_like, result, device=device)
        if is_small(tensor):
            alias(tensor).copy_(result)
        self.note([tensor], self.has_made_up(inputs) or not is_small(tensor))
        return tensor


def is_small(tensor: Tensor) -> bool:
    if tensor.layout is not torch.strided or tensor.is_nested:
        return False
    return bool(tensor.nbytes <= (LARGEST_OF_FLOATS if tensor.is_floating_point() else LARGEST_OF_OTHERS))


def span(tensor: Tensor) -> int:
    """The bytes from its first element to its last."""
    if tensor.is_contiguous() or not tensor.numel():
        return int(tensor.nbytes)
    steps = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    return int((steps + 1) * tensor.element_size())


def clear(tensor: Tensor) -> None:
    """For a new tensor, whose block may have an older one's values in it."""
    if tensor.layout is torch.strided and not tensor.is_nested and tensor.data_ptr():
        ctypes.memset(tensor.data_ptr(), 0, span(tensor))


def alias(tensor: Tensor) -> Tensor:
    """A CPU tensor in the same memory."""
    if not tensor.is_cuda:
        return tensor
    if not tensor.data_ptr():
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device=CPU)
    storage = cpu_storage_at(tensor.data_ptr(), span(tensor))
    twin = torch.empty(0, dtype=tensor.dtype, device=CPU).set_(storage, 0, tensor.shape, tensor.stride())
    copy_lazy_flags(tensor, twin)
    return twin


def on_cpu(call: Call) -> Any:
    twin = TWINS.get(call.op.name)
    widens = twin is not None or (call.op.name in PRODUCTS and not call.op.written)

    def convert(value: Any) -> Any:
        if isinstance(value, Tensor):
            is_half = value.dtype in (torch.float16, torch.bfloat16)
            return alias(value).float() if widens and is_half else alias(value)
        if isinstance(value, list | tuple):
            return [convert(item) for item in value]
        if isinstance(value, torch.Generator):
            return None
        return CPU if isinstance(value, torch.device) else value

    kwargs = {name: convert(value) for name, value in call.kwargs.items() if name != "pin_memory"}
    if twin is not None:
        return twin(SimpleNamespace(**dict(zip(call.op.argument_names, map(convert, call.args))), **kwargs))
    return pass_on(call.op.overload, *map(convert, call.args), **kwargs)
