"""Finds and names the objects that no variable reaches, and tells garbage from what running code holds."""

import gc
import sys
from collections import Counter
from types import FrameType, FunctionType, GeneratorType, MethodType
from typing import Any

import torch
from torch import Tensor

from . import bulk
from .cycles import cycle_of
from .edges import function_name, is_a, is_node
from .places import is_own, is_own_module
from .torch_internals import CustomNode
from .walk import Trail


def held_from_outside(unreached: dict[int, Any], all_objects: list[Any]) -> list[Any]:
    """Those with more references than they give one another, which is the collector's own test.

    The rest of their references are in C++, or on the stack of a running function.
    """
    inside = Counter(map(id, gc.get_referents(*unreached.values())))
    # Nothing else refers to this one, so its count is that of our own references to each.
    all_objects.append([])
    unreached[0] = all_objects[-1]
    counts = dict(zip(unreached, map(sys.getrefcount, unreached.values())))
    del unreached[0]
    ours = counts.pop(0)
    held = [unreached[key] for key, count in counts.items() if count > ours + inside.get(key, 0)]
    # The census has further lists of tensors, so their counts say nothing.
    return [value for value in held if not is_a(value, Tensor)]


def on_a_stack(held: list[Any]) -> list[Trail]:
    """Of what is held from outside, what a running statement has. Autograd keeps nothing of these kinds."""
    trails = []
    for value in held:
        if hasattr(type(value), "__next__"):
            trails.append(Trail(value, "a running loop's iterator"))
        elif type(value) is MethodType and getattr(value.__func__, "__name__", "") == "__exit__":
            trails.append(Trail(value.__self__, f"with {type(value.__self__).__name__}"))
        elif type(value) is list:
            trails.append(Trail(value, "a list that is being built"))
        # Its hooks are in dictionaries.
        elif type(value) is dict and not any(map(callable, value.values())):
            trails.append(Trail(value, "a dictionary that is being built"))
    return trails


def waiting_generators(objects: list[Any]) -> list[FrameType]:
    generators = bulk.of_kinds(objects, lambda kind: kind is GeneratorType)
    return [it.gi_frame for it in generators if it.gi_frame and not it.gi_running]


def rank(value: Any) -> int | None:
    """How well an object's name would tell a reader what it is; the least is the best."""
    if is_a(value, CustomNode) or is_own_module(vars(type(value)).get("__module__")):
        return 0
    if is_a(value, (torch.nn.Module, BaseException)):
        return 1
    if is_a(value, FunctionType):
        return 2 if is_own(value.__code__.co_filename) else 5
    if is_a(value, (torch.optim.Optimizer, FrameType)):
        return 3
    if is_a(value, Tensor) or is_node(value):
        return None
    return 6 if type(value).__module__ == "builtins" else 4


def name_of(value: Any) -> str:
    if is_a(value, CustomNode):
        return type(value).__name__.removesuffix("Backward") + "'s ctx"
    if is_a(value, FunctionType):
        return str(value.__qualname__)
    if is_a(value, FrameType):
        return f"a finished call of {function_name(value)}"
    return type(value).__name__


def starts(garbage: dict[int, Any]) -> list[list[Trail]]:
    """Groups of objects to walk from, in turn. Those on a cycle go before those that hang from it."""
    by_name: dict[tuple[int, str], list[Trail]] = {}
    ranks: dict[type, int | None] = {}
    for value in garbage.values():
        # But for a function's, the rank goes with the type.
        if type(value) not in ranks or type(value) is FunctionType:
            ranks[type(value)] = rank(value)
        if (place := ranks[type(value)]) is not None:
            name = name_of(value)
            by_name.setdefault((place, name), []).append(Trail(value, name))

    def order(key: tuple[int, str]) -> tuple[bool, bool, int]:
        is_telling = key[0] <= 2
        return not is_telling, not is_telling or cycle_of(by_name[key][0], garbage) is None, key[0]

    return [by_name[key] for key in sorted(by_name, key=order)]
