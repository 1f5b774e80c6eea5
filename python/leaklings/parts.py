"""Gets round the parts of a training step: the calls of modules, backward, clipping, and the optimizers' updates."""

import functools
import threading
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

from . import places, torch_internals
from .aliases import is_small
from .faults import guarded
from .patches import Patches
from .skim import Skimmer
from .torch_internals import BACKWARD, hide_from_dynamo, hide_only_itself_from_dynamo, is_traced_by_dynamo


class Listener(Protocol):
    def before_model_call(self, module: torch.nn.Module, arguments: tuple[Any, ...]) -> None: ...
    def on_model_call(self, kind: type) -> None: ...
    def on_update(self) -> None: ...
    def can_skim(self, is_a_module: bool) -> bool: ...


class Parts:
    def __init__(self, listener: Listener, skimmer: Skimmer, patches: Patches) -> None:
        self.listener = listener
        self.skimmer = skimmer
        # By thread: the calls of modules that are under way. A loop inside one is over layers, and not over steps.
        self.depths: Counter[int] = Counter()
        # Whether compiled code has updated the weights, and that is yet to be counted.
        self.has_compiled_update = False
        self.optimizers = 0
        # As the last backward began.
        self.next_node = 0
        # The optimizers' parameters whose gradients are small enough to have values.
        self.small_parameters: dict[int, weakref.ref[Tensor]] = {}
        self.watch_modules(patches)
        self.watch_function([torch.autograd], BACKWARD, patches)
        self.watch_function([torch.nn.utils, torch.nn.utils.clip_grad], "clip_grad_norm_", patches)
        self.watch_optimizers(patches)

    def watch_modules(self, patches: Patches) -> None:
        skimmer, listener = self.skimmer, self.listener

        @hide_only_itself_from_dynamo
        def watched(module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
            if is_traced_by_dynamo() or skimmer.is_in_a_part_without_values:
                return call_module(module, *args, **kwargs)
            ops, thread = skimmer.steps.ops, threading.get_ident()
            # `DataParallel`'s threads work for a call that is under way.
            is_outermost = not self.depths[thread] and not self.depths[places.working_thread]
            part = self.begin_call(module, (*args, *kwargs.values()), is_outermost)
            self.depths[thread] += 1
            try:
                if part is None:
                    result = call_module(module, *args, **kwargs)
                else:
                    result = skimmer.run(part, call_module, (module, *args), kwargs)
            finally:
                self.depths[thread] -= 1
            if is_outermost and thread == places.working_thread and skimmer.steps.ops > ops:
                listener.on_model_call(type(module))
            return result

        call_module = patches.replace(*torch_internals.CALL_MODULE, watched)

    @guarded
    def begin_call(self, module: torch.nn.Module, arguments: tuple[Any, ...], is_outermost: bool) -> Any:
        if is_outermost and torch_internals.running_node() is None and not torch_internals.is_transformed():
            # A loader's thread may call modules too, on the host.
            if threading.get_ident() != places.working_thread and is_on_a_gpu(module):
                places.working_thread = threading.get_ident()
            self.listener.before_model_call(module, arguments)
        if torch_internals.is_a_replica(module):
            # Its thread is always watched, and must find its inputs' values.
            self.skimmer.keep_values()
        if isinstance(module, torch.nn.parallel.DistributedDataParallel):
            # Its first call after a reduction reads the buckets' order back, and under `no_sync` that is any call.
            self.skimmer.keep_values()
            return None
        if not self.listener.can_skim(is_a_module=True):
            return None
        # A hook may keep what it sees.
        name = id(module), type(module), module.training, torch_internals.count_hooks(module)
        return self.skimmer.part(name, arguments)

    def watch_function(self, owners: list[Any], name: str, patches: Patches) -> None:
        """For one that works on all the gradients."""

        @hide_only_itself_from_dynamo
        @functools.wraps(function := getattr(owners[0], name))
        def watched(*args: Any, **kwargs: Any) -> Any:
            part = None if is_traced_by_dynamo() else self.part_at_this_line(name)
            if part is None:
                return function(*args, **kwargs)
            result = self.skimmer.run(part, function, args, kwargs)
            if part.needs_values is False and name == BACKWARD:
                self.note_gradients()
            return result

        for owner in owners:
            patches.replace(owner, name, watched)

    @guarded
    def part_at_this_line(self, name: object) -> Any:
        is_nested = self.skimmer.is_in_a_part_without_values or torch_internals.running_node() is not None
        if is_nested or not self.listener.can_skim(is_a_module=False):
            return None
        if name == BACKWARD:
            # A graph of another size may have other ops.
            first, self.next_node = self.next_node, torch_internals.next_node_number()
            name = name, self.next_node - first
        return self.skimmer.part((name, places.current_place()), ())

    @guarded
    def note_gradients(self) -> None:
        """No op has told that they are made up."""
        if self.skimmer.values:
            with torch_internals.without_torch_function():
                parameters = [it for reference in self.small_parameters.values() if (it := reference()) is not None]
                self.skimmer.values.note([it.grad for it in parameters if it.grad is not None], True)

    def watch_optimizers(self, patches: Patches) -> None:
        @hide_from_dynamo
        def after_update(*_: Any) -> None:
            if is_traced_by_dynamo():
                # Dynamo can compile an assignment, where a call would break the graph.
                self.has_compiled_update = True
            else:
                self.listener.on_update()

        def with_hooks(step: Callable[..., Any]) -> Any:
            @hide_only_itself_from_dynamo
            @functools.wraps(step)
            def watched(optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
                # A closure has the rest of the step in it.
                is_plain = not is_traced_by_dynamo() and not any(map(callable, (*args, *kwargs.values())))
                part = self.part_at_this_line(id(optimizer)) if is_plain else None
                if part is None:
                    return step(optimizer, *args, **kwargs)
                return self.skimmer.run(part, step, (optimizer, *args), kwargs)

            return add_hooks(watched)

        def add_and_note(optimizer: Any, group: dict[str, Any]) -> None:
            add_group(optimizer, group)
            if not is_traced_by_dynamo():
                self.note_parameters(optimizer.param_groups[-1]["params"])

        patches.enter_context(register_optimizer_step_post_hook(after_update))
        add_hooks = patches.replace(torch.optim.Optimizer, "profile_hook_step", staticmethod(with_hooks))
        add_group = patches.replace(torch.optim.Optimizer, "add_param_group", add_and_note)

    @guarded
    def note_parameters(self, parameters: list[Tensor]) -> None:
        self.optimizers += 1
        with torch_internals.without_torch_function():
            plain = [it for it in parameters if type(it) is torch.nn.Parameter and is_small(it)]
        alive = {key: reference for key, reference in self.small_parameters.items() if reference() is not None}
        self.small_parameters = alive | {id(parameter): weakref.ref(parameter) for parameter in plain}

    def catch_up_on_updates(self) -> None:
        if self.has_compiled_update:
            self.has_compiled_update = False
            self.listener.on_update()


def is_on_a_gpu(module: torch.nn.Module) -> bool:
    with torch_internals.without_torch_function():
        return any(parameter.is_cuda for parameter in torch.nn.Module.parameters(module))
