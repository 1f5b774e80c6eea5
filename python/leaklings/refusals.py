"""Stops a simulated run where it reaches past PyTorch, for something that the null runtime cannot do."""

import ctypes
import itertools
import re
import traceback
from types import FrameType, ModuleType
from typing import Any, NoReturn

from .faults import refuse
from .places import is_own
from .session import Session

# How the loader, PyTorch and other libraries complain of what the simulated GPU lacks, and what that means.
LACKING = {
    r"undefined symbol: ((?:cu|nccl|nvml)\w+)": "this needs `{}`, which the simulated GPU lacks",
    r'INTERNAL ASSERT FAILED at "?\S*?([^/\s]*(?i:cuda|nccl)[^"\s]*)': (
        "PyTorch's `{}` needs something that the simulated GPU lacks"
    ),
    r"^NVMLError_(?:FunctionNotFound|LibraryNotFound)": (
        "NVML cannot be asked about the simulated GPU; switch that part off, or ask `torch.cuda.mem_get_info`"
    ),
    r"^FileNotFoundError: .*'nvidia-smi'": "`nvidia-smi` cannot be asked about the simulated GPU; switch that part off",
    r"^OSError: CUDA_HOME environment variable is not set": (
        "a CUDA extension cannot be built without `nvcc`, which the simulated GPU lacks; "
        "install CUDA's toolkit and set CUDA_HOME, or switch the extension off"
    ),
    r"cuDNN version.*is not compatible with devices": (
        "this PyTorch's cuDNN does not run on that card; name a Python with a build for CUDA 12.6 or older"
    ),
}
# A library with a CUDA runtime of its own, such as CuPy, finds no driver that it can use.
NO_DRIVER = re.compile(r"cudaError(NotSupported|InsufficientDriver|CallRequiresNewerDriver)")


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
    # Libraries raise an error of their own from that of an import, and so does the compiler.
    causes = [error]
    while (cause := causes[-1].__cause__) is not None and cause not in causes:
        causes.append(cause)
    return next(filter(None, map(lacking_in_one, causes)), None)


def lacking_in_one(error: BaseException) -> str | None:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    message = f"{type(error).__name__}: {error}"
    for pattern, reason in LACKING.items():
        if found := re.search(pattern, message, re.DOTALL):
            return reason.format(*found.groups())
    if NO_DRIVER.search(message):
        return f"{library_called(frames)} uses CUDA without PyTorch, which cannot be simulated; switch that part off"
    return None


def library_called(frames: list[FrameType]) -> str:
    """The package that the user's innermost line has called."""
    called = [frame for caller, frame in itertools.pairwise(frames) if is_own(caller.f_code.co_filename)]
    name = called[-1].f_globals.get("__name__") if called else None
    return f"`{name.partition('.')[0]}`" if name else "a library"
