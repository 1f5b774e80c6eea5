"""Stops a simulated run where it reaches past PyTorch, for something that the null runtime cannot do."""

import ctypes
from types import ModuleType
from typing import Any, NoReturn

from .faults import refuse
from .session import Session


def install(session: Session) -> None:
    def refuse_triton(jit: ModuleType) -> None:
        # At `kernel[grid](...)`, since libraries define kernels that they never launch.
        session.patches.replace(jit.KernelInterface, "__getitem__", launch_triton)

    ctypes.CDLL(None).nullcuda_on_refusal(on_refusal)
    session.finder.after_import("triton.runtime.jit", refuse_triton)


@ctypes.CFUNCTYPE(None, ctypes.c_char_p)
def on_refusal(reason: bytes) -> None:
    refuse(reason.decode())


def launch_triton(kernel: Any, grid: Any) -> NoReturn:
    refuse("Triton's kernels cannot be simulated; switch that part off, or use a GPU")
