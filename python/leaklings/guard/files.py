"""For a library that changes files without the C library, and so would be refused."""

import os
from types import ModuleType
from typing import Any


def redirect_safetensors(module: ModuleType) -> None:
    """It renames its file into place by a system call of its own, so it has to be given the copy's path."""
    serialize_file = module.serialize_file

    def to_the_copy(tensors: Any, filename: Any, *args: Any, **kwargs: Any) -> Any:
        with open(filename, "wb") as file:
            copy = os.readlink(f"/proc/self/fd/{file.fileno()}")
        return serialize_file(tensors, copy, *args, **kwargs)

    module.serialize_file = to_the_copy  # type: ignore[attr-defined]
