"""The user's lines that made the links of a path."""

import linecache
import re
from types import FunctionType
from typing import Any

from .edges import is_a
from .instrument import Hook
from .places import Place, is_own
from .walk import Trail


def where_set(steps: list[Trail], hook: Hook, stack: tuple[Place, ...] = ()) -> list[Place]:
    """The user's lines that store to the last name on a path for which there are any."""
    for step in reversed(steps):
        name = re.search(r"Out\[\d+\]$|\w*$", step.label.removesuffix("']"))
        scope = step.scope and step.scope.rpartition(".")[2]
        if name and name[0] and (places := hook.where_set(name[0], scope, stack)):
            return places
    return []


def where_key_is_set(key: str, hook: Hook) -> list[Place]:
    """As in `batch["self"] = batch`. The hook knows that store as one to `batch`, which garbage has no name for."""
    assignment = re.compile(rf"""\[["']{key}["']\]\s*=[^=]""")
    places = (store.place for stores in hook.stores.values() for store in stores if store.runs)
    return [place for place in places if assignment.search(linecache.getline(*place))]


def definitions(steps: list[Trail]) -> list[Place]:
    """Where the user's own functions on a path are defined, cached ones included."""
    places = []
    for step in steps:
        is_cached = type(step.value).__name__ == "_lru_cache_wrapper"
        function: Any = step.value.__wrapped__ if is_cached else step.value
        if is_a(function, FunctionType) and is_own(function.__code__.co_filename):
            places.append((function.__code__.co_filename, function.__code__.co_firstlineno))
    return places[-2:]
