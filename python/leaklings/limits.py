"""Switches off what cannot be simulated or watched, and says so wherever the script asks for it."""

import os
from collections.abc import Callable
from typing import Any

import torch

from . import torch_internals
from .faults import refuse
from .patches import Patches

Caveat = Callable[[str], None]

EAGER = "`torch.compile` was switched off, so the figures are those of eager mode. Compiled code often needs less."
FIXED_SEGMENTS = (
    "`expandable_segments` cannot be simulated, and was switched off. Requested bytes are the same; "
    "allocated and reserved ones are those of the usual allocator."
)


def run_eagerly(caveat: Caveat, patches: Patches) -> None:
    def compile_nothing(model: Any = None, **options: Any) -> Any:
        # Libraries decorate functions as they are imported, whether or not those will be used.
        if model is not None and not is_from_a_library(model):
            caveat(EAGER)
        return compile_nothing if model is None else compile_for_real(model, disable=True)

    compile_for_real = patches.replace(torch, "compile", compile_nothing)


def is_from_a_library(model: Any) -> bool:
    code = getattr(model, "__code__", None)
    return code is not None and "-packages" in code.co_filename


def fit_to_the_simulation(caveat: Caveat, patches: Patches) -> None:
    if torch.cuda.get_allocator_backend() != "native":
        refuse("only PyTorch's own allocator can be simulated; take `backend:` out of its settings")
    switch_cudnn_off(patches)
    keep_segments_fixed(caveat, patches)
    refuse_nccl(patches)


def switch_cudnn_off(patches: Patches) -> None:
    patches.callback(setattr, torch.backends.cudnn, "enabled", torch.backends.cudnn.enabled)
    patches.callback(torch.backends.cuda.enable_cudnn_sdp, torch.backends.cuda.cudnn_sdp_enabled())
    torch.backends.cudnn.enabled = False
    torch.backends.cuda.enable_cudnn_sdp(False)
    # Many scripts switch it on, in one of these two ways.
    patches.replace(type(torch.backends.cudnn), "enabled", property(lambda _: False, lambda _, value: None))
    patches.replace(*torch_internals.ENABLE_CUDNN, lambda value: None)


def keep_segments_fixed(caveat: Caveat, patches: Patches) -> None:
    def set_without_it(settings: str) -> None:
        settings = settings.replace(" ", "")
        if "expandable_segments:True" in settings:
            caveat(FIXED_SEGMENTS)
        set_for_real(settings.replace("expandable_segments:True", "expandable_segments:False"))

    def initialise_without_it() -> None:
        initialise()
        for name in ["PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"]:
            if "expandable_segments" in os.environ.get(name, ""):
                set_without_it(os.environ[name])

    initialise = patches.replace(*torch_internals.INITIALISE_CUDA, initialise_without_it)
    set_for_real = patches.replace(*torch_internals.SET_ALLOCATOR_SETTINGS, set_without_it)


def refuse_nccl(patches: Patches) -> None:
    def without_nccl(backend: Any = None, *args: Any, **kwargs: Any) -> Any:
        if backend is None or "nccl" in str(backend).lower():
            refuse("NCCL cannot be simulated; run the script as one process, without its process group")
        return initialise(backend, *args, **kwargs)

    initialise = patches.replace(torch.distributed, "init_process_group", without_nccl)


def limit_real_devices(capacity: int, patches: Patches) -> None:
    def limit() -> None:
        for device in range(torch.cuda.device_count()):
            total = torch.cuda.get_device_properties(device).total_memory
            torch.cuda.set_per_process_memory_fraction(min(1.0, capacity / total), device)
            patches.callback(torch.cuda.set_per_process_memory_fraction, 1.0, device)

    torch_internals.once_cuda_is_initialised(limit)
