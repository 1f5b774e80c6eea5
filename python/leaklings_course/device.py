"""Makes the simulated devices behave alike in every run, and as the engine's do."""

import os
import pickle
import sys
import threading
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from leaklings import limits
from torch import Tensor
from torch.nn.parallel import comm


def set_up(capacities: list[int]) -> None:
    os.environ["NULLCUDA_DEVICES"] = str(len(capacities))
    os.environ["NULLCUDA_BYTES"] = ",".join(map(str, capacities))
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(len(capacities))))
    torch.cuda.device_count = lambda: len(capacities)

    limits.run_eagerly(tell_once)
    limits.fit_to_the_simulation(tell_once)
    # Each thread would take a workspace of its own, and their timing would move the peaks.
    torch.autograd.set_multithreading_enabled(False)
    run_replicas_in_turn()
    let_go_after_saving()
    torch._C._cuda_clearCublasWorkspaces = lambda: None


told: set[str] = set()


def tell_once(text: str) -> None:
    if text not in told:
        told.add(text)
        print(f"note: {text}", file=sys.stderr)


class InTurn:
    """A thread that has finished by the time that it has been started."""

    def __init__(self, target: Callable[..., None], args: tuple[Any, ...]) -> None:
        self.start = lambda: target(*args)
        self.join = lambda: None


def run_replicas_in_turn() -> None:
    """For `DataParallel`, with plain copies in the place of NCCL."""

    def broadcast(tensors: Sequence[Tensor], devices: Sequence[int], buffer_size: int = 0) -> list[list[Tensor]]:
        return [[tensor.detach().to(device) for tensor in tensors] for device in devices]

    comm.broadcast_coalesced = broadcast
    comm.nccl.is_available = lambda tensors: False
    module = sys.modules["torch.nn.parallel.parallel_apply"]
    module.threading = SimpleNamespace(Thread=InTurn, Lock=threading.Lock)  # type: ignore[attr-defined]


def let_go_after_saving() -> None:
    """Before PyTorch 2.10, `torch.save` makes a class that holds all that it saves, and a class is a cycle.

    The collector is off here, so that would look like the program's own leak.
    """
    save = torch.serialization._save

    def save_and_let_go(*args: Any, **kwargs: Any) -> None:
        save(*args, **kwargs)
        for pickler in pickle.Pickler.__subclasses__():
            if pickler.__qualname__ == "_save.<locals>.PyTorchPickler":
                pickler.persistent_id = None  # type: ignore[assignment]

    torch.serialization._save = save_and_let_go


class CacheSwitch:
    """Notes an attempt to switch the allocator's cache off. It stays on, since it does the counting."""

    def __init__(self) -> None:
        self.was_used = False
        torch._C._cuda_cudaCachingAllocator_enable = self.set
        initialise = torch._C._cuda_init

        def initialise_with_the_cache() -> None:
            self.set(os.environ.pop("PYTORCH_NO_CUDA_MEMORY_CACHING", "0") in ("", "0"))
            initialise()

        torch._C._cuda_init = initialise_with_the_cache

    def set(self, is_on: bool) -> None:
        self.was_used |= not is_on
