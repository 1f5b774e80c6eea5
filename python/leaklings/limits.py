"""Switches off what cannot be simulated or watched, and says so wherever the script asks for it."""

import os
from collections.abc import Callable
from typing import Any

import torch

from .faults import refuse

Caveat = Callable[[str], None]

EAGER = "`torch.compile` was switched off, so the figures are those of eager mode. Compiled code often needs less."
FIXED_SEGMENTS = (
    "`expandable_segments` cannot be simulated, and was switched off. Requested bytes are the same; "
    "allocated and reserved ones are those of the usual allocator."
)


def run_eagerly(caveat: Caveat) -> None:
    compile_for_real = torch.compile

    def compile_nothing(model: Any = None, **options: Any) -> Any:
        # Libraries decorate functions as they are imported, whether or not those will be used.
        if model is not None and not is_from_a_library(model):
            caveat(EAGER)
        return compile_nothing if model is None else compile_for_real(model, disable=True)

    torch.compile = compile_nothing


def is_from_a_library(model: Any) -> bool:
    code = getattr(model, "__code__", None)
    return code is not None and "-packages" in code.co_filename


def fit_to_the_simulation(caveat: Caveat) -> None:
    if torch.cuda.get_allocator_backend() != "native":
        refuse("only PyTorch's own allocator can be simulated; take `backend:` out of its settings")
    switch_cudnn_off()
    keep_segments_fixed(caveat)
    refuse_nccl()


def switch_cudnn_off() -> None:
    torch.backends.cudnn.enabled = False
    torch.backends.cuda.enable_cudnn_sdp(False)
    # Many scripts switch it on, in one of these two ways.
    type(torch.backends.cudnn).enabled = property(lambda _: False, lambda _, value: None)
    torch._C._set_cudnn_enabled = lambda value: None


def keep_segments_fixed(caveat: Caveat) -> None:
    setter = "_accelerator_setAllocatorSettings"
    if not hasattr(torch._C, setter):
        setter = "_cuda_cudaCachingAllocator_set_allocator_settings"
    set_for_real = getattr(torch._C, setter)
    initialise = torch._C._cuda_init

    def without_it(settings: str) -> str:
        if "expandable_segments:True" in settings.replace(" ", ""):
            caveat(FIXED_SEGMENTS)
        return settings.replace(" ", "").replace("expandable_segments:True", "expandable_segments:False")

    def initialise_without_it() -> None:
        initialise()
        for name in ["PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"]:
            if "expandable_segments" in os.environ.get(name, ""):
                set_for_real(without_it(os.environ[name]))

    torch._C._cuda_init = initialise_without_it
    setattr(torch._C, setter, lambda settings: set_for_real(without_it(settings)))


def refuse_nccl() -> None:
    initialise = torch.distributed.init_process_group

    def without_nccl(backend: Any = None, *args: Any, **kwargs: Any) -> Any:
        if backend is None or "nccl" in str(backend).lower():
            refuse("NCCL cannot be simulated; run the script as one process, without its process group")
        return initialise(backend, *args, **kwargs)

    torch.distributed.init_process_group = without_nccl


def limit_real_devices(capacity: int) -> None:
    def limit() -> None:
        for device in range(torch.cuda.device_count()):
            total = torch.cuda.get_device_properties(device).total_memory
            torch.cuda.set_per_process_memory_fraction(min(1.0, capacity / total), device)

    torch.cuda._lazy_call(limit)
