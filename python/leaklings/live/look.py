"""Takes a capture of this process, with whatever is known of the lines. It changes nothing."""

import bdb
import copy
import ctypes
import sys
import traceback
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .. import torch_internals
from ..captures import allocation
from ..census import UNKNOWN, Census
from ..counters import KINDS, blocks_in_use, segments
from ..edges import is_a
from ..frames import sparing_the_copies_in_use
from ..instrument import Hook
from ..intercept import Unwatched
from ..oom import failed_allocation
from ..origins import Origins, Visit
from ..patches import Patches
from ..places import NOWHERE, Origin, is_own
from ..schema import Allocation, Buffer, Capture, Caveat, Counters, Moment, Reach, Saved, Variable
from ..tracker import Tracker
from ..unwatched import NOT_WATCHED
from ..walk import RUNNING, Trail
from . import prompt
from .containers import SourceHook
from .schema import NO_OP, Gpu, Process

NOT_FROM_PYTHON = Variable("something outside Python", "running_call")
CANNOT_PEEK = (
    "This PyTorch cannot show what a graph has saved without running its hooks, so a graph that was made outside "
    "`watch()` counts as unattributed."
)


@dataclass
class Knowledge:
    """What was seen as the tensors were made."""

    origins: Origins
    # The size of each, by its device and its address.
    workspaces: dict[tuple[int, int], int] = field(default_factory=dict)
    hook: Hook = field(default_factory=SourceHook)

    @staticmethod
    def of_nothing() -> "Knowledge":
        with Patches() as patches:
            return Knowledge(Origins(patches))

    @staticmethod
    def of(tracker: Tracker) -> "Knowledge":
        # Only a job's code is instrumented.
        hook = tracker.captures.hook if tracker.captures.hook.outline else SourceHook()
        origins = tracker.origins
        if not tracker.observer.needs_origins:
            # A long job is skimmed, and then the line that is known for an address may be an older tensor's.
            watching = vars(tracker.observer)["watching"]
            unwatched = Origin(NOT_WATCHED, (watching.place,) if watching.place else ())
            new = blocks_in_use().items() - watching.blocks_before.items()
            origins = copy.copy(origins)
            origins.buffers = origins.buffers | {address: unwatched for (_, address), _ in new}
        return Knowledge(origins, tracker.meter.workspaces, hook)


@dataclass
class Running:
    """The op in which a capture is taken."""

    origin: Origin
    tensors: Sequence[Tensor]
    # If it has failed: the segments as they were at that moment, before it freed its temporaries.
    at_the_failure: list[dict[str, Any]] | None = None


class LiveCensus(Census):
    first: Sequence[Trail] = ()

    def claim_for_the_schemes(self) -> None:
        super().claim_for_the_schemes()
        self.claim(list(self.first), "script")

    def claim(self, starts: list[Trail], reach: Reach) -> list[tuple[int, Trail]]:
        # The frames of a kernel, a debugger or pytest lead to very many objects, and seldom to a tensor.
        if reach == "running_call" and starts and starts[0].label != RUNNING and not self.orphans():
            return []
        return super().claim(starts, reach)

    def visit_to(self, node: Any) -> Visit:
        """It leaves no mark on the node."""
        with suppress(RuntimeError):
            return node.metadata.get("leaklings", Visit())
        return Visit(True)

    def saved_by(self, node: Any) -> Iterable[tuple[str, Any]]:
        """Unpacking what a checkpoint has saved would run the checkpoint again."""
        is_safe = torch_internals.CAN_PEEK or torch_internals.number_of(node) in self.origins.nodes
        return super().saved_by(node) if is_safe else []

    def claim_what_ops_have_left(self) -> None:
        """Between ops, a block that nothing leads to is no op's working memory."""
        for block in self.in_use:
            if not block.is_claimed and block.origin:
                root = self.add_root(block.origin, copy.copy(NOT_FROM_PYTHON))
                self.keep(block, root, root, Buffer(block.entry.requested))

    def note_what_can_be_collected(self) -> None:
        """By the collector's own test, since it must not run."""
        for root in self.roots:
            if root.variable.reach == "garbage" and not root.variable.cycle and root.id not in self.held_outside:
                root.variable.collectable = True


