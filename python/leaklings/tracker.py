"""The PyTorch half of a session. It sees each op, notes where each buffer comes from, and takes the captures."""

import os
import threading
from typing import Any

import torch

from . import torch_internals
from .captures import Captures
from .counters import Meter, blocks_in_use
from .faults import guarded
from .instrument import Hook
from .intercept import Call, Interceptor, address_of, is_on_device, plain, tensors_in
from .origins import Origins
from .patches import Patches
from .places import NOWHERE, Origin
from .schema import Capture
from .torch_internals import watch_this_thread
from .workspaces import Workspaces


class Observer:
    """What a job or an exercise adds to the tracker. This base adds nothing."""

    # Finding the user's lines is much of an op's cost, and only a capture needs them.
    needs_origins = True

    def run_op(self, call: Call, origin: Origin) -> Any:
        """Runs an op that may use the device, and returns its result."""
        return call.run()

    def run_host_op(self, call: Call) -> Any:
        return call.run()

    def annotate(self, capture: Capture) -> None:
        """Adds what only the observer knows, such as the number of the step."""


class Tracker:
    """It tracks until `patches` is closed."""

    # The one that is attached, if any.
    current: "Tracker | None" = None

    def __init__(self, hook: Hook, patches: Patches, interceptor: Interceptor | None) -> None:
        self.observer = Observer()
        self.meter = Meter(patches)
        self.origins = Origins(patches)
        self.workspaces = Workspaces(self.meter)
        self.captures = Captures(self.meter, self.origins, hook, patches, lambda it: self.observer.annotate(it))
        self.is_watching = True
        # Without it, what another of `DataParallel`'s threads allocates would be put down to this op.
        self.one_op_at_a_time = threading.RLock()
        patches.replace(Tracker, "current", self)
        hide_from_dynamo(hook, patches)
        self.watch_workspaces_go(patches)
        self.interceptor = interceptor or Interceptor(patches)
        self.interceptor.start(self.on_op, self.on_host_op, patches)

    def watch_workspaces_go(self, patches: Patches) -> None:
        """Inductor frees them round each CUDA graph that it records."""

        def clear_and_forget() -> None:
            clear()
            self.forget_freed_workspaces()

        clear = patches.replace(*torch_internals.CLEAR_CUBLAS_WORKSPACES, clear_and_forget)

    def forget_freed_workspaces(self) -> None:
        freed = self.meter.workspaces.items() - blocks_in_use().items()
        for block, _ in freed:
            del self.meter.workspaces[block]
        if freed:
            # The next product of each kind may take a new one.
            self.workspaces.kinds_seen.clear()

    def stop_watching(self) -> None:
        self.is_watching = False
        watch_this_thread(False)

    def watch_again(self) -> None:
        self.is_watching = True
        watch_this_thread(True)

    def on_op(self, call: Call) -> Any:
        with self.one_op_at_a_time:
            if not self.observer.needs_origins:
                return self.run(call, NOWHERE)
            origin = self.origins.of(call)
            earlier = {address_of(tensor) for tensor in call.inputs if is_on_device(tensor)}
            result = self.run(call, origin)
            results = plain(tensors_in([result]))
            self.origins.note(origin, call, earlier, results)
            if self.captures.peaks and self.captures.looks_for_peaks:
                self.captures.look_for_peaks(origin, results + call.inputs)
            return result

    def run(self, call: Call, origin: Origin) -> Any:
        blocks = self.workspaces.before(call)
        try:
            result = self.observer.run_op(call, origin)
        except torch.OutOfMemoryError as error:
            self.captures.on_oom(origin, call.inputs, error)
            raise
        if blocks is not None:
            self.workspaces.after(blocks, plain(tensors_in([result])))
        return result

    def on_host_op(self, call: Call) -> Any:
        return self.observer.run_host_op(call)


def hide_from_dynamo(hook: Hook, patches: Patches) -> None:
    """`torch.compile` must make the same graphs as it would without the probe."""
    patches.replace(hook, "is_traced", torch_internals.is_traced_by_dynamo)
    torch_internals.call_while_tracing(Hook.note_traced)
    torch_internals.hide_from_dynamo(Hook.__call__)
    # All guarded functions begin in the same code, so this hides every one.
    torch_internals.hide_from_dynamo(guarded(lambda: None))


def stop_watching_in_a_child() -> None:
    """A data loader's workers use no device, and must not end the parent's steps."""
    if Tracker.current is not None:
        Tracker.current.stop_watching()


# This cannot be unregistered, so it is done once, and does nothing outside a session.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=stop_watching_in_a_child)
