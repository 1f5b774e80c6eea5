"""Starts an interpreter, for one run or to serve many."""

import ctypes
import os
import sys

# One workspace of the engine's size, which cuBLASLt shares. Every upload is real.
ENVIRONMENT = {
    "CUBLAS_WORKSPACE_CONFIG": ":4096:2:16:8",
    "CUBLASLT_WORKSPACE_SIZE": "1024",
    "TORCH_CUBLASLT_UNIFIED_WORKSPACE": "1",
    # Or newer releases take a workspace for each product, and give it back.
    "TORCH_CUBLAS_WORKSPACE_CACHE": "1",
    "NULLCUDA_LARGEST_UPLOAD": str(1 << 62),
    "TORCHDYNAMO_DISABLE": "1",
    # Runs go side by side, and a process that has threads cannot be forked safely.
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


def main(kit: str, arguments: list[str]) -> None:
    """With no arguments it serves. Otherwise they are the program, a flag and the settings."""
    os.environ.update(ENVIRONMENT)
    # Before PyTorch, whose calls then find these functions first.
    runtime = ctypes.CDLL(os.path.join(kit, "nullcuda", "libcuda.so.1"), ctypes.RTLD_GLOBAL)
    if not runtime.nullcuda_load_nvml():
        raise OSError(f"the simulated GPU's libnvidia-ml.so.1 cannot be loaded from {kit}")
    from . import forked
    from .interpreter import Interpreter

    interpreter = Interpreter()
    sys.stdout.flush()
    interpreter.run(arguments or forked.serve())
