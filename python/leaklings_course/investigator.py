"""What an exercise's captures have besides a job's: its hooks, its host heap, and the allocator's history."""

import gc

from leaklings.schema import Allocated, Capture, CaptureRequest, Heap
from leaklings.session import Session
from leaklings.torch_internals import gathered_and_sharded
from torch import nn
from torch.optim import Optimizer

from . import history
from .gauges import Hooks
from .heap import HeapTrace


class Investigator:
    def __init__(self, request: CaptureRequest, session: Session, hooks: Hooks) -> None:
        self.request = request
        self.hooks = hooks
        self.heap = HeapTrace()
        self.steps: int | None = None
        self.captures = session.tracker.captures
        self.captures.expect(request.moments)
        if request.history:
            history.start(session.patches)

    def after_step(self, step: int) -> None:
        self.steps = step
        self.captures.after_step(step)
        for moment in self.request.moments:
            # `tracemalloc` slows a program too much to go on to `last_step`, so this looks at once.
            if isinstance(moment, Heap) and step + 1 == moment.step:
                self.heap.start()
            elif isinstance(moment, Heap) and step == moment.step:
                self.heap.stop()
                self.captures.reach(moment)

    def annotate(self, capture: Capture) -> None:
        capture.steps = self.steps
        capture.callbacks = [(origin.recorded(), count) for origin, count in self.hooks.by_origin().items()]
        if isinstance(capture.moment, Allocated):
            capture.without_optimizer = without_optimizer()
        if isinstance(capture.moment, Heap):
            capture.heap = self.heap.blocks
        if self.request.history:
            history.add_to(capture)

    def conclude(self) -> list[Capture]:
        self.captures.reach("End")
        return self.captures.complete()


def without_optimizer() -> list[str]:
    """The parameters that backward has given a gradient, though no optimizer has them."""
    pairs = list(filter(None, map(gathered_and_sharded, gc.get_objects())))
    alive = [item for item in gc.get_objects() if issubclass(type(item), nn.Module | Optimizer)]
    groups = [group for item in alive if isinstance(item, Optimizer) for group in item.param_groups]
    trained = {id(parameter) for group in groups for parameter in group["params"]}
    trained |= {id(gathered) for gathered, sharded in pairs if id(sharded) in trained}
    modules = [item for item in alive if isinstance(item, nn.Module)]
    children = {id(child) for module in modules for child in module.children()}
    return [
        f"{type(module).__name__}.{name}"
        for module in modules
        if id(module) not in children
        for name, parameter in module.named_parameters()
        if parameter.is_leaf and parameter.grad is not None and id(parameter) not in trained
    ]
