"""A breadth-first walk from some variables to the tensors that they reach, with the path to each."""

import gc
import re
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby
from types import FrameType, FunctionType, ModuleType, TracebackType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import bulk
from .edges import ANY_ITEM, LEAVES, attributes_of, edges_of, is_a, is_a_kind_of_node, items_of_a_long_collection
from .places import is_own_module, is_probe, is_probe_module
from .schema import Role
from .torch_internals import SavedTensor, is_a_parameter, is_fake, is_initialised_module

RUNNING = "the running call's tensors"
# So many items of a long collection are looked through at once.
BATCH = 1024


class Trail(NamedTuple):
    """An object, and the way to it."""

    value: Any
    label: str
    before: "Trail | None" = None
    # For a variable, the function whose local it is; empty for a global.
    scope: str | None = None

    def steps(self) -> list["Trail"]:
        """From the variable on."""
        steps = []
        trail: Trail | None = self
        while trail is not None:
            steps.append(trail)
            trail = trail.before
        return steps[::-1]


@dataclass
class Path:
    """A trail as a reader expects it. All the tensors of one list have the same, such as `losses[*]`."""

    text: str
    role: Role
    is_through_a_traceback: bool
    steps: list[Trail]


def path_of(trail: Trail, is_the_scripts: bool) -> Path:
    steps = trail.steps()
    is_through_a_traceback = any(is_a(step.value, TracebackType) for step in steps)
    if not is_the_scripts:
        steps = from_own_object(steps)
    role: Role = "other"
    ending = ""
    optimizer = next((at for at, step in enumerate(steps) if is_a(step.value, torch.optim.Optimizer)), None)
    model = next((at for at, step in enumerate(steps) if is_a(step.value, torch.nn.Module)), None)
    # bitsandbytes keeps a quantized weight's scales beside it.
    is_a_scale = model is not None and any(step.label in (".quant_state", ".SCB") for step in steps)
    if is_a_parameter(trail.value) or is_a_scale:
        role = "parameter"
    if optimizer is not None and len(steps) > optimizer + 2:
        is_state = any(step.label in (".state", ".name2qmap") for step in steps[optimizer:]) and role != "parameter"
        role = "optimizer_state" if is_state else "parameter"
        steps, ending = steps[: optimizer + 1], ".state" if is_state else ".param_groups"
    elif model is not None and role == "parameter":
        steps, ending = steps[: model + 1], ".parameters()"

    text = "".join(map(label_of, steps)) + ending
    text = re.sub(r"(\[\*\])+", ANY_ITEM, text.replace(f"lru_cache{ANY_ITEM}", "lru_cache"))
    if steps[0].label == RUNNING and role == "other":
        text = RUNNING
    elif steps[0].scope:
        text += f" (in {steps[0].scope})"
    return Path(text, role, is_through_a_traceback, steps)


def from_own_object(steps: list[Trail]) -> list[Trail]:
    """A library's way to the user's object is long and tells nothing, so the path begins at that object."""
    for at, step in enumerate(steps):
        if is_own_module(vars(type(step.value)).get("__module__")):
            return [Trail(step.value, type(step.value).__name__), *steps[at + 1 :]]
    return steps


def label_of(step: Trail) -> str:
    """A model that is only an item of something is given its class's name."""
    is_unnamed = step.before is not None and step.label in ("", ANY_ITEM, " → lru_cache")
    if (
        is_unnamed
        and is_a(step.value, torch.nn.Module)
        and not is_a(step.before and step.before.value, torch.nn.Module)
    ):
        return f"{step.label} → {type(step.value).__name__}"
    return step.label


def count_layers(value: Any) -> int:
    is_a_whole_module = is_a(value, torch.nn.Module) and is_initialised_module(attributes_of(value))
    return sum(1 for _ in torch.nn.Module.modules(value)) if is_a_whole_module else 0


def is_a_kind_of_handle(kind: type) -> bool:
    return issubclass(kind, (Tensor, torch.UntypedStorage)) or is_a_kind_of_node(kind)


def is_more_than_data(kind: type) -> bool:
    """The walk follows other references of these than the collector does."""
    return issubclass(kind, (type, FunctionType, ModuleType, FrameType, SavedTensor)) or is_a_kind_of_handle(kind)


