"""Watches a script from the moment when it has imported PyTorch, and writes what it saw."""

import gc
import os
import pickle
import re
import sys
import threading
import time
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

from . import host, limits, scenes
from .counters import Counters, Meter
from .faults import guarded
from .instrument import Hook
from .intercept import Call, Interceptor, address_of, is_on_device, tensors_in, watch_this_thread
from .origins import Origins
from .places import Json, Origin, Place, current_origin, stack
from .record import Record
from .steps import Source, Steps
from .values import MADE_UP_END, Values
from .workspaces import Workspaces

UNITS = {"bytes": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
MOST_HISTORY = 1_000_000


class Session:
    def __init__(self, record: Record, hook: Hook, source: bytes) -> None:
        self.record = record
        self.settings = record.settings
        self.hook = hook
        self.meter = Meter()
        self.steps = Steps(self.meter, self.settings.steps, source)
        self.origins = Origins()
        self.workspaces = Workspaces(self.meter)
        self.scenes = scenes.Scenes(self.meter, self.origins, hook)
        self.host = host.HostWatch()
        self.values = Values(record.caveat, hook.conditions) if self.settings.simulated else None
        # The graph's nodes, by the index of the reading at which they were counted.
        self.nodes: dict[int, int] = {}
        self.has_settled = False
        self.shortages = 0
        # How many calls of modules are under way. A loop inside one is over layers, and not over steps.
        self.depth = 0
        self.is_watching = True
        self.one_op_at_a_time = threading.RLock()

        torch.manual_seed(0)
        limits.run_eagerly(record.caveat)
        if self.settings.simulated:
            limits.fit_to_the_simulation(record.caveat)
        elif self.settings.capacity:
            limits.limit_real_devices(self.settings.capacity)
        if self.settings.history:
            torch.cuda.memory._record_memory_history(stacks="python", max_entries=MOST_HISTORY)

        hook.on_loop_start = self.on_loop_start
        hook.on_iteration_end = self.on_iteration_end
        register_optimizer_step_post_hook(self.on_update)
        self.watch_modules()
        self.interceptor = Interceptor(self.on_op)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.stop_watching)

    @guarded
    def stop_watching(self) -> None:
        """For a data loader's workers, and for the end."""
        self.is_watching = False
        watch_this_thread(False)

    def watch_modules(self) -> None:
        call_module = torch.nn.Module._call_impl

        def watched(module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
            if threading.current_thread() is not threading.main_thread():
                return call_module(module, *args, **kwargs)
            ops = self.steps.ops
            self.depth += 1
            try:
                result = call_module(module, *args, **kwargs)
            finally:
                self.depth -= 1
            if self.is_between_calls() and self.steps.ops > ops:
                self.on_model_call(module)
            return result

        torch.nn.Module._call_impl = watched

    def is_between_calls(self) -> bool:
        return self.is_watching and not self.depth and threading.current_thread() is threading.main_thread()

    @guarded
    def on_loop_start(self, place: Place) -> None:
        if self.is_between_calls():
            self.steps.start(self.steps.source("Loop", place))

    @guarded
    def on_iteration_end(self, place: Place) -> None:
        if self.is_between_calls():
            self.on_step(self.steps.source("Loop", place))

    @guarded
    def on_model_call(self, module: torch.nn.Module) -> None:
        self.steps.model_calls += 1
        if not self.steps.updates:
            is_generating = any(frame.f_code.co_name == "generate" for frame in stack(sys._getframe(1)))
            place = next(iter(current_origin("").places), None)
            self.on_step(self.steps.source("Tokens" if is_generating else "Calls", place, f"{type(module)} {place}"))

    @guarded
    def on_update(self, *_: Any) -> None:
        # An optimizer that wraps another makes one update, and one on the CPU is none of ours.
        source = self.steps.source("Optimizer", next(iter(current_origin("").places), None), "updates")
        if self.is_between_calls() and self.steps.ops > source.last_seen.ops:
            self.steps.updates += 1
            self.on_step(source)

    def on_step(self, source: Source) -> None:
        if not self.steps.count(source):
            return
        if not self.has_settled and (source.steps > 1 or source.total.model_calls) and source.kind != "Calls":
            self.settle()
        inquiry = self.settings.inquiry
        if inquiry is None:
            if source.steps <= self.settings.steps and source is self.steps.best():
                self.nodes[source.marks[-1]] = scenes.count_nodes() if torch._C._autograd._get_sequence_nr() else 0
                self.host.sample(source.marks[-1])
        elif source.key == inquiry.step_source:
            if source.steps in inquiry.steps:
                inquiry.steps.remove(source.steps)
                self.take("EarlyStep" if inquiry.steps else "LastStep", self.steps.peek(), [])
            # Not at the peak itself: the rest of its step shows whether backward needs the graph.
            if not (inquiry.steps or inquiry.allocated or inquiry.reserved):
                self.end("Stopped")
        if self.steps.has_had_enough(source, self.is_short_of_time()):
            if self.values and self.values.has_read_made_up and source.place in self.hook.while_loops:
                self.record.caveat(MADE_UP_END)
            self.end("Stopped")

    def is_short_of_time(self) -> bool:
        """A job with slow steps gets an answer from fewer of them, and not a timeout."""
        return self.settings.inquiry is None and time.monotonic() - self.record.began > self.settings.seconds / 2

    def settle(self) -> None:
        """From here on, the collector runs only if the script calls it, so that a run repeats."""
        self.has_settled = True
        gc.disable()
        if self.settings.inquiry is None:
            self.host.start()

    def on_op(self, call: Call) -> Any:
        # Or what another of `DataParallel`'s threads takes meanwhile would be put down to this op.
        with self.one_op_at_a_time:
            return self.run_op(call)

    def run_op(self, call: Call) -> Any:
        self.steps.ops += 1
        origin = self.origins.of(call)
        self.host.note(origin)
        earlier = {address_of(tensor) for tensor in call.inputs if is_on_device(tensor)}
        blocks = self.workspaces.before(call)
        try:
            result = self.values.run(call) if self.values else call.run()
        except torch.OutOfMemoryError as error:
            self.on_shortage(call, origin, error)
            raise
        results = tensors_in([result])
        self.origins.note(origin, call, earlier, results)
        if blocks is not None:
            self.workspaces.after(blocks, results)
        if self.settings.inquiry is not None:
            self.look_for_peaks(origin, results + call.inputs)
        return result

    def on_shortage(self, call: Call, origin: Origin, error: BaseException) -> None:
        self.shortages += 1
        if self.settings.inquiry is None:
            size, device = failed_request(error)
            scene = self.take("OutOfMemory", self.steps.peek(), call.inputs)
            scene.update(scenes.request("OutOfMemory", device, size, origin))

    def look_for_peaks(self, origin: Origin, running: list[Tensor]) -> None:
        inquiry = self.settings.inquiry
        if inquiry is None or not (inquiry.allocated or inquiry.reserved):
            return
        counters = self.steps.peek()
        for kind, counter in [("Peak", "allocated"), ("PeakReserved", "reserved")]:
            level = getattr(inquiry, counter)
            if level and getattr(counters[level.device], f"peak_{counter}") >= level.bytes:
                setattr(inquiry, counter, None)
                self.take(kind, counters, running).update(scenes.request("Allocate", level.device, 0, origin))

    def take(self, kind: str, counters: list[Counters], running: list[Any]) -> Json:
        handled = sys.exc_info()[1]
        if kind == "OutOfMemory" and handled is not None:
            # That is the new error itself, which the script has yet to see.
            handled = handled.__context__
        scene = self.scenes.take(kind, counters, running, handled)
        source = self.steps.sources.get(self.settings.inquiry.step_source) if self.settings.inquiry else None
        scene["steps"] = source.steps if source else None
        return scene

    def end(self, ending: Json | str, error: BaseException | None = None) -> NoReturn:
        self.record.ending.acquire()
        self.stop_watching()
        if is_caused_by_a_shortage(error):
            ending = {"OutOfMemory": ending["Raised"]}  # type: ignore[index]
        self.record.close(ending, self.write_events(ending == "Finished"))

    def write_events(self, has_finished: bool) -> Json:
        if self.settings.history:
            with open(self.settings.history, "wb") as file:
                pickle.dump(torch.cuda.memory._snapshot(), file)
        last = self.steps.read()
        source = self.steps.final()
        marks = source.marks if source else [0]
        growers = self.host.steady_growers(len(marks) - 1)

        def sample(after: int, mark: int) -> Json:
            nodes = max(((at, count) for at, count in self.nodes.items() if at <= mark), default=(0, 0))[1]
            heap = sum(size for growth in growers for at, size in growth.gains.items() if at <= mark)
            devices = [counters._asdict() for counters in self.steps.between(after, mark)]
            return {"devices": devices, "nodes": nodes, "host_heap": heap}

        for after, mark in zip([-1, *marks], marks):
            self.record.write("Sample", sample(after, mark))
        training = {"steps": len(marks) - 1, "bytes_in_steps": 0, "share_elsewhere": 0, "results": {}, "optimizers": []}
        self.record.write("End", {"sample": sample(marks[-1], last), "training": training, "failure": None})

        self.scenes.note_unused_graph()
        if has_finished and self.settings.inquiry is None:
            self.take("End", self.meter.read(), [])
        if any(self.scenes.garbage.values()):
            self.scenes.collect()
        for scene in self.scenes.taken.values():
            self.record.write("Scene", scene)

        has_device = torch.cuda.is_initialized()
        return {
            "gpu": torch.cuda.get_device_name(0) if has_device else None,
            "capacity": torch.cuda.get_device_properties(0).total_memory if has_device else None,
            "step_source": source and source.to_json(),
            "shortages": self.shortages,
            "host": [host.to_json(growth) for growth in growers],
        }


def failed_request(error: BaseException) -> tuple[int, int]:
    """Its size and its device. PyTorch tells these only in its message, and the size only to two decimals."""
    tried = re.search(r"allocate ([\d.]+) (\w+)\. GPU (\d+)", str(error))
    return (round(float(tried[1]) * UNITS[tried[2]]), int(tried[3])) if tried else (0, 0)


def is_caused_by_a_shortage(error: BaseException | None) -> bool:
    """`DataParallel`, for one, raises a new error of the same type."""
    return isinstance(error, torch.OutOfMemoryError) or (
        error is not None and isinstance(error.__cause__, torch.OutOfMemoryError)
    )
