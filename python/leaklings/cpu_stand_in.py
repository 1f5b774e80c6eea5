"""The CPU stands in for a library that is not simulated, such as cuFFT. Where it cannot, the run stops."""

import re
from collections.abc import Callable
from typing import Any

import torch

from .faults import refuse
from .intercept import Call

# These say nothing about the script: a GPU has a kernel for the same call.
NO_CPU_KERNEL = re.compile(r"with arguments from the 'CPU' backend|FFT doesn't support tensors of type: (Complex)?Half")


def stand_in(call: Call, on_cpu: Callable[[Call], Any]) -> Any:
    name = call.op.name
    if name.startswith("_to_sparse") or any(tensor.layout is not torch.strided for tensor in call.inputs):
        refuse(f"`{name}` with a sparse tensor cannot be simulated; use dense tensors or indices, or a real GPU")
    try:
        return on_cpu(call)
    except RuntimeError as error:
        if NO_CPU_KERNEL.search(str(error)):
            refuse(f"`{name}` needs a CUDA library that is not simulated, and the CPU has no kernel for this call")
        raise
