"""Autograd's own references, which Python's collector cannot see."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor

from .edges import CAN_PEEK, attributes_of, is_a
from .origins import Origins
from .places import Origin
from .walk import Trail

SLOT_NAMES = {
    "self": "input",
    "mat1": "input",
    "result": "output",
    "result1": "second output",
    "result2": "third output",
    "mat2": "second input",
    "other": "second input",
}
CHECKPOINTS = {"CheckpointFunction", "_NoopSaveInputs"}
MOST_NODES_TO_AN_OP = 10


@cache
def slots_of(kind: type) -> list[str]:
    return [name.removeprefix("_raw_saved_") for name in dir(kind) if name.startswith("_raw_saved_")]


def nodes_of(value: Any) -> list[Any]:
    """Those that a tensor holds directly. A view holds its base's too."""
    if not is_a(value, Tensor):
        return [] if is_a(value, torch.UntypedStorage) else [value]
    nodes = []
    for tensor in [value, value._base]:
        try:
            if tensor is not None and tensor.grad_fn is not None:
                nodes.append(tensor.grad_fn)
        except RuntimeError:
            # PyTorch refuses to give the node of some views whose base has been changed in place.
            continue
    return nodes


def gradient_of(value: Any) -> Tensor | None:
    return value.grad if is_a(value, Tensor) and (value.is_leaf or value.retains_grad) else None


def nodes_of_gradient(value: Any) -> list[Any]:
    """A gradient has a graph after `backward(create_graph=True)`."""
    gradient = gradient_of(value)
    return [] if gradient is None else nodes_of(gradient)


def next_nodes(node: Any) -> list[Any]:
    try:
        return [following for following, _ in node.next_functions if following is not None]
    except RuntimeError:
        # A `ctx` that has outlived its node.
        return []


def number_of(node: Any) -> int:
    try:
        return int(node._sequence_nr())
    except RuntimeError:
        return -1


def origin_of(node: Any, origins: Origins) -> Origin:
    name = type(node).__name__.partition("Backward")[0]
    number = number_of(node)
    if not is_a(node, torch._C._FunctionBase):
        return origins.recomputed.get(number) or origins.nodes.get(number, Origin(name, ()))
    # A function of Python's may run no op of its own, and then the next op shows where it was called.
    nearest = (origins.nodes[it] for it in range(number, number + MOST_NODES_TO_AN_OP) if it in origins.nodes)
    return Origin("checkpoint" if name in CHECKPOINTS else name, next(nearest, Origin(name, ())).places)


def saved_by(node: Any, origins: Origins) -> Iterator[tuple[str, Any]]:
    """Each slot's name, with a tensor or with whatever a hook has packed it into."""
    yield from ((f"ctx.{name}", value) for name, value in list(attributes_of(node).items()))
    is_custom = is_a(node, torch._C._FunctionBase)
    if not CAN_PEEK and (hook := origins.unpack_hooks.get(number_of(node))):
        yield "input", hook()
        return
    kind: type = type(node)
    for slot in slots_of(kind):
        try:
            contents = getattr(node, f"_raw_saved_{slot}" if CAN_PEEK else f"{'' if is_custom else '_'}saved_{slot}")
        except RuntimeError:
            # Backward has freed it.
            continue
        for saved in contents if isinstance(contents, tuple) else [contents]:
            if saved is not None:
                values = [saved.data, saved.unpack_hook] if CAN_PEEK else [saved]
                yield from ((SLOT_NAMES.get(slot, slot), value) for value in values if value is not None)


def is_a_checkpoints_input(trail: Trail) -> bool:
    """Since PyTorch 2.12, no node of its own saves these. Each node inside reaches them through its hook."""
    return any(step.label == ".saved_args" for step in trail.steps())


def count_nodes(handles: list[Any]) -> int:
    seen = {}
    waiting = [node for handle in handles for node in nodes_of(handle)]
    while waiting:
        node = waiting.pop()
        if id(node) not in seen:
            seen[id(node)] = node
            waiting.extend(next_nodes(node))
    return len(seen)
