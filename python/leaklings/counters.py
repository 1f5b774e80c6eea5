"""Reads the allocator's counters, with their peaks since the reading before."""

import struct
from typing import Any

import torch

from . import torch_internals
from .faults import guarded, pass_on
from .patches import Patches
from .schema import Counters

KINDS = ["requested_bytes", "allocated_bytes", "reserved_bytes"]
PACKED = struct.Struct(f"{len(vars(Counters()))}q")


class Meter:
    """PyTorch has one peak for each counter. The script and the probe can each reset it unseen by the other."""

    def __init__(self, patches: Patches) -> None:
        self.real_stats = patches.replace(*torch_internals.READ_MEMORY_STATS, self.stats_for_the_script)
        self.real_reset = patches.replace(*torch_internals.RESET_PEAK_STATS, self.reset_for_the_script)
        # By device. Each has the peaks that the other's resets have taken from PyTorch.
        self.ours: dict[int, Counters] = {}
        self.theirs: dict[int, Counters] = {}
        # The size of each of cuBLAS's workspaces, by its device and its address.
        self.workspaces: dict[tuple[int, int], int] = {}
        # What is read until CUDA is initialised. Asking for the number of devices would initialise it.
        self.before_cuda: list[Counters] = []
        self.since_the_sample: list[Counters] = []
        # By device: all the bytes that had ever been asked for, at the last reading.
        self.ever_requested: dict[int, int] = {}

    def peek(self) -> list[Counters]:
        """Each device's counters, with their peaks since the last peek or sample."""
        now = self.before_cuda
        if torch.cuda.is_initialized():
            devices = range(torch_internals.device_count())
            for device in devices:
                self.drain(device)
            now = [self.ours.pop(device) for device in devices]
        self.since_the_sample = merged([self.since_the_sample, now], len(now))
        return now

    def sample(self) -> list[Counters]:
        """The same, with the peaks since the last sample."""
        self.peek()
        counters, self.since_the_sample = self.since_the_sample, []
        return counters

    def allocated(self) -> int:
        """On all the devices that have been read. It leaves the peaks alone."""
        return sum(self.real_stats(device)["allocated_bytes"]["all"]["current"] for device in list(self.ever_requested))

    def drain(self, device: int) -> None:
        """Moves PyTorch's peaks into both of our own tables."""
        stats = self.real_stats(device)
        self.real_reset(device)
        self.ever_requested[device] = stats["requested_bytes"]["all"]["allocated"]
        levels_and_peaks = [stats[kind]["all"][which] for which in ["current", "peak"] for kind in KINDS]
        now = Counters(*levels_and_peaks)
        now.workspace = sum(size for (owner, _), size in self.workspaces.items() if owner == device)
        for peaks in [self.ours, self.theirs]:
            peaks[device] = with_both_peaks(now, peaks.get(device, now))

    @guarded
    def stats_for_the_script(self, device: int) -> Any:
        stats = pass_on(self.real_stats, device)
        taken = self.theirs.get(device, Counters())
        for kind, peak in zip(KINDS, [taken.peak_requested, taken.peak_allocated, taken.peak_reserved]):
            stats[kind]["all"]["peak"] = max(stats[kind]["all"]["peak"], peak)
        return stats

    @guarded
    def reset_for_the_script(self, device: int) -> None:
        # For PyTorch's own error, if there is no such device.
        pass_on(self.real_stats, device)
        self.drain(device)
        del self.theirs[device]


class Readings:
    """Each device's counters at each reading. An object for each would make Python's collector run sooner."""

    def __init__(self) -> None:
        self.packed = [b""]
        # Over all devices: the requested bytes without the workspaces, and the reserved bytes.
        self.levels = [0]
        self.reserved = [0]

    def append(self, devices: list[Counters]) -> None:
        self.packed.append(b"".join(PACKED.pack(*vars(device).values()) for device in devices))
        self.levels.append(sum(device.requested - device.workspace for device in devices))
        self.reserved.append(sum(device.reserved for device in devices))

    def __getitem__(self, index: int) -> list[Counters]:
        return [Counters(*figures) for figures in PACKED.iter_unpack(self.packed[index])]

    def __len__(self) -> int:
        return len(self.packed)


def with_both_peaks(now: Counters, earlier: Counters) -> Counters:
    return Counters(
        now.requested,
        now.allocated,
        now.reserved,
        max(now.peak_requested, earlier.peak_requested),
        max(now.peak_allocated, earlier.peak_allocated),
        max(now.peak_reserved, earlier.peak_reserved),
        now.workspace,
    )


def merged(readings: list[list[Counters]], devices: int) -> list[Counters]:
    """The levels of the last reading, with the peaks of them all."""
    totals = [Counters()] * devices
    for reading in filter(None, readings):
        totals = list(map(with_both_peaks, reading, totals))
    return totals


def segments() -> list[dict[str, Any]]:
    """Without the history, which is slow to convert."""
    return torch.cuda.memory_snapshot() if torch.cuda.is_initialized() else []


def blocks_in_use() -> dict[tuple[int, int], int]:
    """The requested size of each, by its device and its address."""
    return {
        (segment["device"], block["address"]): block["requested_size"]
        for segment in segments()
        for block in segment["blocks"]
        if block["state"] == "active_allocated"
    }
