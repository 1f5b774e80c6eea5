"""Values for what was not computed. They keep a job on its usual path, which zeros would not.

- Floats are spread between 0 and 1. So a ratio is finite, and a threshold lets some through.
- A single float, such as a loss, falls slowly as the training goes on.
- A chosen index is from well inside its range, where no vocabulary has its end token. Rows choose in turn,
  so experts get even shares.
- Whatever is tested for NaN or infinity passes.
"""

import ctypes
import math
import operator
from functools import cache, lru_cache

import torch
from torch import Tensor

from .aliases import CPU, LARGEST_OF_FLOATS, alias, clear, is_small, span
from .intercept import Call

# Multiples of this are spread evenly, however many are taken.
GOLDEN_RATIO = 0.6180339887
ORDERINGS = {"gt": operator.gt, "ge": operator.ge, "lt": operator.lt, "le": operator.le}
COMPARISONS = ORDERINGS | {"eq": operator.eq, "ne": operator.ne}
# Their last result is of indices, where they have one.
CHOOSERS = {"argmax", "argmin", "max", "min", "topk", "sort", "multinomial"}
COUNTERS = {"sum", "count_nonzero"}
# A prime, so that a mask does not repeat from row to row.
MASK_PERIOD = 1021


@cache
def spread(dtype: torch.dtype) -> Tensor:
    """As many as a small tensor has at most."""
    multiples = torch.arange(LARGEST_OF_FLOATS // dtype.itemsize, dtype=torch.float64, device=CPU) * GOLDEN_RATIO
    return (0.01 + 0.98 * (multiples + 0.75).frac()).to(dtype)


@lru_cache(maxsize=4)
def single(dtype: torch.dtype, updates: int) -> Tensor:
    return torch.full((), 0.5 + 0.25 / (1 + updates / 1000), dtype=dtype, device=CPU)


def fill(tensor: Tensor, updates: int) -> None:
    """For a new, small tensor."""
    if not tensor.is_floating_point() or not tensor.data_ptr():
        clear(tensor)
    elif tensor.numel() == 1 and tensor.element_size() > 1:
        ctypes.memmove(tensor.data_ptr(), single(tensor.dtype, updates).data_ptr(), tensor.element_size())
    else:
        ctypes.memmove(tensor.data_ptr(), spread(tensor.dtype).data_ptr(), min(span(tensor), LARGEST_OF_FLOATS))


def like(tensor: Tensor, updates: int) -> Tensor:
    """On the CPU."""
    if not is_small(tensor):
        return alias(tensor)
    values = torch.empty(tensor.shape, dtype=tensor.dtype, device=CPU)
    fill(values, updates)
    return values


def without_accidents(values: Tensor) -> Tensor:
    """Sums of made-up values may overflow. Minus infinity stays, since masks put it there on purpose."""
    return values.nan_to_num(0.5, 0.5, -math.inf) if is_small(values) and values.element_size() > 1 else values


def likeliest(weights: Tensor, count: int) -> Tensor:
    """In place of a random draw, which would sooner or later be the end token."""
    return weights.argsort(descending=True, stable=True)[..., torch.arange(count, device=CPU) % weights.shape[-1]]


def is_a_test_of_sanity(call: Call) -> bool:
    """`isfinite` is made of `x == x` and `abs(x) != inf`."""
    if call.op.name not in ("eq", "ne"):
        return call.op.name in ("isnan", "isinf", "isposinf", "isneginf")
    one, other = call.args[:2]
    return one is other or (isinstance(other, float) and math.isinf(other))


def improve(call: Call, results: list[Tensor]) -> None:
    """Gives masks, indices and counts their values, where an op's inputs were too large to compute with."""
    name = call.op.name
    if not results or not call.inputs or not is_small(result := results[-1]) or not result.numel():
        return
    if name in COMPARISONS and call.args[0].is_floating_point() and result.dtype == torch.bool:
        compare(call, result)
    elif name in CHOOSERS and result.dtype == torch.int64 and call.args[0].is_floating_point():
        choose(call, result)
    elif name in COUNTERS and result.dtype == torch.int64:
        alias(result).fill_(max(call.args[0].numel() // result.numel() // 2, 1))
    elif name == "all":
        alias(result).fill_(True)


def compare(call: Call, mask: Tensor) -> None:
    values, other = spread(torch.float32)[:MASK_PERIOD], call.args[1]
    if isinstance(other, Tensor):
        other = values if other is call.args[0] else float(alias(other)) if other.numel() == 1 else 0.5
    period = COMPARISONS[call.op.name](values, other)
    size = span(mask)
    ctypes.memmove(mask.data_ptr(), ctypes.string_at(period.data_ptr(), MASK_PERIOD) * (size // MASK_PERIOD + 1), size)


def choose(call: Call, indices: Tensor) -> None:
    source = call.args[0]
    given = dict(zip(call.op.argument_names, call.args)) | call.kwargs
    has_a_row_of_them = call.op.name in ("topk", "sort", "multinomial")
    dim = given.get("dim", -1 if has_a_row_of_them else None)
    choices = source.numel() if dim is None else source.shape[dim]
    in_turn = alias(indices).movedim(dim, -1) if has_a_row_of_them else alias(indices)
    first = int(choices * (1 - GOLDEN_RATIO))
    in_turn.copy_(((first + torch.arange(indices.numel(), device=CPU)) % choices).view(in_turn.shape))
