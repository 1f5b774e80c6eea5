"""CUDA extensions, such as torchvision's. Their tensors are PyTorch's, but their kernels compute nothing."""

import ctypes
import os
from collections.abc import Callable
from typing import Any

from .faults import guarded

# The probe follows what these libraries' kernels write.
FOLLOWED = ("libtorch", "libc10", "libbitsandbytes")

# The null runtime keeps a pointer to it.
listener: Any = None


def listen(caveat: Callable[[str], None]) -> None:
    global listener

    @guarded
    def on_kernel(library: bytes) -> None:
        folder, name = os.path.split(os.fsdecode(library))
        if not name.startswith(FOLLOWED):
            caveat(
                f"The kernels of the CUDA extension `{os.path.basename(folder)}/{name}` computed nothing. "
                "If a size or a decision depends on their results, a real run may need more or less."
            )

    listener = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(on_kernel)
    ctypes.CDLL(None).nullcuda_on_new_kernel(listener)
