"""Autograd's own references, which Python's collector cannot see."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from . import cudnn
from .edges import attributes_of, is_a
from .origins import Origins
from .places import COMPILED, COMPILED_FUNCTION, Origin, Place
from .torch_internals import (
    CAN_PEEK,
    CHECKPOINT_INPUTS,
    CHECKPOINT_NODES,
    CustomNode,
    base_of,
    makes_one_number,
    number_of,
    saved_in,
    saved_slots,
)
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
MOST_NODES_TO_AN_OP = 10
# In the metadata of a node whose number says nothing: the user's lines that led to it. See `replicas`.
CALLED_AT = "leaklings_called_at"
# With fewer additions, a line is more likely the sum of one loss's terms.
LEAST_SUMS = 3


def nodes_of(value: Any) -> list[Any]:
    """Those that a tensor holds directly. A view holds its base's too."""
    if not is_a(value, Tensor):
        return [] if is_a(value, torch.UntypedStorage) else [value]
    nodes = []
    for tensor in [value, base_of(value)]:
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


def origin_of(node: Any, origins: Origins) -> Origin:
    name = type(node).__name__.partition("Backward")[0]
    # It fails for a `ctx` that has outlived its node.
    with suppress(RuntimeError):
        if CALLED_AT in node.metadata:
            return Origin(name, node.metadata[CALLED_AT])
    number = number_of(node)
    if not is_a(node, CustomNode):
        return origins.recomputed.get(number) or origins.nodes.get(number, Origin(name, ()))
    # A function of Python's may run no op of its own, and then the next op shows where it was called.
    nearest = (origins.nodes[it] for it in range(number, number + MOST_NODES_TO_AN_OP) if it in origins.nodes)
    places = next(nearest, Origin(name, ())).places
    if name == COMPILED_FUNCTION:
        return Origin(COMPILED, places)
    return Origin("checkpoint" if name in CHECKPOINT_NODES else name, places)


def saved_by(node: Any, origins: Origins) -> Iterator[tuple[str, Any]]:
    """Each slot's name, with a tensor or with whatever a hook has packed it into."""
    yield from ((f"ctx.{name}", value) for name, value in list(attributes_of(node).items()))
    if not CAN_PEEK and (hook := origins.unpack_hooks.get(number_of(node))):
        yield "input", hook()
        return
    kind: type = type(node)
    names = SLOT_NAMES | cudnn.SLOT_NAMES.get(kind.__name__, {})
    for slot in saved_slots(kind):
        yield from ((names.get(slot, slot), value) for value in saved_in(node, slot))


def line_that_sums(nodes: list[Any], origins: Origins) -> Place | None:
    """The line that has joined many graphs into this one, as `loss = loss + part` does."""
    sums = [node for node in nodes if type(node).__name__ == "AddBackward0" and makes_one_number(node)]
    lines = Counter(place for node in sums for place in origin_of(node, origins).places[:1])
    return next((place for place, count in lines.most_common(1) if count >= LEAST_SUMS), None)


def is_a_checkpoints_input(trail: Trail) -> bool:
    """Since PyTorch 2.12, no node of its own saves these. Each node inside reaches them through its hook."""
    return any(step.label == f".{CHECKPOINT_INPUTS}" for step in trail.steps())


def count_nodes(waiting: list[Any]) -> int:
    """These, and all that they lead to."""
    seen = {}
    while waiting:
        node = waiting.pop()
        if id(node) not in seen:
            seen[id(node)] = node
            waiting.extend(next_nodes(node))
    return len(seen)