def take(
    known: Knowledge,
    moment: Moment,
    handled: BaseException | None,
    running: Running | None = None,
    first: Sequence[Trail] = (),
) -> Capture:
    """`handled` is the exception that is being handled. `first` are variables that go before the program's own."""
    with Patches() as patches, Unwatched(), torch_internals.without_torch_function(), warnings.catch_warnings():
        patches.disable_collector()
        warnings.simplefilter("ignore")
        patches.enter_context(sparing_the_copies_in_use())
        prompt.note_the_users_code()
        prompt.name_the_results(patches)
        in_use = blocks_in_use() if known.workspaces or running else {}
        workspaces = dict(known.workspaces.items() & in_use.items())
        at_the_failure = running and running.at_the_failure
        census = LiveCensus(at_the_failure or segments(), known.origins, known.hook, {at for _, at in workspaces})
        try:
            census.first = first
            # A debugger is the shortest way to the frames that it shows, and tells a reader nothing.
            census.walk.is_allowed = lambda value: not is_a(value, bdb.Bdb)
            if running and at_the_failure:
                census.give_what_was_freed_to(running.origin, {address for _, address in in_use})
            census.take(running.tensors if running else [], handled)
            if not running:
                census.claim_what_ops_have_left()
            census.note_what_can_be_collected()
            counters = [counters_of(device, workspaces) for device in range(torch_internals.device_count())]
            capture = census.capture(moment, counters)
        finally:
            # Its list of all objects has this call's frame in it. That cycle would keep every tensor alive.
            vars(census).clear()
    forget_unknown_ops(capture)
    return capture


def forget_unknown_ops(capture: Capture) -> None:
    """In a job, what no op has made is PyTorch's own. Here it may have been made before anything watched."""
    blocks = [block for device in capture.devices for segment in device.segments for block in segment.blocks]
    origins = [it.origin for it in capture.roots] + [it.origin for it in blocks if it.origin]
    for origin in origins + [block.link.by for block in blocks if isinstance(block.link, Saved)]:
        if origin.op == UNKNOWN.op:
            origin.op = NO_OP


def counters_of(device: int, workspaces: dict[tuple[int, int], int]) -> Counters:
    """With PyTorch's own peaks."""
    return counters_in(torch.cuda.memory_stats_as_nested_dict(device), device, workspaces)


def counters_in(stats: dict[str, Any], device: int, workspaces: dict[tuple[int, int], int]) -> Counters:
    counters = Counters(*(stats[kind]["all"][which] for which in ["current", "peak"] for kind in KINDS))
    counters.workspace = sum(size for (owner, _), size in workspaces.items() if owner == device)
    return counters


def devices_in_use() -> list[int]:
    if not torch.cuda.is_initialized():
        return []
    return [device for device in range(torch_internals.device_count()) if counters_of(device, {}).reserved]


def describe_the_process() -> Process:
    """Without a capture."""
    process = Process(torch.__version__.partition("+")[0], prompt=prompt.kind())
    process.is_simulated = sys.platform == "linux" and hasattr(ctypes.CDLL(None), "nullcuda_on_refusal")
    # Asking any other device for its free memory would make a CUDA context on it.
    for device in devices_in_use():
        free, capacity = torch.cuda.mem_get_info(device)
        sizes = torch_internals.cublas_workspace_sizes(device)
        process.gpus.append(Gpu(device, torch.cuda.get_device_name(device), capacity, free, sizes))
    if process.gpus and not torch_internals.CAN_PEEK:
        process.caveats.append(Caveat(CANNOT_PEEK, []))
    return process


def wanted_by(error: BaseException | None) -> Allocation | None:
    """The allocation that has failed, if the error is an OOM."""
    if not isinstance(error, torch.OutOfMemoryError):
        return None
    lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    own = tuple(place for place in reversed(lines) if is_own(place[0]))
    return allocation(*failed_allocation(error), Origin(NOWHERE.op, own))
