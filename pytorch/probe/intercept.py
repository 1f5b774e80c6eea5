"""Sees each op on its way from autograd to the device.

A `TorchDispatchMode` would do that too, but under one PyTorch does fewer things in place, and so
has other peaks. This uses a dispatch key that PyTorch reserves and leaves empty.
"""

import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .faults import guarded, pass_on

KEY_NAME = "Fake"
KEY = torch._C._parse_dispatch_key(KEY_NAME)
ONLY_THE_KEY = torch._C.DispatchKeySet(KEY)
BELOW_THE_KEY = torch._C._dispatch_keyset_full_after(KEY)


class Op:
    """What is worth knowing of an op, worked out once."""

    def __init__(self, overload: Any) -> None:
        schema = overload._schema
        self.overload = overload
        self.name: str = overload._opname
        self.is_pytorchs = overload.namespace == "aten"
        self.is_random = torch.Tag.nondeterministic_seeded in overload.tags
        self.changes_only_the_view = torch.Tag.inplace_view in overload.tags
        self.tensor_positions = [index for index, it in enumerate(schema.arguments) if str(it.type) == "Tensor"]
        written = [it for it in enumerate(schema.arguments) if it[1].alias_info and it[1].alias_info.is_write]
        self.written: list[tuple[int, str]] = [(index, argument.name) for index, argument in written]


class Call:
    def __init__(self, op: Op, keys: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.op = op
        self.keys = keys
        self.args = args
        self.kwargs = kwargs
        self.inputs = tensors_in((*args, *kwargs.values()))

    def run(self) -> Any:
        """Passes it on to the device."""
        # A number that stands for a tensor, as in `x * 2`, is accepted only at the front door.
        for index in self.op.tensor_positions:
            if index < len(self.args) and not isinstance(self.args[index], Tensor):
                return pass_on(self.op.overload, *self.args, **self.kwargs)
        return pass_on(self.op.overload.redispatch, self.keys & BELOW_THE_KEY, *self.args, **self.kwargs)

    def written(self) -> list[Tensor]:
        """The arguments that it changes."""
        count = len(self.args)
        return tensors_in([self.args[at] if at < count else self.kwargs.get(name) for at, name in self.op.written])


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
    """That of its whole buffer. Asking for its storage would make an object that counts as an owner."""
    return int(tensor.data_ptr() - tensor.storage_offset() * tensor.element_size())


class Interceptor:
    """Gives `handler` each op that may use the device, on all threads, and `on_host` the rest."""

    def __init__(self, handler: Callable[[Call], Any]) -> None:
        self.handler = handler
        self.on_host: Callable[[Call], Any] = Call.run
        self.ops: dict[Any, Op] = {}
        # The registrations last as long as these do.
        self.libraries = [torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")]
        self.libraries[0].fallback(self.intercept, KEY_NAME, with_keyset=True)
        for name in ops_to_pass_by():
            self.libraries[1].m.impl(name, KEY_NAME, torch.library.fallthrough_kernel)

        start_thread = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

        def start_watched(thread: threading.Thread) -> None:
            watch_this_thread(True)
            start_thread(thread)

        threading.Thread._bootstrap_inner = start_watched  # type: ignore[attr-defined]
        watch_this_thread(True)

    def intercept(self, keys: Any, overload: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self.handle(keys, overload, args, kwargs)
        except Exception as error:
            # A traceback with our frames would keep the op's tensors alive for as long as it lasts.
            del args, kwargs
            raise error.with_traceback(None)  # noqa: B904

    @guarded
    def handle(self, keys: Any, overload: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        op = self.ops.get(overload) or self.ops.setdefault(overload, Op(overload))
        call = Call(op, keys, args, kwargs)
        # A tensor subclass or a library's op does its work with plain ops, which come here in turn.
        if keys.has(torch._C.DispatchKey.Python) or not op.is_pytorchs:
            if all(isinstance(args[index], Tensor) for index in op.tensor_positions if index < len(args)):
                return call.run()
            with torch._C._ExcludeDispatchKeyGuard(ONLY_THE_KEY):
                return call.run()
        with torch._C._ExcludeDispatchKeyGuard(ONLY_THE_KEY), torch._C.DisableTorchFunction():
            is_ours = keys.has(torch._C.DispatchKey.CUDA) or getattr(kwargs.get("device"), "type", "") == "cuda"
            return self.handler(call) if is_ours else self.on_host(call)


def watch_this_thread(is_on: bool) -> None:
    torch._C._dispatch_tls_set_dispatch_key_included(KEY, is_on)


def ops_to_pass_by() -> set[str]:
    """Views, which take no memory, and the ops that are only made of others."""
    having = torch._C._dispatch_get_registrations_for_dispatch_key
    names = set(having("CompositeImplicitAutograd"))
    for key in ["CUDA", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional"]:
        names -= set(having(key))
    for schema in torch._C._jit_get_all_schemas():
        alias = schema.returns[0].alias_info if schema.returns else None
        if alias is not None and not alias.is_write:
            names.add(f"{schema.name}.{schema.overload_name}".rstrip("."))
    # This is the only sign of a `torch.tensor(...)`.
    names.discard("aten::lift_fresh")
    return {name for name in names & set(torch._C._dispatch_get_all_op_names()) if name.startswith("aten::")}
