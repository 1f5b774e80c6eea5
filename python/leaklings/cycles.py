"""Finds the cycle that an object is on, and the user's lines that close it."""

from collections import deque
from collections.abc import Container

from torch import Tensor

from .edges import edges_of, is_a
from .graph import nodes_of
from .instrument import Hook
from .places import Place, is_own_module
from .stores import definitions, where_key_is_set, where_set
from .walk import Trail

MOST_LINES = 3


def cycle_of(start: Trail, garbage: Container[int]) -> Trail | None:
    """The shortest way from an object back to itself, if Python's references show one."""
    seen = set()
    waiting = deque([start])
    while waiting:
        trail = waiting.popleft()
        nodes = [(".grad_fn", node) for node in nodes_of(trail.value)] if is_a(trail.value, Tensor) else []
        for label, value in [*nodes, *edges_of(trail.value)]:
            if value is start.value:
                return Trail(value, label, trail)
            if id(value) in garbage and id(value) not in seen:
                seen.add(id(value))
                waiting.append(Trail(value, label, trail))
    return None


def closing_lines(steps: list[Trail], hook: Hook) -> list[Place]:
    """Any link may have been the last to be made, so these are the lines of all the user's own."""
    places = definitions(steps) or where_set(steps[:2], hook)
    for owner, link in zip(steps, steps[1:]):
        if is_own_module(vars(type(owner.value)).get("__module__")):
            places += where_set([link], hook)
        elif type(owner.value) is dict and link.label.startswith("['"):
            places += where_key_is_set(link.label[2:-2], hook)
    return list(dict.fromkeys(places))[:MOST_LINES]
