"""All that a sample counts."""

import ctypes
from collections import Counter
from typing import Any, NamedTuple

import torch
from leaklings import graph, variables
from leaklings.counters import Meter
from leaklings.faults import guarded, pass_on
from leaklings.patches import Patches
from leaklings.places import Origin, current_origin
from leaklings.schema import Counters, Sample
from leaklings.survey import MOST_OBJECTS
from leaklings.torch_internals import without_torch_function
from leaklings.walk import Walk
from torch.utils.hooks import RemovableHandle


class Traffic(NamedTuple):
    """What the allocators have done."""

    bytes_requested: int = 0
    segments_taken: int = 0
    segments_given_back: int = 0


class MallocInfo(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_uint)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()
    ]


class Gauges:
    def __init__(self, meter: Meter, devices: int, patches: Patches) -> None:
        self.devices = devices
        self.meter = meter
        meter.before_cuda = [Counters()] * devices
        self.hooks = Hooks(patches)
        self.mallinfo = ctypes.CDLL(None).mallinfo
        self.mallinfo.restype = MallocInfo
        self.heap_at_first = self.heap()

    def heap(self) -> int:
        """Tensors on the host, and all of Python's objects but the smallest."""
        info = self.mallinfo()
        return int(info.uordblks + info.hblkhd)

    def sample(self) -> Sample:
        devices = self.meter.sample()
        host_heap = max(0, self.heap() - self.heap_at_first)
        return Sample(devices, count_nodes(), host_heap, self.hooks.by_origin().total())

    def traffic(self) -> Traffic:
        devices = range(self.devices if torch.cuda.is_initialized() else 0)
        stats = [self.meter.real_stats(device) for device in devices]
        return Traffic(
            sum(it["requested_bytes"]["all"]["allocated"] for it in stats),
            sum(it["num_device_alloc"] for it in stats),
            sum(it["num_device_free"] for it in stats),
        )


class Hooks:
    """PyTorch makes a handle for every hook, whether or not the program keeps it."""

    def __init__(self, patches: Patches) -> None:
        self.registered: list[tuple[RemovableHandle, Origin]] = []

        @guarded
        def initialise_and_note(handle: RemovableHandle, *args: Any, **kwargs: Any) -> None:
            pass_on(initialise, handle, *args, **kwargs)
            self.registered.append((handle, current_origin("a hook")))

        initialise = patches.replace(RemovableHandle, "__init__", initialise_and_note)

    def by_origin(self) -> Counter[Origin]:
        """Those that are still registered."""
        self.registered = [it for it in self.registered if it[0].id in (it[0].hooks_dict_ref() or ())]
        return Counter(origin for _, origin in self.registered)


def count_nodes() -> int:
    """Those that the program's variables reach."""
    frames = variables.running_frames()
    walk = Walk(MOST_OBJECTS)
    walk.seen.update((id(frame), frame) for frame in frames)
    with without_torch_function():
        handles = walk.handles(variables.of_the_script(frames))
        return graph.count_nodes([node for trail in handles for node in graph.nodes_of(trail.value)])
