"""Counts what the script's variables keep on the host: graph nodes, and the bytes in each collection.

It is done after many steps, so it looks at only the newest items of a long collection, and takes the rest to be alike.
"""

import sys
from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from torch import Tensor

from . import graph, variables
from .edges import ANY_ITEM, LEAVES, edges_of, is_a, is_node
from .torch_internals import base_of, is_fake, without_torch_function
from .walk import Trail, Walk, path_of

MOST_OBJECTS = 30_000
LONG = 200
NEWEST = 32
COLLECTIONS = (list, tuple, deque, set, dict)


@dataclass
class Survey:
    nodes: int = 0
    # By the path of the outermost collection that has them.
    host_bytes: Counter[str] = field(default_factory=Counter)
    # The room that is left in each queue with a limit.
    unfilled: dict[str, int] = field(default_factory=dict)
    # The objects that it has looked at.
    cost: int = 0


def survey() -> Survey:
    frames = variables.running_frames()
    surveyor = Surveyor()
    surveyor.seen.update(map(id, frames))
    with without_torch_function():
        surveyor.visit_all(variables.of_the_script(frames))
    surveyor.found.nodes = graph.count_nodes(surveyor.nodes)
    surveyor.found.cost = len(surveyor.seen) + surveyor.found.nodes // 4
    return surveyor.found


class Surveyor:
    def __init__(self) -> None:
        self.found = Survey()
        self.seen: set[int] = set()
        self.may_enter = Walk().may_enter
        self.nodes: list[Any] = []
        # Each with the path of its outermost collection, if it is in one, and the number of items that it stands for.
        self.waiting: deque[tuple[Trail, str | None, float]] = deque()
        # An id is its own only while the object lives.
        self.kept: list[Any] = []

    def visit_all(self, starts: list[Trail]) -> None:
        # A name for the newest item, such as `batch`, must not take it from its collection.
        self.waiting.extend((trail, None, 1) for trail in starts)
        while self.waiting and len(self.seen) < MOST_OBJECTS:
            self.visit(*self.waiting.popleft())

    def visit(self, trail: Trail, collection: str | None, weight: float) -> None:
        value = trail.value
        if is_a(value, Tensor) and not is_fake(value) or is_node(value):
            self.nodes.extend(graph.nodes_of(value))
        if collection is not None and (owner := owner_of(value)) is not None and -id(owner) not in self.seen:
            self.seen.add(-id(owner))
            self.kept.append(owner)
            self.found.host_bytes[collection] += round(weight * size_of(owner))
        if is_a(value, (*LEAVES, Tensor)) or id(value) in self.seen or not self.may_enter(value):
            return
        self.seen.add(id(value))
        self.kept.append(value)
        if type(value) not in COLLECTIONS:
            edges = [(label, item) for label, item in edges_of(value) if not is_idle(item)]
            self.waiting.extend((Trail(item, label, trail), collection, weight) for label, item in edges)
        elif value:
            self.visit_collection(trail, collection, weight)

    def visit_collection(self, trail: Trail, collection: str | None, weight: float) -> None:
        value = trail.value
        collection = collection or path_of(trail, is_the_scripts=True).text
        if type(value) is deque and len(value) < (value.maxlen or 0):
            self.found.unfilled[collection] = (value.maxlen or 0) - len(value)
        items = value.values() if type(value) is dict else value
        chosen = list(islice(iter(items) if type(value) is set else reversed(items), LONG + 1))
        if len(chosen) > LONG:
            # Graphs may share their nodes, so none can stand for another.
            chosen = list(items) if any(map(has_a_graph, chosen[:NEWEST])) else chosen[:NEWEST]
        weight *= len(value) / len(chosen)
        self.waiting.extend((Trail(item, ANY_ITEM, trail), collection, weight) for item in chosen)


def is_idle(value: Any) -> bool:
    """A module has a dozen empty tables of hooks."""
    return value is None or type(value) is bool or (is_a(value, (dict, set)) and not dict_or_set_length(value))


def dict_or_set_length(value: Any) -> int:
    return dict.__len__(value) if is_a(value, dict) else set.__len__(value)


def has_a_graph(item: Any) -> bool:
    parts = item.values() if type(item) is dict else item if type(item) in (list, tuple) else [item]
    return any(is_a(part, Tensor) and part.grad_fn is not None for part in islice(parts, NEWEST))


def is_an_array(value: Any) -> bool:
    return type(value).__name__ == "ndarray" and type(value).__module__ == "numpy"


def owner_of(value: Any) -> Any:
    """What has the value's memory on the host, if it has any worth counting."""
    if type(value) is Tensor and value.is_cpu and not value.is_sparse and not value.is_nested:
        return value if base_of(value) is None else base_of(value)
    if is_an_array(value):
        return value.base if is_an_array(value.base) else value
    return value if type(value) in (bytes, bytearray, str, float) else None


def size_of(owner: Any) -> int:
    return int(owner.nbytes) if is_a(owner, Tensor) or is_an_array(owner) else sys.getsizeof(owner)
