"""How the user would write an object: `model`, `self.nets["critic"]` or `trainer.model.layers[0]`."""

import json
from collections import deque
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from torch import Tensor, nn

from ..edges import LEAVES, Edge, attributes_of, is_a
from ..torch_internals import COMPILED_MODULE

# A path takes so many steps through objects that are no modules.
MOST_STEPS = 3
# A larger collection is data.
MOST_ITEMS = 64
MOST_OBJECTS = 20_000
LISTS = (nn.Sequential, nn.ModuleList)


def reachable(variables: list[Edge]) -> Iterator[Edge]:
    """Each object once, by its shortest path. It stops at a module, whose parts are named from it."""
    queue = deque((name, value, 0) for name, value in variables if is_public(name))
    seen: set[int] = set()
    while queue and len(seen) < MOST_OBJECTS:
        path, value, steps = queue.popleft()
        if id(value) in seen or is_a(value, (*LEAVES, Tensor, type, FunctionType)):
            continue
        seen.add(id(value))
        yield path, value
        if steps < MOST_STEPS:
            queue.extend((path + step, part, steps + 1) for step, part in parts_of(value))


def is_public(name: object) -> bool:
    """A notebook's `_` and `Out` are not names to build on."""
    return isinstance(name, str) and name.isidentifier() and not name.startswith("_") and name != "Out"


def parts_of(value: Any) -> list[Edge]:
    if is_a(value, nn.Module):
        # A module may have its own optimizer, and a wrapper has the model.
        own = [(step, child) for step, child in children_of(value) if is_a_wrapper(value)]
        return own + [(f".{name}", part) for name, part in attributes_of(value).items() if is_public(name)]
    if type(value) in (list, tuple):
        return [(f"[{index}]", item) for index, item in enumerate(value)] if len(value) <= MOST_ITEMS else []
    if type(value) is dict:
        items = list(value.items()) if len(value) <= MOST_ITEMS else []
        return [(f"[{json.dumps(key)}]", item) for key, item in items if type(key) in (str, int)]
    return [(f".{name}", part) for name, part in list(attributes_of(value).items()) if is_public(name)]


def is_a_wrapper(module: nn.Module) -> bool:
    is_parallel = isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel)
    return is_parallel or COMPILED_MODULE in dict(module.named_children())


def unwrapped(module: nn.Module) -> nn.Module:
    return unwrapped(next(module.children())) if is_a_wrapper(module) else module


def children_of(module: nn.Module) -> list[tuple[str, nn.Module]]:
    """Each with the step that leads to it, such as `.head` or `[3]`."""
    return [(step_to(module, key, child), child) for key, child in module.named_children()]


def step_to(module: nn.Module, key: str, child: nn.Module) -> str:
    if key == COMPILED_MODULE:
        # A compiled module passes every attribute on.
        return ""
    if isinstance(module, nn.ModuleDict) and not key.isidentifier():
        return f"[{json.dumps(key)}]"
    if key.isidentifier():
        return f".{key}"
    if isinstance(module, LISTS):
        return f"[{[id(item) for item in module].index(id(child))}]"
    return f".get_submodule({json.dumps(key)})"


def paths_in(module: nn.Module, path: str = "") -> dict[int, str]:
    """The path of each of its modules, by `id`."""
    paths: dict[int, str] = {}
    for step, child in reversed(children_of(module)):
        paths |= paths_in(child, path + step)
    return paths | {id(module): path}
