"""Sees each op on its way from autograd to the device.

A `TorchDispatchMode` would do that too, but under one PyTorch does fewer things in place, and so
has other peaks. So this gives each op a kernel on a dispatch key, and switches that key on.

No key below autograd is free in every release. `Negative` does the least: it is for the rare view
that is negated lazily, such as `z.conj().imag`, and its own fallback passes other tensors on.
"""

import threading
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import torch_internals
from .faults import guarded, pass_on
from .patches import Patches
from .torch_internals import (
    BELOW_THE_KEY,
    CUDA_KEY,
    WRAPPER_KEYS,
    is_watched,
    watch_this_thread,
    without_torch_function,
)


class Op:
    """What is worth knowing of an op, worked out once."""

    def __init__(self, full_name: str, takes_negated_views: bool) -> None:
        name, _, variant = full_name.removeprefix("aten::").partition(".")
        overload = getattr(getattr(torch.ops.aten, name), variant or "default")
        schema = torch_internals.schema_of(overload)
        self.overload = overload
        self.name = name
        self.takes_negated_views = takes_negated_views
        self.is_random = torch.Tag.nondeterministic_seeded in overload.tags
        self.changes_only_the_view = torch.Tag.inplace_view in overload.tags
        self.argument_names: list[str] = [argument.name for argument in schema.arguments]
        self.tensor_positions = [index for index, it in enumerate(schema.arguments) if str(it.type) == "Tensor"]
        written = [it for it in enumerate(schema.arguments) if it[1].alias_info and it[1].alias_info.is_write]
        self.written: list[tuple[int, str]] = [(index, argument.name) for index, argument in written]


