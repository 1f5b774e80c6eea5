"""Host tensors that stand for weights, and take none of the host's memory.

A *hollow* tensor is address space that nothing has written to, so it reads as zeros. Copying it would write as many
real pages, so a copy of it is hollow too. On the simulated GPU, a copy of it is made up, and a copy of that on the
host is hollow again. Small tensors are really copied, and only keep the mark.
"""

import ctypes
import mmap
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from .aliases import CPU, is_small
from .faults import pass_on
from .intercept import Call, address_of, tensors_in
from .places import Origin
from .session import Session
from .values import Values

# The ops with which a model is cast, merged and sharded.
COPIES = {"_to_copy", "clone", "cat", "stack", "constant_pad_nd"}
# The bytes that FSDP may put between two weights, to align them.
MOST_PADDING = 64

META = torch.device("meta")
# Linux's numbers, which `mmap` lacks. Without `MAP_NORESERVE`, a process with more such memory than the machine
# has could not fork a data loader's workers.
MAP_FIXED = 0x10
MAP_NORESERVE = 0x4000


class Hollows:
    def __init__(self, session: Session, values: Values | None) -> None:
        self.values = values
        self.storages: WeakValueDictionary[int, torch.UntypedStorage] = WeakValueDictionary()
        observer = session.tracker.observer
        self.run_host_op: Callable[[Call], Any] = session.patches.replace(observer, "run_host_op", self.on_host_op)
        self.run_op: Callable[[Call, Origin], Any] = session.patches.replace(observer, "run_op", self.on_op)

    def mapped_like(self, like: Tensor) -> Tensor:
        """A checkpoint's tensor. These mappings merge, so 40,000 experts stay within Linux's limit on their number."""
        if not like.numel():
            return torch.empty_like(like, device=CPU)
        memory = mmap.mmap(-1, like.nbytes, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE)
        storage = torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()
        return self.add(torch.empty(0, dtype=like.dtype, device=CPU).set_(storage, 0, like.shape))

    def empty_like(self, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """An op's result. It is from PyTorch's own allocator, because FSDP resizes its storage."""
        tensor = torch.empty_like(like, dtype=dtype, device=CPU)
        hollow_out(tensor.data_ptr(), tensor.nbytes)
        return self.add(tensor)

    def add(self, tensor: Tensor) -> Tensor:
        if tensor.numel():
            self.storages[tensor.data_ptr()] = tensor.untyped_storage()
        return tensor

    def is_hollow(self, tensor: Tensor) -> bool:
        if not tensor.is_cpu or tensor.layout is not torch.strided or tensor.is_nested:
            return False
        storage = self.storages.get(address_of(tensor))
        # A storage that has been resized has left its address to others.
        return storage is not None and storage.data_ptr() == address_of(tensor)

    def on_host_op(self, call: Call) -> Any:
        if call.op.name == "copy_" and all(map(self.is_hollow, call.inputs)) and not is_small(call.args[0]):
            return call.args[0]
        if not self.is_a_copy_of_weights(call):
            return self.run_host_op(call)
        result = on_meta(call)
        return self.add(self.run_host_op(call)) if is_small(result) else self.empty_like(result)

    def is_a_copy_of_weights(self, call: Call) -> bool:
        if call.op.name not in COPIES or not is_plain(call) or call.kwargs.get("device") not in (None, CPU):
            return False
        others = [tensor for tensor in call.inputs if not self.is_hollow(tensor)]
        return len(others) < len(call.inputs) and all(tensor.nbytes <= MOST_PADDING for tensor in others)

    def on_op(self, call: Call, origin: Origin) -> Any:
        if self.values is None or call.op.name not in ("_to_copy", "copy_"):
            return self.run_op(call, origin)
        source = call.inputs[-1]
        if is_a_download(call) and source.is_floating_point() and self.values.has_made_up([source]):
            is_left_out = not is_small(source) and is_copied_as_it_is(call)
            return self.empty_like(source) if is_left_out else self.add(self.run_op(call, origin))
        if not self.is_hollow(source):
            return self.run_op(call, origin)
        result = self.run_op(call if is_small(source) else self.already_cast(call), origin)
        self.values.note(tensors_in([result]), True)
        return result

    def already_cast(self, upload: Call) -> Call:
        """PyTorch would cast and pack the source on the host. Only with `non_blocking` does it cast on the device."""
        at = 1 if upload.op.name == "copy_" else 0
        source = upload.args[at]
        dtype = upload.args[0].dtype if at else upload.kwargs.get("dtype") or source.dtype
        if upload.kwargs.get("non_blocking") or any(upload.args[2:]):
            dtype = source.dtype
        if dtype == source.dtype and source.is_contiguous():
            return upload
        args = (*upload.args[:at], self.empty_like(source, dtype), *upload.args[at + 1 :])
        return Call(upload.op, upload.keys, args, upload.kwargs)


def is_plain(call: Call) -> bool:
    """Whether its result is new, dense and not pinned."""
    is_pinned = call.kwargs.get("pin_memory") or call.kwargs.get("non_blocking")
    return not call.op.written and not is_pinned and call.kwargs.get("layout") in (None, torch.strided)


def is_a_download(call: Call) -> bool:
    return call.op.name == "_to_copy" and is_plain(call) and call.kwargs.get("device") == CPU


def is_copied_as_it_is(download: Call) -> bool:
    """Any other download may take a buffer on the device, so it has to run."""
    source = download.args[0]
    keeps_its_format = download.kwargs.get("memory_format") in (None, torch.preserve_format)
    return source.is_contiguous() and keeps_its_format and download.kwargs.get("dtype") in (None, source.dtype)


def on_meta(call: Call) -> Tensor:
    """The result's shape, strides and dtype."""

    def convert(value: Any) -> Any:
        if isinstance(value, Tensor):
            return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=META)
        if isinstance(value, list | tuple):
            return [convert(item) for item in value]
        return META if isinstance(value, torch.device) else value

    kwargs = {name: convert(value) for name, value in call.kwargs.items()}
    return pass_on(call.op.overload, *map(convert, call.args), **kwargs)


def hollow_out(address: int, size: int) -> None:
    """Puts untouched pages in place of all those that lie wholly in the range, and clears the rest of it."""
    head = min(-address % mmap.PAGESIZE, size)
    tail = (size - head) % mmap.PAGESIZE
    ctypes.memset(address, 0, head)
    ctypes.memset(address + size - tail, 0, tail)
    if whole := size - head - tail:
        libc = ctypes.CDLL(None, use_errno=True)
        libc.mmap.restype = ctypes.c_void_p
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED
        start, access = ctypes.c_void_p(address + head), mmap.PROT_READ | mmap.PROT_WRITE
        if libc.mmap(start, ctypes.c_size_t(whole), access, flags, -1, ctypes.c_long(0)) != start.value:
            raise OSError(ctypes.get_errno(), "cannot map memory for the weights")
