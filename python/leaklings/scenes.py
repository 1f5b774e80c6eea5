"""Takes the censuses of a run, and finds out at its end which garbage the collector can free."""

import gc
import warnings
from typing import Any

import torch

from . import graph, variables
from .census import Census
from .counters import Counters, Meter, blocks_in_use
from .instrument import Hook
from .intercept import Unwatched
from .origins import Origins, Visit
from .places import Json, Origin, places_to_json
from .walk import Walk

# Counting nodes at every step must stay quick, even if a variable holds a whole data set.
MOST_OBJECTS_FOR_A_COUNT = 30_000


class Scenes:
    def __init__(self, meter: Meter, origins: Origins, hook: Hook) -> None:
        self.meter = meter
        self.origins = origins
        self.hook = hook
        # By kind. A later scene replaces an earlier one.
        self.taken: dict[str, Json] = {}
        self.garbage: dict[str, dict[int, list[tuple[int, Origin | None]]]] = {}
        # For each node that had saved something at the peak, backward's visit to it and those bytes.
        self.saved_at_the_peak: list[tuple[Visit, int]] = []

    def take(
        self,
        kind: str,
        counters: list[Counters],
        running: list[Any],
        handled: BaseException | None,
    ) -> Json:
        was_collecting = gc.isenabled()
        gc.disable()
        with Unwatched(), torch._C.DisableTorchFunction():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                census = Census(self.origins, self.hook, {address for _, address in self.meter.workspaces})
                census.take(running, handled)
        self.taken[kind] = census.scene(counters) | {"kind": kind, "steps": None, "request": None}
        self.garbage[kind] = census.garbage_blocks()
        if kind == "Peak":
            self.saved_at_the_peak = [(visit, block.json["requested"]) for visit, block in census.saved]
        # Its list of all objects has the frames of this call in it, which is a cycle.
        vars(census).clear()
        if was_collecting:
            gc.enable()
        return self.taken[kind]

    def note_unused_graph(self) -> None:
        """Called once the step with the peak is over."""
        in_vain = [size for visit, size in self.saved_at_the_peak if not visit.has_happened]
        if "Peak" in self.taken:
            self.taken["Peak"]["saved_in_vain"] = sum(in_vain)

    def collect(self) -> None:
        """Runs Python's collector, and notes which of the garbage in each scene has gone."""
        gc.collect()
        in_use = {address for _, address in blocks_in_use()}
        for kind, roots in self.garbage.items():
            for root, blocks in roots.items():
                remains = any(at in in_use and self.origins.buffers.get(at) is origin for at, origin in blocks)
                self.taken[kind]["roots"][root]["variable"]["collectable"] = not remains


def request(kind: str, device: int, size: int, origin: Origin) -> Json:
    """The fields that say which op a scene is in."""
    action = {"kind": kind, "device": device, "segment": 0, "offset": 0, "size": size, "origin": origin.to_json()}
    return {"request": action, "callers": places_to_json(origin.places[1:])}


def count_nodes() -> int:
    """Those that the script's variables reach."""
    frames = variables.running_frames()
    walk = Walk(MOST_OBJECTS_FOR_A_COUNT)
    walk.seen.update((id(frame), frame) for frame in frames)
    with torch._C.DisableTorchFunction():
        return graph.count_nodes([trail.value for trail in walk.handles(variables.of_the_script(frames))])
