"""The training's fingerprint: a few numbers that show what became of the parameters.

A projection is a sum of a tensor's values under seeded random signs. Two runs whose changes differ
by some share have projections that differ by about that share. None of it takes device memory.
"""

import contextlib
import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch
from leaklings.aliases import CPU, alias
from leaklings.faults import guarded
from leaklings.intercept import Unwatched
from leaklings.patches import Patches
from leaklings.torch_internals import without_torch_function
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils.weak import WeakIdKeyDictionary

from .schema import Fingerprint, finite

PROJECTIONS = 16
# By this update, rounding has not yet grown, and a change to the training already shows.
EARLY_UPDATE = 20

Projections = list[float]


@contextlib.contextmanager
def unseen() -> Iterator[None]:
    """For our own arithmetic, which is none of the program's."""
    with Unwatched(), without_torch_function(), torch.no_grad():
        yield


@cache
def signs(key: str, count: int) -> Tensor:
    """Stored references hold projections, so these can never change."""
    noise = bytearray(hashlib.shake_128(key.encode()).digest(PROJECTIONS * count))
    return (torch.frombuffer(noise, dtype=torch.uint8).view(PROJECTIONS, count) % 2).double() * 2 - 1


def project(tensor: Tensor) -> Projections:
    """Each value's sign is its row's times its column's. They depend on the shape alone."""
    if not tensor.numel():
        return total([])
    shape = list(tensor.shape)
    matrix = alias(tensor).double().reshape(shape[0] if shape else 1, -1)
    rows, columns = matrix.shape
    return list(((signs(f"{shape} rows", rows) @ matrix) * signs(f"{shape} columns", columns)).sum(1).tolist())


def total(parts: list[Projections]) -> Projections:
    return [sum(column) for column in zip([0.0] * PROJECTIONS, *parts)]


@dataclass
class History:
    """The updates of one parameter, or of all the parameters of an optimizer."""

    first_gradient_squares: float
    start: Projections
    updates: int = 0
    early: Projections = field(default_factory=list)
    last: Projections = field(default_factory=list)

    def add(self, now: Projections) -> None:
        self.updates += 1
        self.last = now
        if self.updates <= EARLY_UPDATE:
            self.early = now


def fingerprint(histories: list[History]) -> Fingerprint:
    """The histories must have the same number of updates."""
    start = total([history.start for history in histories])

    def change(parts: list[Projections]) -> Projections:
        return [finite(now - before) for now, before in zip(total(parts), start)]

    return Fingerprint(
        updates=histories[0].updates,
        first_gradient_norm=finite(math.sqrt(sum(history.first_gradient_squares for history in histories))),
        early=change([history.early for history in histories]),
        last=change([history.last for history in histories]),
    )


class Witness:
    def __init__(self, patches: Patches) -> None:
        # A history outlives its optimizer or its parameter, and keeps neither alive.
        self.history_of = WeakIdKeyDictionary()
        self.optimizers: list[History] = []
        self.parameters: list[History] = []
        patches.enter_context(register_optimizer_step_pre_hook(self.before_update))
        patches.enter_context(register_optimizer_step_post_hook(self.after_update))

    @guarded
    def before_update(self, optimizer: Optimizer, *_: Any) -> None:
        parameters = parameters_of(optimizer)
        is_first = optimizer not in self.history_of
        with unseen():
            new = {id(it): beginning_of(it) for it in parameters if is_first or it not in self.history_of}
        for parameter in parameters:
            if parameter not in self.history_of:
                self.history_of[parameter] = new[id(parameter)]
                self.parameters.append(new[id(parameter)])
        if is_first:
            squares = sum(history.first_gradient_squares for history in new.values())
            self.history_of[optimizer] = History(squares, total([history.start for history in new.values()]))
            self.optimizers.append(self.history_of[optimizer])

    @guarded
    def after_update(self, optimizer: Optimizer, *_: Any) -> None:
        parameters = parameters_of(optimizer)
        with unseen():
            now = [project(parameter) for parameter in parameters]
        for parameter, projections in zip(parameters, now):
            self.history_of[parameter].add(projections)
        self.history_of[optimizer].add(total(now))

    def of_optimizers(self) -> list[Fingerprint]:
        return [fingerprint([history]) for history in self.optimizers if history.updates]

    def of_parameters(self) -> list[Fingerprint]:
        """One for each number of updates, fewest first."""
        counts = sorted({history.updates for history in self.parameters} - {0})
        return [fingerprint([it for it in self.parameters if it.updates == count]) for count in counts]


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def beginning_of(parameter: Tensor) -> History:
    gradient = torch.zeros(0, device=CPU) if parameter.grad is None else alias(parameter.grad.to_dense())
    return History(float(gradient.double().square().sum()), project(parameter))
