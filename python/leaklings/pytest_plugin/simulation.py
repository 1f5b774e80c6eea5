"""What a test needs of the simulated GPU besides addresses: the values of small tensors, as a job has them."""

from typing import Any

import torch

from .. import extensions, limits, refusals
from ..aliases import clear, is_small
from ..clock import Clock
from ..compiled.cache import Cache
from ..compiled.compiler import Compiler
from ..compiled.cuda_graphs import CudaGraphs
from ..compiled.kernels import Kernels
from ..intercept import Call
from ..places import Origin
from ..session import Session
from ..settings import Settings
from ..steps import Steps
from ..tracker import Observer
from ..values import Values


class Simulation(Observer):
    def __init__(self, session: Session, scratch: str) -> None:
        # Those of the test that is running.
        self.caveats: list[str] = []
        self.values = Values(self.add_caveat)
        session.tracker.observer = self
        session.patches.replace(session.tracker.interceptor, "sees_wrapped_calls", True)
        limits.refuse_other_allocators()
        refusals.listen()
        extensions.listen(self.add_caveat)

        settings = Settings("", None, 0, True, None, scratch, wants_snapshot=False, captures=None, guard=None, ranks=[])
        compiler = Compiler(session, Clock(), Cache(session, settings, self.add_caveat))
        self.cuda_graphs = CudaGraphs(session, Steps(session.tracker.meter), self.values, self.add_caveat)
        self.kernels = Kernels(session, compiler, self.values, self.cuda_graphs.note_written)

    def run_op(self, call: Call, origin: Origin) -> Any:
        result = self.values.run(call)
        self.cuda_graphs.note_op(call, result)
        # A compiled kernel writes nothing here, and must not leave an older tensor's values in its result.
        if "empty" in call.op.name and not call.is_opaque and isinstance(result, torch.Tensor) and is_small(result):
            clear(result)
        return result

    def add_caveat(self, text: str) -> None:
        if text not in self.caveats:
            self.caveats.append(text)

    def forget_the_last_test(self) -> None:
        self.caveats = []
        self.values.has_read_made_up = False

    def has_made_up_values(self) -> bool:
        """Whether the test may have seen any. An extension's kernel leaves only a caveat."""
        return self.values.has_read_made_up or bool(self.caveats)

    def lacking_in(self, error: BaseException) -> str | None:
        return refusals.lacking_in(error)
