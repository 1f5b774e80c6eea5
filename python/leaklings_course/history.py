"""The allocator's history, in the record's form, for `export`."""

from typing import Any

from leaklings import torch_internals
from leaklings.patches import Patches
from leaklings.places import Origin, is_own
from leaklings.schema import Action, ActionKind, Capture

KINDS: dict[str, ActionKind] = {
    "alloc": "Allocate",
    "free_completed": "Free",
    "segment_alloc": "Reserve",
    "segment_free": "Release",
    "oom": "OutOfMemory",
}


def start(patches: Patches) -> None:
    torch_internals.once_cuda_is_initialised(torch_internals.start_history)
    patches.callback(torch_internals.stop_history)


def add_to(capture: Capture) -> None:
    """The capture's segments get the numbers that they have in the history."""
    snapshot = torch_internals.snapshot()
    # The simulated device never uses an address twice.
    starts = sorted(
        it["addr"] for trace in snapshot["device_traces"] for it in trace if it["action"] == "segment_alloc"
    )
    for index, (device, trace) in enumerate(zip(capture.devices, snapshot["device_traces"])):
        device.history = [action(entry, index, starts) for entry in trace if entry["action"] in KINDS]
        for segment in device.segments:
            segment.number = starts.index(snapshot["segments"][segment.number]["address"])


def action(entry: dict[str, Any], device: int, starts: list[int]) -> Action:
    address = entry.get("addr", 0)
    number = sum(start <= address for start in starts[1:])
    frames = [frame for frame in entry["frames"] if is_own(frame["filename"])][:1]
    origin = Origin(frames[0]["name"] if frames else "PyTorch", tuple((it["filename"], it["line"]) for it in frames))
    offset = address - starts[number] if address else 0
    return Action(KINDS[entry["action"]], device, number, offset, entry["size"], origin.recorded())
