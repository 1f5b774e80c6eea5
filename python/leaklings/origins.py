"""Remembers which op and which of the user's lines made each buffer and each graph node."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import torch
from torch import Tensor

from . import places, torch_internals
from .faults import guarded, pass_on
from .intercept import Call, address_of, is_on_device
from .patches import Patches
from .places import COMPILED, Origin, current_origin
from .torch_internals import next_node_number, running_node

AUTOCAST = "autocast"
PLAINER_NAMES = {"_to_copy": ".to()", "lift_fresh": "torch.tensor"}


@dataclass
class Visit:
    """Whether backward has come to a node. It can be kept after the node has gone."""

    has_happened: bool = False


def visit_to(node: Any) -> Visit:
    try:
        visit: Visit = node.metadata.setdefault("leaklings", Visit())
    except RuntimeError:
        # A `ctx` that has outlived its node.
        return Visit(True)
    return visit


class Origins:
    def __init__(self, patches: Patches) -> None:
        # By address. An entry stays until the next buffer at that address replaces it.
        self.buffers: dict[int, Origin] = {}
        # By sequence number, which each thread counts for itself.
        self.nodes: dict[int, Origin] = {}
        # One of each. An object for every node would make Python's collector run sooner than it does.
        self.known: dict[Origin, Origin] = {}
        # The nodes that the running backward has made, on its own thread, as it recomputes a checkpoint.
        self.recomputed: dict[int, Origin] = {}
        # For a node that was made under `saved_tensors_hooks`, the hook that unpacks what it has saved.
        self.unpack_hooks: dict[int, Callable[[], Any]] = {}
        # Each with the number of the first node that it applies to.
        self.active_hooks: list[tuple[int, Callable[[], Any]]] = []
        # What the compiler is doing, by the thread on which it is at work.
        self.names: dict[int, str] = {}
        self.watch_saved_tensor_hooks(patches)

    def watch_saved_tensor_hooks(self, patches: Patches) -> None:
        @guarded
        def push_and_note(pack: Any, unpack: Any) -> None:
            pass_on(push, pack, unpack)
            hook = weakref.ref(unpack) if type(unpack) is FunctionType else lambda: None
            self.active_hooks.append((next_node_number(), hook))

        @guarded
        def pop_and_note() -> None:
            pass_on(pop)
            del self.active_hooks[-1:]

        push = patches.replace(*torch_internals.PUSH_SAVED_TENSOR_HOOKS, push_and_note)
        pop = patches.replace(*torch_internals.POP_SAVED_TENSOR_HOOKS, pop_and_note)

    @contextmanager
    def named(self, name: str) -> Iterator[None]:
        """This thread's ops go by this name meanwhile, unless they have one already."""
        thread = threading.get_ident()
        is_outermost = thread not in self.names
        self.names.setdefault(thread, name)
        try:
            yield
        finally:
            if is_outermost:
                del self.names[thread]

    def of(self, call: Call) -> Origin:
        """Also notes the node that autograd has just made for the call, if it has."""
        name = call.op.name
        origin = current_origin(PLAINER_NAMES.get(name) or name.strip("_").removeprefix("native_"))
        if threading.get_ident() in self.names:
            return Origin(self.names[threading.get_ident()], origin.places)
        newest = next_node_number() - 1
        if (node := running_node()) is not None:
            visit_to(node).has_happened = True
            if torch.is_grad_enabled():
                self.recomputed.setdefault(newest, origin)
            return Origin("backward", origin.places)

        if name == "_to_copy" and is_cached_by_autocast(call.args[0], call.kwargs.get("dtype")):
            origin = Origin(AUTOCAST, origin.places)
        if threading.get_ident() == places.working_thread:
            self.recomputed.clear()
            self.nodes.setdefault(newest, self.known.setdefault(origin, origin))
            for first, hook in self.active_hooks:
                if newest >= first:
                    self.unpack_hooks[newest] = hook
        return origin

    def note(self, origin: Origin, call: Call, earlier: set[int], results: list[Tensor]) -> None:
        """`earlier` has the addresses of the call's inputs before it ran."""
        for tensor in results:
            if is_on_device(tensor) and (call.op.name == "lift_fresh" or address_of(tensor) not in earlier):
                self.buffers[address_of(tensor)] = origin
        if origin.op == COMPILED and "out" in call.kwargs:
            self.note_reuse(origin, results)

    def note_reuse(self, origin: Origin, written: list[Tensor]) -> None:
        """Compiled code puts a new result in a buffer that it has finished with."""
        if running_node() is not None:
            origin = Origin("backward", origin.places)
        for address in map(address_of, filter(is_on_device, written)):
            if address in self.buffers and self.buffers[address].op == COMPILED:
                self.buffers[address] = origin


def is_cached_by_autocast(tensor: Tensor, dtype: Any) -> bool:
    is_a_weight = tensor.requires_grad and tensor.is_leaf and tensor.dtype == torch.float32
    is_caching = torch.autocast_increment_nesting() > 1 and torch.is_autocast_cache_enabled()
    torch.autocast_decrement_nesting()
    return bool(is_a_weight and is_caching and dtype == torch.get_autocast_dtype("cuda"))
