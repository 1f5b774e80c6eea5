"""The null device's memory is the host's, so a CPU tensor can read and write it."""

import ctypes

import torch
from torch import Tensor

from .torch_internals import copy_lazy_flags, cpu_storage_at

LARGEST_OF_FLOATS = 1 << 20
# Masks and indices matter more, and are cheaper to compute.
LARGEST_OF_OTHERS = 16 << 20

CPU = torch.device("cpu")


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
