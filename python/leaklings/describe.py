"""Tells the profiler about this Python. It runs alone, on any Python 3, and imports no PyTorch."""

import ctypes
import json
import os
import runpy
import sys
from importlib.util import find_spec


def has_gpu() -> bool:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


def folders() -> "list[str]":
    """All that it reads in order to run."""
    inside = [os.path.join(top, name) for top in {sys.prefix, sys.base_prefix} for name in ["lib", "pyvenv.cfg"]]
    return sys.path + inside + ([os.path.dirname(spec.origin)] if spec and spec.origin else [])


spec = find_spec("torch")
build = runpy.run_path(os.path.join(os.path.dirname(spec.origin), "version.py")) if spec and spec.origin else {}
answer = {
    "version": sys.version_info[:2],
    "pytorch": build.get("__version__"),
    "has_cuda_build": bool(build.get("cuda")),
    "has_gpu": has_gpu(),
    "executable": sys.executable,
    "folders": folders(),
}
print(json.dumps(answer))
