"""Sees what compiled code allocates and writes. Neither goes through PyTorch's dispatcher."""

from collections.abc import Callable
from itertools import chain, repeat
from typing import Any

import torch
from torch import Tensor

from .. import places, torch_internals
from ..faults import guarded, refuse
from ..intercept import is_on_device, tensors_in
from ..places import COMPILED, Place, current_origin, is_own
from ..session import Session
from ..values import MADE_UP_DECISION, MADE_UP_SIZE, Values
from .compiler import Compiler
from .wrapping import wrap

# Inductor names a kernel's arguments by what it does with them. Those of a template have other names.
READ = "in_ptr"
WRITTEN = ("out_ptr", "in_out_ptr")

NO_CPP_WRAPPER = "Inductor's `cpp_wrapper`, which AOTInductor uses too, cannot be simulated; switch it off"


class Kernels:
    def __init__(
        self, session: Session, compiler: Compiler, values: Values | None, on_launch: Callable[[list[Tensor]], None]
    ) -> None:
        """`on_launch` gets the tensors that a kernel may have written."""
        self.origins = session.tracker.origins
        self.compiler = compiler
        self.values = values
        self.on_launch = on_launch
        session.patches.replace(*torch_internals.ALLOCATE_IN_GENERATED_CODE, self.allocate)
        session.patches.replace(places, "lines_behind", lines_behind)
        wrap(session, torch_internals.LAUNCH_GENERATED_KERNEL, self.launch_generated)
        wrap(session, torch_internals.LAUNCH_TRITON_KERNEL, self.launch_handwritten)
        wrap(session, torch_internals.TUNE_TRITON_KERNEL, self.tune)
        if values:
            # Its launches never pass through Python, so what they write could not be known as made up.
            wrap(session, torch_internals.WRITE_CPP_WRAPPER, lambda *_: refuse(NO_CPP_WRAPPER))
            wrap(session, torch_internals.LOAD_TRITON_LAUNCHER, load_launcher)
            self.caveat = session.patches.replace(values, "caveat", self.caveat_unless_compiling)

    def caveat_unless_compiling(self, text: str) -> None:
        """Dynamo formats tensors for the text of its guards, and nothing in the job depends on that."""
        if not (self.compiler.cache.depth and text in (MADE_UP_DECISION, MADE_UP_SIZE)):
            self.caveat(text)

    @torch_internals.hide_from_dynamo
    def allocate(self, shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        """The same buffer, by way of an op. So it has an origin, and a peak or an OOM at it is captured."""
        with torch_internals.without_torch_function(), torch_internals.without_torch_dispatch():
            buffer = torch.empty_strided(shape, strides, dtype=dtype, device="cuda")
            if self.values:
                self.values.note([buffer], True)
        return buffer

    def launch_generated(self, launch: Callable[..., Any], kernel: Any, *args: Any, **kwargs: Any) -> Any:
        with self.compiler.at_work("autotuning"):
            result = launch(kernel, *args, **kwargs)
        self.note_generated(kernel, args)
        return result

    @guarded
    def note_generated(self, kernel: Any, args: tuple[Any, ...]) -> None:
        named = list(zip(chain(torch_internals.tensor_names_of(kernel), repeat("")), args))
        written = [value for name, value in named if name.startswith(WRITTEN)]
        self.note(written, [value for name, value in named if not name.startswith(READ)])

    def launch_handwritten(self, launch: Callable[..., Any], kernel: Any, *args: Any, **kwargs: Any) -> Any:
        with self.compiler.at_work("Triton"):
            result = launch(kernel, *args, **kwargs)
        if not kwargs.get("warmup"):
            self.note([], [*args, *kwargs.values()])
        return result

    def tune(self, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with self.compiler.at_work("autotuning"):
            result = run(*args, **kwargs)
        # The launches inside it were the compiler's, but for the last.
        self.on_launch([])
        return result

    @guarded
    def note(self, written: list[Any], perhaps_written: list[Any]) -> None:
        """What is surely written gets made-up values. The rest may be an input, and stays."""
        with torch_internals.without_torch_function():
            outputs, suspects = device_tensors_in(written), device_tensors_in(perhaps_written)
            if outputs:
                self.origins.note_reuse(current_origin(COMPILED), outputs)
            if self.values:
                self.values.note(suspects, True)
                self.values.invent(outputs)
            self.on_launch(suspects)


def load_launcher(load: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return load(*args, **kwargs)
    except ImportError as error:
        if missing := str(error).partition("undefined symbol: cu")[2]:
            refuse(f"this release of Triton needs `cu{missing}`, which the simulated GPU lacks")
        raise


def device_tensors_in(arguments: list[Any]) -> list[Tensor]:
    """Triton's descriptors and its reinterpreted tensors have theirs in `base`."""
    return list(filter(is_on_device, tensors_in([getattr(value, "base", value) for value in arguments])))


def lines_behind(file: str, line: int) -> list[Place]:
    """The user's lines that a line of generated code was compiled from, innermost first.

    What backward makes is put down to the call of `backward`, as it is in eager mode.
    """
    if torch_internals.running_node() is not None:
        return []
    return [place for place in torch_internals.source_of_generated_line(file, line) if is_own(place[0])]
