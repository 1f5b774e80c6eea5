"""Lets the interceptor see the plain ops inside those of a `DTensor`, or of a functional collective's result.

PyTorch hides from the interceptor's key all that a tensor subclass does, so none of that would get values.
"""

from collections.abc import Callable
from typing import Any

from leaklings import torch_internals
from leaklings.faults import pass_on
from leaklings.intercept import Call, Interceptor, tensors_in
from leaklings.patches import Patches
from leaklings.torch_internals import TorchDispatchMode, with_the_key


class PlainOps(TorchDispatchMode):
    """A mode is the only place that `DTensor`'s dispatcher, which is in C++, passes through with each plain op."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        tensors = tensors_in([*args, *kwargs.values()])
        # `DTensor` works out the shapes of its results with fake tensors.
        if torch_internals.is_tracing() or any(map(torch_internals.is_fake, tensors)):
            return op(*args, **kwargs)
        if any(map(torch_internals.is_a_wrapper, tensors)):
            return NotImplemented
        with with_the_key():
            return op(*args, **kwargs)


def see_inside(interceptor: Interceptor, patches: Patches) -> None:
    def run_with_plain_ops(call: Call) -> Any:
        with torch_internals.under_mode(PlainOps()):
            return call.run()

    def seen(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            if not torch_internals.is_watched():
                return function(*args, **kwargs)
            with with_the_key():
                return pass_on(function, *args, **kwargs)

        return call

    patches.replace(interceptor, "on_subclass", run_with_plain_ops)
    # Views and collectives do not come to the interceptor, and yet a subclass may run ops for them.
    torch_internals.wrap_what_subclasses_run(seen, patches)
