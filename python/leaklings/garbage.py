"""Finds and names the objects that no variable reaches, and the cycles that keep them alive."""

import gc
import sys
from collections import deque
from types import FrameType, FunctionType
from typing import Any

import torch
from torch import Tensor

from .edges import edges_of, function_name, is_a, is_node
from .graph import nodes_of
from .places import is_own, is_own_module
from .torch_internals import CustomNode
from .walk import Trail


def reachable_from_modules() -> set[int]:
    """The ids of all that any module reaches. It makes no paths, so it is many times quicker than a walk."""
    seen: set[int] = set()
    frontier: list[Any] = [sys.modules]
    while frontier:
        fresh = {id(value): value for value in gc.get_referents(*frontier)}
        frontier = [fresh[key] for key in fresh.keys() - seen]
        seen.update(fresh)
    return seen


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


def starts(garbage: list[Any]) -> list[list[Trail]]:
    """Groups of objects to walk from, in turn. Those on a cycle go before those that hang from it."""
    ids = set(map(id, garbage))
    by_name: dict[tuple[int, str], list[Trail]] = {}
    for value in garbage:
        if (place := rank(value)) is not None:
            by_name.setdefault((place, name_of(value)), []).append(Trail(value, name_of(value)))

    def order(key: tuple[int, str]) -> tuple[bool, bool, int]:
        is_telling = key[0] <= 2
        return not is_telling, not is_telling or cycle_of(by_name[key][0].value, ids) is None, key[0]

    return [by_name[key] for key in sorted(by_name, key=order)]


def cycle_of(start: Any, garbage: set[int]) -> Trail | None:
    """The shortest way from an object back to itself, if Python's references show one."""
    seen = set()
    waiting = deque([Trail(start, name_of(start))])
    while waiting:
        trail = waiting.popleft()
        nodes = [(".grad_fn", node) for node in nodes_of(trail.value)] if is_a(trail.value, Tensor) else []
        for label, value in [*nodes, *edges_of(trail.value)]:
            if value is start:
                return Trail(value, label, trail)
            if id(value) in garbage and id(value) not in seen:
                seen.add(id(value))
                waiting.append(Trail(value, label, trail))
    return None