class Walk:
    def __init__(self, most_objects: float = float("inf")) -> None:
        self.seen: dict[int, Any] = {}
        # The ids of data that has been found, in bulk, to lead to no tensor.
        self.plain: set[int] = set()
        self.most_objects = most_objects
        self.enters_libraries = False
        self.is_allowed: Callable[[Any], bool] = lambda value: True

    def handles(self, variables: Iterable[Trail]) -> list[Trail]:
        """Each reference to a tensor or a node, the one that best names it first."""
        found: list[Trail] = []
        variables_own: list[Trail] = []
        waiting: deque[Trail] = deque()
        # The shortest way to a weight is often through the optimizer, but a reader expects the model.
        later: deque[Trail] = deque()
        # Parts of long collections. Each waits for the one before, which may meet all that their items share.
        batches: deque[tuple[Trail, list[Any]]] = deque()

        def meet(trail: Trail) -> None:
            value = trail.value
            if not self.is_allowed(value) or (is_a(value, Tensor) and is_fake(value)):
                return
            if is_a_kind_of_handle(type(value)):
                # `losses[*]` says more than `loss`, which is only the last of them.
                (variables_own if trail.before is None else found).append(trail)
            if self.is_new(value):
                self.seen[id(value)] = value
                is_a_detour = is_a(value, (torch.optim.Optimizer, BaseException))
                (later if is_a_detour else waiting).append(trail)

        def follow(trail: Trail, edges: Iterable[tuple[str, Any]]) -> None:
            for label, value in edges:
                is_empty = type(value) in (dict, list, set, OrderedDict) and not value
                if not is_empty and not is_a(value, LEAVES):
                    meet(Trail(value, label, trail))

        def enter(trail: Trail) -> None:
            if items := items_of_a_long_collection(trail.value):
                batches.extend((trail, items[at : at + BATCH]) for at in range(0, len(items), BATCH))
            else:
                follow(trail, edges_of(trail.value))

        def drain(with_detours: bool = False) -> None:
            while len(self.seen) + len(self.plain) < self.most_objects:
                if waiting:
                    enter(waiting.popleft())
                elif batches:
                    trail, items = batches.popleft()
                    if not self.pass_over(items):
                        follow(trail, ((ANY_ITEM, item) for item in items))
                elif later and with_detours:
                    enter(later.popleft())
                else:
                    return

        # A layer is named after its whole model, and not after the `self` or the `layer` of some call.
        for _, of_one_scope in groupby(variables, key=lambda variable: variable.scope):
            for variable in sorted(of_one_scope, key=lambda variable: -count_layers(variable.value)):
                if not is_a(variable.value, LEAVES):
                    meet(variable)
                if is_a(variable.value, torch.nn.Module):
                    drain()
            drain()
        drain(with_detours=True)
        return found + variables_own

    def pass_over(self, items: list[Any]) -> bool:
        """Whether all that they reach is mere data, as in a data set. It is then never visited one by one."""
        reached: set[int] = set()
        while items:
            fresh = bulk.by_id(items)
            for value in bulk.of_kinds(fresh.values(), is_more_than_data):
                if is_a_kind_of_handle(type(value)) or (not is_a(value, LEAVES) and self.is_new(value)):
                    return False
                del fresh[id(value)]
            for known in [self.seen, self.plain, reached]:
                for key in list(filter(known.__contains__, fresh)):
                    del fresh[key]
            reached.update(fresh)
            items = gc.get_referents(*fresh.values())
        self.plain |= reached
        return True

    def is_new(self, value: Any) -> bool:
        return id(value) not in self.seen and id(value) not in self.plain and self.may_enter(value)

    def may_enter(self, value: Any) -> bool:
        # A module's globals are variables in their own right.
        if type(value) is dict and "__name__" in value and "__spec__" in value:
            return False
        if is_a(value, type):
            return self.enters_libraries or is_own_module(vars(value).get("__module__"))
        if type(value) is FunctionType:
            return not is_probe(value.__code__.co_filename)
        return not is_probe_module(vars(type(value)).get("__module__"))
