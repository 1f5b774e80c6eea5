"""Marks the graph's nodes that `DataParallel`'s replicas have made, on real GPUs too.

A node's line is found by its number. But each replica runs on a new thread, which numbers its nodes from zero.
"""

from collections.abc import Callable, Iterator
from typing import Any

from .compiled.wrapping import wrap
from .graph import CALLED_AT, next_nodes, nodes_of
from .intercept import tensors_in
from .places import current_origin
from .session import Session

# A replica's weights and inputs come through these, which the calling thread has made.
ENTRANCES = {"BroadcastBackward", "ScatterBackward", "AccumulateGrad"}


def watch(session: Session) -> None:
    wrap(session, "torch.nn.parallel.data_parallel:parallel_apply", apply_and_mark)


def apply_and_mark(apply: Callable[..., list[Any]], *args: Any, **kwargs: Any) -> list[Any]:
    outputs = apply(*args, **kwargs)
    # A single replica runs on the calling thread.
    if len(outputs) > 1:
        places = current_origin("").places
        waiting = [node for tensor in tensors_in(list(leaves_of(outputs))) for node in nodes_of(tensor)]
        while waiting:
            node = waiting.pop()
            if type(node).__name__ not in ENTRANCES and CALLED_AT not in node.metadata:
                node.metadata[CALLED_AT] = places
                waiting += next_nodes(node)
    return outputs


def leaves_of(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves_of(item)
    else:
        yield value
