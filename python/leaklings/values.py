"""Real values for small tensors on the null runtime, so that masks, indices and stop tests work.

Each op runs on the null device, for its allocations. If its tensors are small, it runs again on CPU
tensors that share their memory, for its values. Any other result is *made up*, as `invent.py` has it.
"""

import ctypes
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from . import cudnn, invent
from .aliases import CPU, LARGEST_OF_FLOATS, alias, clear, is_small
from .cpu_stand_in import stand_in
from .faults import pass_on
from .intercept import Call, address_of, is_on_device, plain, tensors_in
from .places import Place, current_place
from .twins import TWINS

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
# The gradient scaler's test. Made-up gradients pass it.
FINDS_OVERFLOWS = "_amp_foreach_non_finite_check_and_unscale_"
# Its place among the op's results.
RNN_RESERVE_SPACE = 3
# cuFFT, cuSOLVER and MAGMA may crash without a GPU, and not only fail.
IN_A_LIBRARY = re.compile(
    r"_?(fft_|to_sparse|cholesky|lu_|geqrf|ormqr|triangular_solve|linalg_(?!vector_norm|cross|check))"
)
LIBRARY_FAILURE = re.compile(r"cusolver|cufft|cusparse|cublas|magma|nvrtc|CUDA driver|Can't get cu|libcuda", re.I)

MADE_UP_DECISION = "A decision rests on a value that the simulation made up, so a real run may take another path."
MADE_UP_SIZE = "A tensor's size depends on values that were made up, so a real run may need more or less."


