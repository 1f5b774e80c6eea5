"""Stops a simulated run where it reaches past PyTorch, for something that the null runtime cannot do."""

import ctypes
from types import ModuleType
from typing import Any, NoReturn

from .faults import refuse
from .imports import Action


@ctypes.CFUNCTYPE(None, ctypes.c_char_p)
def on_refusal(reason: bytes) -> None:
    refuse(reason.decode())


def listen_to_the_runtime() -> None:
    ctypes.CDLL(None).nullcuda_on_refusal(on_refusal)


def refuse_triton(jit: ModuleType) -> None:
    """At `kernel[grid](...)`. Libraries define kernels that they never launch."""

    def launch(kernel: Any, grid: Any) -> NoReturn:
        refuse("Triton's kernels cannot be simulated; switch that part off, or use a GPU")

    jit.KernelInterface.__getitem__ = launch


AFTER_IMPORT: dict[str, Action] = {"triton.runtime.jit": refuse_triton}
