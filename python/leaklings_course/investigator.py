"""Gathers the evidence for `why`, at a moment that the grader names."""

import gc
import sys
from typing import Any

from leaklings import scenes
from leaklings.counters import Counters
from leaklings.instrument import Hook
from leaklings.intercept import Call, address_of, is_on_device
from leaklings.origins import Origins
from leaklings.places import Json, Origin
from leaklings.session import failed_request
from torch import Tensor, nn
from torch.optim import Optimizer

from . import history
from .events import Events
from .gauges import Gauges
from .heap import HeapTrace

# For a moment at a peak: the counter, and the kind of its scene.
PEAKS = {"Allocated": ("peak_allocated", "Peak"), "Reserved": ("peak_reserved", "PeakReserved")}


class Investigator:
    def __init__(self, inquiry: Json, gauges: Gauges, hook: Hook) -> None:
        self.inquiry = inquiry
        # `record::Moment` is a name, or a name with its fields.
        moment = inquiry["moment"]
        self.moment, self.fields = (moment, {}) if isinstance(moment, str) else next(iter(moment.items()))
        self.gauges = gauges
        self.origins = Origins()
        self.scenes = scenes.Scenes(gauges.meter, self.origins, hook)
        self.heap = HeapTrace()
        self.steps: int | None = None
        # The op that is running, and the addresses of its inputs.
        self.origin = Origin("", ())
        self.earlier: set[int] = set()
        if inquiry["history"]:
            history.start()

    def before_op(self, call: Call) -> None:
        self.origin = self.origins.of(call)
        self.earlier = {address_of(tensor) for tensor in call.inputs if is_on_device(tensor)}

    def after_op(self, call: Call, results: list[Tensor]) -> None:
        self.origins.note(self.origin, call, self.earlier, results)
        self.heap.note(self.origin, results)
        if self.moment in PEAKS and not self.scenes.taken:
            counter, kind = PEAKS[self.moment]
            counters = self.gauges.peek()
            device = self.fields["device"]
            if getattr(counters[device], counter) >= self.fields["bytes"]:
                scene = self.take(kind, counters, results + call.inputs, sys.exc_info()[1])
                scene.update(scenes.request("Allocate", device, 0, self.origin))

    def on_shortage(self, call: Call, error: BaseException) -> None:
        if self.moment == "OutOfMemory":
            # Not the new error itself, which the program has yet to see.
            scene = self.take("OutOfMemory", self.gauges.peek(), call.inputs, error.__context__)
            size, device = failed_request(error)
            scene.update(scenes.request("OutOfMemory", device, size, self.origin))

    def after_step(self, step: int) -> bool:
        """Whether there is nothing more to see."""
        self.steps = step
        if self.moment == "Heap" and step + 1 == self.fields["step"]:
            self.heap.start()
        elif self.moment == "Heap" and step == self.fields["step"]:
            self.heap.stop()
            self.take_between_ops("LastStep")
            return True
        elif self.moment == "LastStep" and step == self.inquiry["last_step"]:
            self.take_between_ops("LastStep")
            return True
        elif self.moment == "LastStep" and step == 1:
            self.take_between_ops("EarlyStep")
        # Not at the peak itself: the rest of its step shows whether backward needs the graph.
        return self.moment in PEAKS and bool(self.scenes.taken)

    def take_between_ops(self, kind: str) -> None:
        self.take(kind, self.gauges.peek(), [], sys.exc_info()[1])

    def take(self, kind: str, counters: list[Counters], running: list[Any], handled: BaseException | None) -> Json:
        scene = self.scenes.take(kind, counters, running, handled)
        scene["steps"] = self.steps
        scene["callbacks"] = [(origin.to_json(), count) for origin, count in self.gauges.hooks.by_origin().items()]
        scene["without_optimizer"] = without_optimizer() if kind == "Peak" else []
        if self.inquiry["history"]:
            history.add_to(scene)
        return scene

    def conclude(self, events: Events) -> None:
        if self.moment == "End":
            self.take_between_ops("End")
        self.scenes.note_unused_graph()
        if any(self.scenes.garbage.values()):
            self.scenes.collect()
        for scene in self.scenes.taken.values():
            events.write("Scene", scene)
        nothing: Json = {"whereabouts": [], "held_in": [], "cycles": [], "survivors": []}
        events.write("Aftermath", nothing | {"heap": self.heap.blocks})


def without_optimizer() -> list[str]:
    """The parameters that backward has given a gradient, though no optimizer has them."""
    alive = [item for item in gc.get_objects() if issubclass(type(item), nn.Module | Optimizer)]
    groups = [group for item in alive if isinstance(item, Optimizer) for group in item.param_groups]
    trained = {id(parameter) for group in groups for parameter in group["params"]}
    modules = [item for item in alive if isinstance(item, nn.Module)]
    children = {id(child) for module in modules for child in module.children()}
    return [
        f"{type(module).__name__}.{name}"
        for module in modules
        if id(module) not in children
        for name, parameter in module.named_parameters()
        if parameter.is_leaf and parameter.grad is not None and id(parameter) not in trained
    ]
