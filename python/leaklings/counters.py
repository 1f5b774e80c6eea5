"""Reads the allocator's counters, with their peaks since the reading before."""

from typing import Any, NamedTuple

import torch

from .faults import guarded, pass_on

KINDS = ["requested_bytes", "allocated_bytes", "reserved_bytes"]


class Counters(NamedTuple):
    requested: int = 0
    allocated: int = 0
    reserved: int = 0
    peak_requested: int = 0
    peak_allocated: int = 0
    peak_reserved: int = 0
    workspace: int = 0

    def after(self, earlier: "Counters") -> "Counters":
        """These levels, with the peaks of both."""
        return Counters._make([*self[:3], *map(max, self[3:6], earlier[3:6]), self.workspace])


class Meter:
    """PyTorch has one peak for each counter. The script and the probe can each reset it unseen by the other."""

    def __init__(self) -> None:
        self.real_stats = torch._C._cuda_memoryStats
        self.real_reset = torch._C._cuda_resetPeakMemoryStats
        torch._C._cuda_memoryStats = self.stats_for_the_script
        torch._C._cuda_resetPeakMemoryStats = self.reset_for_the_script
        # By device. Each has the peaks that the other's resets have taken from PyTorch.
        self.ours: dict[int, Counters] = {}
        self.theirs: dict[int, Counters] = {}
        # The size of each of cuBLAS's workspaces, by its device and its address.
        self.workspaces: dict[tuple[int, int], int] = {}

    def read(self) -> list[Counters]:
        if not torch.cuda.is_initialized():
            return []
        devices = range(torch._C._cuda_getDeviceCount())
        for device in devices:
            self.drain(device)
        return [self.ours.pop(device) for device in devices]

    def drain(self, device: int) -> None:
        stats = self.real_stats(device)
        self.real_reset(device)
        workspace = sum(size for (owner, _), size in self.workspaces.items() if owner == device)
        numbers = [stats[kind]["all"][which] for which in ["current", "peak"] for kind in KINDS]
        now = Counters(*numbers)._replace(workspace=workspace)
        for peaks in [self.ours, self.theirs]:
            peaks[device] = now.after(peaks.get(device, now))

    @guarded
    def stats_for_the_script(self, device: int) -> Any:
        stats = pass_on(self.real_stats, device)
        for kind, peak in zip(KINDS, self.theirs.get(device, Counters())[3:6]):
            stats[kind]["all"]["peak"] = max(stats[kind]["all"]["peak"], peak)
        return stats

    @guarded
    def reset_for_the_script(self, device: int) -> None:
        # For PyTorch's own error, if there is no such device.
        pass_on(self.real_stats, device)
        self.drain(device)
        del self.theirs[device]


def merged(readings: list[list[Counters]], devices: int) -> list[Counters]:
    """The levels of the last reading, with the peaks of them all."""
    totals = [Counters()] * devices
    for reading in filter(None, readings):
        totals = [now.after(earlier) for now, earlier in zip(reading, totals)]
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
