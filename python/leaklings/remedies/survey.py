"""Watches a job for what its remedies depend on: its models and optimizers, their names, and what it does already."""

import functools
import itertools
import sys
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.weak import WeakIdKeyDictionary

from .. import places, torch_internals
from ..compiled.wrapping import wrap
from ..edges import Edge, is_a, locals_of
from ..faults import guarded, pass_on
from ..outline import Block, Outline
from ..parts import is_on_a_gpu
from ..session import Session
from ..torch_internals import hide_from_dynamo, hide_only_itself_from_dynamo, is_traced_by_dynamo
from . import describe
from .blocks import MODEL
from .facts import Entry, Facts, Model, Optimizer, Trainer
from .names import paths_in, reachable, unwrapped
from .sites import Site, current_sites, current_stack
from .trained import parameters_of

LIGHTNINGS = ["lightning.pytorch", "pytorch_lightning"]


class Survey:
    def __init__(self, session: Session, outline: Outline) -> None:
        self.facts = Facts()
        self.outline = outline
        self.patches = session.patches
        # An `id` may be used again once its object has died, so objects get numbers.
        self.numbers = WeakIdKeyDictionary()
        self.counter = itertools.count()
        # The stack under which each module was made, and the facts of each model's modules and of each optimizer.
        self.made = WeakIdKeyDictionary()
        self.models = WeakIdKeyDictionary()
        self.optimizers = WeakIdKeyDictionary()
        # By thread: the model whose call is under way.
        self.running: dict[int, Model | None] = {}
        # Since the last update: the block of code of each backward, and the optimizers' rates at the last of them.
        self.backwards: list[Block | None] = []
        self.rates: list[object] = []

        self.watch_calls()
        # `deepcopy` and `torch.load` make modules with the second of these.
        for constructor in ["__init__", "__setstate__"]:
            self.before(nn.Module, constructor, self.on_new_module)
        self.before(torch.autograd, "backward", self.on_backward)
        self.before(*torch_internals.INITIALISE_CUDA, self.on_first_use_of_the_gpu)
        self.watch_optimizers()
        wrap(session, torch_internals.COMPILE_GRAPH, self.compile_graph)
        wrap(session, "transformers.trainer:Trainer.__init__", self.make_hugging_faces_trainer)
        for package in LIGHTNINGS:
            wrap(session, f"{package}.trainer.trainer:Trainer.__init__", self.make_lightnings_trainer)

    def before(self, owner: Any, name: str, listener: Callable[..., None]) -> None:
        @hide_only_itself_from_dynamo
        @functools.wraps(function := getattr(owner, name))
        def watched(*args: Any, **kwargs: Any) -> Any:
            if not is_traced_by_dynamo():
                listen(*args[:1])
            return function(*args, **kwargs)

        listen = quietly(listener)
        self.patches.replace(owner, name, watched)

    def number_of(self, value: Any) -> int:
        if value not in self.numbers:
            self.numbers[value] = next(self.counter)
        return int(self.numbers[value])

    def sites(self, also: object = None) -> list[Site]:
        def number_if_wanted(value: Any) -> int | None:
            return self.number_of(value) if value is also or is_a(value, (nn.Module, torch.optim.Optimizer)) else None

        return current_sites(number_if_wanted)

    def on_first_use_of_the_gpu(self) -> None:
        self.facts.first_on_the_gpu = self.sites()
        self.facts.optimizers_before_the_gpu = len(self.facts.optimizers)

    def compile_graph(self, compile: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self.facts.is_compiled = True
        return pass_on(compile, *args, **kwargs)

    # Models.

    def on_new_module(self, module: nn.Module) -> None:
        self.made[module] = current_stack()

    def watch_calls(self) -> None:
        @hide_only_itself_from_dynamo
        def watched(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
            if is_traced_by_dynamo():
                return call_module(module, *args, **kwargs)
            thread = threading.get_ident()
            if self.running.get(thread) or torch_internals.running_node() is not None:
                on_inner_call(module)
                return call_module(module, *args, **kwargs)
            entry = on_outer_call(module, args)
            try:
                output = call_module(module, *args, **kwargs)
            finally:
                self.running[thread] = None
            if entry:
                entry.outputs.add(kind_of_output(output))
            return output

        on_inner_call, on_outer_call = quietly(self.on_inner_call), quietly(self.on_outer_call)
        kind_of_output = quietly(describe.kind_of_output)
        call_module = self.patches.replace(*torch_internals.CALL_MODULE, watched)

    def on_inner_call(self, module: nn.Module) -> None:
        if model := self.models.get(module):
            model.is_under_autocast |= torch.is_autocast_enabled("cuda")
            # Only a checkpoint calls a module during backward.
            model.is_checkpointed |= torch_internals.running_node() is not None

    def on_outer_call(self, called: nn.Module, arguments: tuple[Any, ...]) -> Entry | None:
        if torch_internals.is_a_replica(called) or not is_on_a_gpu(called):
            return None
        if isinstance(called, nn.DataParallel):
            self.facts.replicas = len(called.device_ids)
        module = unwrapped(called)
        if module not in self.models or self.number_of(module) not in self.models[module].entries:
            self.add_entry(module)
        model = self.running[threading.get_ident()] = self.models[module]
        self.on_inner_call(module)
        tensors = itertools.chain(module.parameters(), (it for it in arguments if isinstance(it, torch.Tensor)))
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
            model.builds_a_graph = True
            if model.pretrained and not model.is_in_training_mode:
                model.is_in_training_mode = describe.is_in_training_mode(module)
        return model.entries[self.number_of(module)]

    def add_entry(self, module: nn.Module) -> None:
        owner = owner_of(module)
        model = next((it for it in self.facts.models if it.number == self.number_of(owner)), None)
        if model is None:
            made = {self.made.get(part, ()) for part in owner.modules()}
            model = Model(self.number_of(owner), type(owner).__name__, made, self.sites())
            describe.fill_in(model, owner)
            self.facts.models.append(model)
            self.facts.is_sharded |= any(map(is_sharded, owner.modules()))
        for part in module.modules():
            self.models.setdefault(part, model)
        self.models[module] = model
        is_pytorchs = type(module).forward.__module__.startswith("torch.nn.")
        parameters = set(map(self.number_of, module.parameters()))
        model.entries[self.number_of(module)] = Entry(MODEL + paths_in(owner)[id(module)], is_pytorchs, parameters)

    # Optimizers.

    def watch_optimizers(self) -> None:
        @hide_from_dynamo
        def before_update(optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            if not is_traced_by_dynamo():
                on_update(optimizer, any(map(callable, (*args[1:], *kwargs.values()))))

        on_update = quietly(self.on_update)
        self.before(torch.optim.Optimizer, "__init__", self.on_new_optimizer)
        self.patches.enter_context(register_optimizer_step_pre_hook(before_update))

    def on_new_optimizer(self, optimizer: torch.optim.Optimizer) -> None:
        facts = Optimizer(self.number_of(optimizer), type(optimizer).__name__, {current_stack()})
        facts.makers = self.sites()
        facts.is_pytorchs = type(optimizer).__module__.startswith("torch.optim.")
        facts.is_made_by_the_user = is_called_by_the_user()
        facts.lists = describe.lists_of_parameters(users_variables())
        self.optimizers[optimizer] = facts
        self.facts.optimizers.append(facts)

    def on_backward(self, *_: Any) -> None:
        self.facts.has_run_backward = True
        self.backwards.append(self.block_of_the_caller())
        self.rates = self.current_rates()
        for facts in list(self.optimizers.values()):
            if not facts.sites and not facts.updates:
                facts.sites = self.sites()

    def on_update(self, optimizer: torch.optim.Optimizer, has_a_closure: bool) -> None:
        facts = self.optimizers.get(optimizer)
        if facts is None or not any(parameter.is_cuda for parameter in parameters_of(optimizer)):
            return
        if not facts.updates:
            facts.parameters = {self.number_of(it) for it in parameters_of(optimizer) if it.requires_grad}
            facts.fused = {group["fused"] for group in optimizer.param_groups if "fused" in group}
            facts.foreach = {group["foreach"] for group in optimizer.param_groups if "foreach" in group}
            facts.has_state = any(optimizer.state.values())
        facts.updates += 1
        facts.needs_whole_gradients = facts.needs_whole_gradients or self.what_needs_whole_gradients(has_a_closure)
        self.backwards.clear()

    def what_needs_whole_gradients(self, has_a_closure: bool) -> str | None:
        block = self.block_of_the_caller()
        if len(self.backwards) > 1:
            return "the job accumulates gradients over several backward passes"
        if has_a_closure or block is None or None in self.backwards:
            return "a library makes the job's updates"
        if self.backwards != [block]:
            return "the job may run backward and then leave out the update"
        if self.rates != self.current_rates():
            return "the job sets the learning rate between backward and the update"
        return None

    def current_rates(self) -> list[object]:
        """A rate that is a tensor is not read, and so counts as changed."""
        rates = [group.get("lr") for optimizer in self.optimizers for group in getattr(optimizer, "param_groups", [])]
        return [object() if isinstance(rate, torch.Tensor) else rate for rate in rates]

    def block_of_the_caller(self) -> Block | None:
        """Statements of one block always run together."""
        frame = callers_frame()
        if frame is None or not places.is_own(frame.f_code.co_filename):
            return None
        return self.outline.block_at((frame.f_code.co_filename, frame.f_lineno), frame.f_code.co_name)

    # Trainers.

    def make_hugging_faces_trainer(self, make: Callable[..., None], trainer: Any, *args: Any, **kwargs: Any) -> None:
        pass_on(make, trainer, *args, **kwargs)
        quietly(self.on_hugging_faces_trainer)(trainer.args)

    def on_hugging_faces_trainer(self, arguments: Any) -> None:
        optim = getattr(arguments.optim, "value", arguments.optim)
        self.facts.trainer = Trainer("transformers", self.sites(also=arguments), self.number_of(arguments), optim)

    def make_lightnings_trainer(self, make: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        self.facts.trainer = Trainer("lightning", quietly(self.sites)())
        pass_on(make, *args, **kwargs)


def quietly(listener: Callable[..., Any]) -> Callable[..., Any]:
    """Neither Dynamo nor a tensor subclass sees what it does."""

    @hide_from_dynamo
    def listen(*args: Any) -> Any:
        with torch_internals.without_torch_function():
            return guard(*args)

    guard = guarded(listener)
    return listen


def callers_frame() -> Any:
    """The innermost that is neither PyTorch's nor the probe's."""
    for frame in places.stack(sys._getframe(1)):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package != "torch" and not places.is_probe(frame.f_code.co_filename):
            return frame
    return None


def is_called_by_the_user() -> bool:
    return (frame := callers_frame()) is not None and places.is_own(frame.f_code.co_filename)


def users_variables() -> list[Edge]:
    frames = [frame for frame in places.stack(sys._getframe(1)) if places.is_own(frame.f_code.co_filename)]
    return [variable for frame in frames for variable in [*locals_of(frame), *list(frame.f_globals.items())]]


def owner_of(module: nn.Module) -> nn.Module:
    """The largest of the user's modules that has this one. A job may call `model.encoder`, and never `model`."""
    modules = [unwrapped(value) for _, value in reachable(users_variables()) if is_a_whole_module(value)]
    owners = [it for it in modules if any(part is module for part in it.modules())]
    return max(owners, key=lambda it: len(list(it.modules())), default=module)


def is_a_whole_module(value: Any) -> bool:
    return is_a(value, nn.Module) and torch_internals.is_initialised_module(vars(value))


def is_sharded(module: nn.Module) -> bool:
    return any(kind.__name__ in ("FSDPModule", "FullyShardedDataParallel") for kind in type(module).__mro__)
