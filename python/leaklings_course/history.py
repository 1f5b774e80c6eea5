"""The allocator's history, in the record's form, for `export`."""

import torch
from leaklings.places import Json, Origin, is_own

MOST_ENTRIES = 1_000_000
KINDS = {
    "alloc": "Allocate",
    "free_completed": "Free",
    "segment_alloc": "Reserve",
    "segment_free": "Release",
    "oom": "OutOfMemory",
}


def start() -> None:
    torch.cuda._lazy_call(lambda: torch.cuda.memory._record_memory_history(stacks="python", max_entries=MOST_ENTRIES))


def add_to(scene: Json) -> None:
    """The scene's segments get the numbers that they have in the history."""
    snapshot = torch.cuda.memory._snapshot()
    # The simulated device never uses an address twice.
    starts = sorted(
        it["addr"] for trace in snapshot["device_traces"] for it in trace if it["action"] == "segment_alloc"
    )
    for index, (device, trace) in enumerate(zip(scene["devices"], snapshot["device_traces"])):
        device["history"] = [action(entry, index, starts) for entry in trace if entry["action"] in KINDS]
        for segment in device["segments"]:
            segment["number"] = starts.index(snapshot["segments"][segment["number"]]["address"])


def action(entry: Json, device: int, starts: list[int]) -> Json:
    address = entry.get("addr", 0)
    number = sum(start <= address for start in starts[1:])
    frames = [frame for frame in entry["frames"] if is_own(frame["filename"])][:1]
    origin = Origin(frames[0]["name"] if frames else "PyTorch", tuple((it["filename"], it["line"]) for it in frames))
    return {
        "kind": KINDS[entry["action"]],
        "device": device,
        "segment": number,
        "offset": address - starts[number] if address else 0,
        "size": entry["size"],
        "origin": origin.to_json(),
    }