class Call:
    # Whether a tensor subclass does the work, in ways that cannot be repeated on the CPU.
    is_opaque = False

    def __init__(self, op: Op, keys: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.op = op
        self.keys = keys
        self.args = args
        self.kwargs = kwargs
        self.inputs = tensors_in((*args, *kwargs.values()))

    def run(self) -> Any:
        """Passes it on to the device."""
        # `redispatch` refuses a Python number in a tensor's place, as in `x * 2`, so call the op from the top.
        for index in self.op.tensor_positions:
            if index < len(self.args) and not isinstance(self.args[index], Tensor):
                return pass_on(self.op.overload, *self.args, **self.kwargs)
        return pass_on(self.op.overload.redispatch, self.keys & BELOW_THE_KEY, *self.args, **self.kwargs)

    def run_on_plain_copies(self) -> Any:
        """Does what PyTorch's own kernel on the key would: the op gets plain copies of its negated views."""
        args = tuple(map(resolve_negation, self.args))
        kwargs = {name: resolve_negation(value) for name, value in self.kwargs.items()}
        result = pass_on(self.op.overload, *args, **kwargs)
        for view, copy in zip(self.written(), Call(self.op, self.keys, args, kwargs).written()):
            if view is not copy:
                view.copy_(copy)
        return result

    def written(self) -> list[Tensor]:
        """The arguments that it changes."""
        count = len(self.args)
        return tensors_in([self.args[at] if at < count else self.kwargs.get(name) for at, name in self.op.written])


class WrappedCall(Call):
    """One that a dispatch mode or a tensor subclass carries out. PyTorch hides the ops inside it from the key."""

    def __init__(self, call: Call) -> None:
        super().__init__(call.op, call.keys, call.args, call.kwargs)
        self.is_opaque = any(map(torch_internals.is_a_wrapper, self.inputs))
        self.inputs = plain(self.inputs)

    def run(self) -> Any:
        with torch_internals.with_torch_dispatch(True):
            return super().run()

    def written(self) -> list[Tensor]:
        return plain(super().written())


def plain(tensors: list[Tensor]) -> list[Tensor]:
    """Those that have memory of their own, with a `DTensor`'s local part in its place."""
    return [part for part in map(torch_internals.local_part, tensors) if not torch_internals.is_a_wrapper(part)]


def resolve_negation(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [resolve_negation(item) for item in value]
    return pass_on(value.resolve_neg) if isinstance(value, Tensor) else value


def tensors_in(values: Any) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found.extend(tensors_in(value))
    return found


def is_on_device(tensor: Tensor) -> bool:
    return bool(tensor.is_cuda and tensor.layout is torch.strided and not tensor.is_nested)


def address_of(tensor: Tensor) -> int:
    """The address of its whole buffer. `untyped_storage()` would make a Python object that keeps the buffer alive."""
    return int(tensor.data_ptr() - tensor.storage_offset() * tensor.element_size())


Handler = Callable[[Call], Any]


class Interceptor:
    """A kernel on the key for each op, until `patches` is closed."""

    def __init__(self, patches: Patches) -> None:
        self.on_device: Handler = Call.run
        self.on_host: Handler = Call.run
        self.sees_wrapped_calls = False
        # If it is set, it runs the ops of tensor subclasses.
        self.on_subclass: Handler | None = None
        self.ops: dict[str, Op] = {}
        names = ops_to_watch()
        self.take_negated_views = set(filter(torch_internals.has_kernel_on_the_key, names))
        with warnings.catch_warnings():
            # PyTorch warns that those ops had a kernel, though it only fell through.
            warnings.simplefilter("ignore")
            torch_internals.register_on_the_key(((name, partial(self.intercept, name)) for name in names), patches)

    def start(self, on_device: Handler, on_host: Handler, patches: Patches) -> None:
        """Switches the key on, for this thread and all new ones. `on_device` gets each op that may use the device."""

        def start_watched(thread: threading.Thread) -> None:
            watch_this_thread(True)
            start_thread(thread)

        torch_internals.let_higher_order_ops_pass(patches)
        patches.replace(self, "on_device", on_device)
        patches.replace(self, "on_host", on_host)
        # Not `Thread.run`, which subclasses replace.
        start_thread = patches.replace(threading.Thread, "_bootstrap_inner", start_watched)
        patches.callback(watch_this_thread, is_watched())
        watch_this_thread(True)

    @torch_internals.hide_from_dynamo
    def intercept(self, name: str, keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self.handle(name, keys, args, kwargs)
        except Exception as error:
            # A traceback with our frames would keep the op's tensors alive for as long as it lasts.
            del args, kwargs
            raise error.with_traceback(None)  # noqa: B904

    @guarded
    def handle(self, name: str, keys: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        op = self.ops.get(name) or self.ops.setdefault(name, Op(name, name in self.take_negated_views))
        call = Call(op, keys, args, kwargs)
        with without_torch_function():
            if not op.takes_negated_views and any(map(Tensor.is_neg, call.inputs)):
                return call.run_on_plain_copies()
        uses_the_device = keys.has(CUDA_KEY) or getattr(kwargs.get("device"), "type", "") == "cuda"
        if any(map(keys.has, WRAPPER_KEYS)):
            if self.sees_wrapped_calls and uses_the_device and is_watched() and is_wrapped_by_python_alone(call):
                with Unwatched(), without_torch_function(), torch_internals.with_torch_dispatch(False):
                    return self.on_device(WrappedCall(call))
            if self.on_subclass and is_watched() and is_a_subclasses(call):
                with Unwatched():
                    return self.on_subclass(call)
            # `torch.func` does its work with plain ops, which come here in turn.
            if all(isinstance(args[index], Tensor) for index in op.tensor_positions if index < len(args)):
                return call.run()
            with Unwatched():
                return call.run()
        if not is_watched():
            # The key is off for this thread, and only a negated view among the inputs has brought the op here.
            return call.run()
        if torch_internals.is_in_a_fake_kernel() or any(map(torch_internals.is_fake, call.inputs)):
            with Unwatched():
                return call.run()
        # As `Unwatched` does, without its cost at every op.
        watch_this_thread(False)
        try:
            with without_torch_function():
                return self.on_device(call) if uses_the_device else self.on_host(call)
        finally:
            watch_this_thread(True)


def is_wrapped_by_python_alone(call: Call) -> bool:
    is_compiling = torch_internals.is_tracing() or any(map(torch_internals.is_fake, call.inputs))
    return (
        not is_compiling and not torch_internals.is_in_a_fake_kernel() and not any(map(call.keys.has, WRAPPER_KEYS[1:]))
    )


def is_a_subclasses(call: Call) -> bool:
    return any(map(torch_internals.is_a_wrapper, call.inputs)) and is_wrapped_by_python_alone(call)


class Unwatched:
    """For the ops inside an op, and for our own. Excluding the key would leave negated views with the wrong sign."""

    def __enter__(self) -> None:
        self.was_watched = is_watched()
        watch_this_thread(False)

    def __exit__(self, *_: object) -> None:
        watch_this_thread(self.was_watched)


def ops_to_watch() -> set[str]:
    """A library's op does its work with PyTorch's, so those are enough."""
    return {name for name in torch_internals.all_op_names() if name.startswith("aten::")} - ops_to_pass_by()


def ops_to_pass_by() -> set[str]:
    """Views, which take no memory, and the ops that are only made of others."""
    names = torch_internals.ops_registered_for("CompositeImplicitAutograd")
    for key in ["CUDA", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional"]:
        names -= torch_internals.ops_registered_for(key)
    for schema in torch_internals.all_schemas():
        alias = schema.returns[0].alias_info if schema.returns else None
        if alias is not None and not alias.is_write:
            names.add(f"{schema.name}.{schema.overload_name}".rstrip("."))
    # It is a view by its schema, but it is the only op that `torch.tensor(...)` calls.
    names.discard("aten::lift_fresh")
    return names