class Values:
    def __init__(self, caveat: Callable[[str], None]) -> None:
        self.caveat = caveat
        self.has_read_made_up = False
        # The user's lines at which a made-up value has come to the host.
        self.read_at: set[Place] = set()
        # The addresses of the buffers whose values are made up.
        self.made_up: set[int] = set()
        # Those of them that are too large to hold any, though a view of one may be small.
        self.blank: set[int] = set()
        # Those that are masks from a threshold, as in `scores > 0.9`. Any share of such a mask could be true.
        self.thresholded: set[int] = set()
        # Where such a mask has given a tensor its size: how many times larger that could have been.
        self.guessed_sizes: dict[Place | None, float] = {}
        self.need_a_library: set[Any] = set()
        # A loss falls as the training goes on.
        self.updates = 0

    def run(self, call: Call) -> Any:
        name = call.op.name
        if call.is_opaque:
            return self.make_up(call)
        if name in READS_TO_THE_HOST:
            if self.has_made_up(call.inputs):
                self.note_read(call.inputs[0])
            return self.on_cpu(call, is_looked_at=True)
        if name in SIZED_BY_VALUES:
            self.note_size(call.inputs)
            return self.upload(self.on_cpu(call, is_looked_at=True), call.inputs)
        if name == FINDS_OVERFLOWS and self.has_made_up(call.inputs):
            self.note(call.args[0], True)
            return call.run()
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
            self.note_read(None)
        earlier = {address_of(tensor) for tensor in call.inputs if is_on_device(tensor)}
        result = call.run()
        new = [it for it in plain(tensors_in([result])) if is_on_device(it) and address_of(it) not in earlier]
        self.invent(new)
        self.note(call.written(), True)
        return result

    def invent(self, tensors: list[Tensor]) -> None:
        """For new tensors whose values have not been computed."""
        for tensor in tensors:
            if is_small(tensor):
                invent.fill(tensor, self.updates)
        self.note_new(tensors, True)

    def note_read(self, tensor: Tensor | None) -> None:
        self.has_read_made_up = True
        if place := current_place():
            self.read_at.add(place)
        # A number may only be printed, and `flow.py` follows it. A truth value is there to be tested.
        if tensor is not None and tensor.dtype == torch.bool and not tensor.dim():
            self.caveat(MADE_UP_DECISION)

    def note_size(self, tensors: list[Tensor]) -> None:
        """The values of these decide the size of a result."""
        if not self.has_made_up(tensors):
            return
        self.has_read_made_up = True
        self.caveat(MADE_UP_SIZE)
        for mask in filter(is_on_device, tensors):
            if address_of(mask) in self.thresholded or not is_small(mask):
                chosen = int(alias(mask).count_nonzero()) if is_small(mask) else 0
                place = current_place()
                self.guessed_sizes[place] = max(self.guessed_sizes.get(place, 1), mask.numel() / max(chosen, 1))

    def has_made_up(self, tensors: list[Tensor]) -> bool:
        return any(is_on_device(tensor) and address_of(tensor) in self.made_up for tensor in tensors)

    def is_blank(self, tensor: Tensor) -> bool:
        return is_on_device(tensor) and tensor.is_floating_point() and address_of(tensor) in self.blank

    def note(self, tensors: list[Tensor], are_made_up: bool) -> None:
        for address in map(address_of, filter(is_on_device, tensors)):
            if are_made_up:
                self.made_up.add(address)
            else:
                self.made_up.discard(address)
                self.blank.discard(address)
                self.thresholded.discard(address)

    def note_new(self, tensors: list[Tensor], are_made_up: bool) -> None:
        """What was noted of an older buffer at the same address no longer holds."""
        self.note(tensors, False)
        if are_made_up:
            self.note(tensors, True)
            self.blank.update(address_of(it) for it in tensors if is_on_device(it) and not is_small(it))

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
            self.note_new(results, results[0].nbytes > LARGEST_OF_FLOATS)
            return
        if call.op.name in WITHOUT_VALUES or call.op.changes_only_the_view:
            if "empty" in call.op.name:
                self.note(new, False)
            return

        is_computed = all(map(is_small, call.inputs + new)) and self.compute(call, results)
        are_made_up = not is_computed or self.has_made_up(call.inputs)
        if is_computed:
            self.note_new(new, are_made_up)
        else:
            self.invent(new)
            invent.improve(call, results)
        if are_made_up:
            self.follow(call, results, new)

    def follow(self, call: Call, results: list[Tensor], new: list[Tensor]) -> None:
        """Notes where an op has taken made-up values."""
        written = call.written()
        self.note(written, True)
        self.blank.update(address_of(it) for it in written if is_on_device(it) and not is_small(it))
        if call.op.name in ("_to_copy", "copy_") and not results[0].is_cuda:
            # Bytes are on their way to a file.
            if results[0].dtype != torch.uint8:
                self.note_read(results[0])
        elif masks := [it for it in new + written if it.dtype == torch.bool and is_on_device(it)]:
            if invent.is_a_test_of_sanity(call):
                self.note(masks, False)
            elif any(self.is_thresholded_by(call, it) for it in filter(is_on_device, call.inputs)):
                self.thresholded.update(map(address_of, masks))

    def is_thresholded_by(self, call: Call, given: Tensor) -> bool:
        is_compared = call.op.name in invent.ORDERINGS and given.is_floating_point()
        return is_compared or address_of(given) in self.thresholded

    def on_cpu(self, call: Call, is_looked_at: bool) -> Any:
        """`is_looked_at` if its result leaves the floats, to be tested or printed."""
        if not self.has_made_up(call.inputs):
            return on_cpu(call, alias)

        def usual_values(tensor: Tensor) -> Tensor:
            if self.is_blank(tensor):
                return invent.like(tensor, self.updates)
            is_doubtful = is_looked_at and tensor.is_floating_point() and self.has_made_up([tensor])
            return invent.without_accidents(alias(tensor)) if is_doubtful else alias(tensor)

        if call.op.name == "multinomial":
            return invent.likeliest(usual_values(call.args[0]), call.args[1])
        return on_cpu(call, usual_values)

    def compute(self, call: Call, results: list[Tensor]) -> bool:
        is_looked_at = any(not (it.is_cuda and it.is_floating_point()) for it in results[:1])
        try:
            computed = tensors_in([self.on_cpu(call, is_looked_at)])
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
        self.note_size(masks)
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
            return self.upload(stand_in(call, lambda it: self.on_cpu(it, is_looked_at=False)), call.inputs)
        self.fill(call, [])
        return written[0] if len(written) == 1 else tuple(written)

    def upload(self, result: Any, inputs: list[Tensor]) -> Any:
        if isinstance(result, tuple | list):
            return type(result)(self.upload(part, inputs) for part in result)
        device = next(tensor.device for tensor in inputs if tensor.is_cuda)
        tensor = pass_on(torch.empty_like, result, device=device)
        if is_small(tensor):
            alias(tensor).copy_(result)
        self.note_new([tensor], self.has_made_up(inputs) or not is_small(tensor))
        return tensor


def on_cpu(call: Call, values_of: Callable[[Tensor], Tensor]) -> Any:
    twin = TWINS.get(call.op.name)
    widens = twin is not None or (call.op.name in PRODUCTS and not call.op.written)

    def convert(value: Any) -> Any:
        if isinstance(value, Tensor):
            is_half = value.dtype in (torch.float16, torch.bfloat16)
            return values_of(value).float() if widens and is_half else values_of(value)
        if isinstance(value, list | tuple):
            return [convert(item) for item in value]
        if isinstance(value, torch.Generator):
            return None
        return CPU if isinstance(value, torch.device) else value

    kwargs = {name: convert(value) for name, value in call.kwargs.items() if name != "pin_memory"}
    if twin is not None:
        return twin(SimpleNamespace(**dict(zip(call.op.argument_names, map(convert, call.args))), **kwargs))
    return pass_on(call.op.overload, *map(convert, call.args), **kwargs)
