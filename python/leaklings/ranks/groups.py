"""Lets a process group start without its other ranks."""

import os
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import parse_qs, urlparse

import torch.distributed as dist
from torch.distributed import distributed_c10d

from .. import torch_internals
from ..patches import Patches

# The size of the id that NCCL's first rank leaves in the store for the others.
UNIQUE_ID = 128
VARIABLES = {
    # These threads of PyTorch's would call the store while Python shuts down.
    "TORCH_NCCL_ENABLE_MONITORING": "0",
    "TORCH_NCCL_DUMP_ON_TIMEOUT": "0",
    "TORCH_NCCL_PROPAGATE_ERROR": "0",
    # Or Gloo would look the machine's name up.
    "GLOO_SOCKET_IFNAME": "lo",
}


class LoneStore(dist.Store):
    """It answers as if all the other ranks had been there already."""

    # PyTorch keeps only the C++ half of a store alive.
    all: list["LoneStore"] = []

    def __init__(self, world_size: int) -> None:
        super().__init__()
        self.world_size = world_size
        self.values: dict[str, bytes] = {}
        self.all.append(self)

    def set(self, key: str, value: Any) -> None:
        self.values[key] = value.encode() if isinstance(value, str) else bytes(value)

    def get(self, key: str) -> bytes:
        return self.values.get(key, bytes(UNIQUE_ID))

    def add(self, key: str, value: int) -> int:
        total = int(self.values.get(key, 0)) + value * self.world_size
        self.set(key, str(total))
        return total

    def wait(self, keys: list[str], timeout: Any = None) -> None:
        pass

    def check(self, keys: list[str]) -> bool:
        return all(key in self.values for key in keys)

    def delete_key(self, key: str) -> bool:
        return self.values.pop(key, None) is not None

    def clone(self) -> "LoneStore":
        return self


class LoneGloo(dist.ProcessGroupGloo):
    """A real one would wait for every rank to connect. `collectives` does all its work."""

    def __init__(self, store: Any, rank: int, size: int, timeout: Any) -> None:
        super().__init__(dist.HashStore(), 0, 1, timeout)


def simulate(patches: Patches) -> None:
    def meet_nobody(url: str, rank: int = -1, world_size: int = -1, **_: Any) -> Iterator[tuple[Any, int, int]]:
        rank = rank if rank != -1 else number_from("RANK", url)
        world_size = world_size if world_size != -1 else number_from("WORLD_SIZE", url)
        yield LoneStore(world_size), rank, world_size

    patches.set_variables(VARIABLES)
    torch_internals.note_kinds_of_reductions(patches)
    patches.replace(distributed_c10d, "rendezvous", meet_nobody)
    patches.replace(distributed_c10d, "ProcessGroupGloo", LoneGloo)


def number_from(variable: str, url: str) -> int:
    text = parse_qs(urlparse(url).query).get(variable.lower(), [os.environ.get(variable)])[0]
    if text is None:
        raise ValueError(f"Error initializing torch.distributed: environment variable {variable} expected, but not set")
    return int(text)


def on_joining(action: Callable[[int, int], None], patches: Patches) -> None:
    """Has `action` called with the rank and the number of ranks, once the first group is there."""

    def update_and_tell(group: Any) -> None:
        update(group)
        if group is not None:
            action(group.rank(), group.size())

    update = patches.replace(distributed_c10d, "_update_default_pg", update_and_tell)
