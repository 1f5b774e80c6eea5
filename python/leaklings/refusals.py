"""Stops a simulated run where it reaches past PyTorch, for something that the null runtime cannot do."""

import ctypes
import re
from types import ModuleType
from typing import Any, NoReturn

from .faults import refuse
from .session import Session

# How PyTorch and the loader complain of a driver, a runtime or a NCCL that lacks something.
LACKING = re.compile(r"undefined symbol: (cu|nccl|nvml)\w+|INTERNAL ASSERT FAILED at \S*(cuda|nccl).*", re.I)


def listen() -> None:
    ctypes.CDLL(None).nullcuda_on_refusal(on_refusal)


@ctypes.CFUNCTYPE(None, ctypes.c_char_p)
def on_refusal(reason: bytes) -> None:
    refuse(reason.decode())


def install(session: Session) -> None:
    """For an exercise. Its numbers are checked, so it also cannot have what would run and compute nothing."""

    def refuse_triton(jit: ModuleType) -> None:
        # At `kernel[grid](...)`, since libraries define kernels that they never launch.
        session.patches.replace(jit.KernelInterface, "__getitem__", launch_triton)

    def refuse_cuda_graphs(graphs: ModuleType) -> None:
        session.patches.replace(graphs.CUDAGraph, "capture_begin", capture_graph)

    listen()
    session.finder.after_import("triton.runtime.jit", refuse_triton)
    session.finder.after_import("torch.cuda.graphs", refuse_cuda_graphs)


def launch_triton(kernel: Any, grid: Any) -> NoReturn:
    refuse("Triton's kernels compute nothing on the simulated GPU, so an exercise cannot use them")


def capture_graph(*args: Any, **kwargs: Any) -> NoReturn:
    refuse("a CUDA graph computes nothing on the simulated GPU, so an exercise cannot use one")


def lacking_in(error: BaseException) -> str | None:
    """What the simulation lacks, if that has caused an error of the script's."""
    if "cuDNN version" in str(error) and "is not compatible with devices" in str(error):
        return "this PyTorch's cuDNN does not run on that card; name a Python with a build for CUDA 12.6 or older"
    found = LACKING.search(str(error))
    return found and f"this needs something that the simulated GPU lacks: {found[0]}"
