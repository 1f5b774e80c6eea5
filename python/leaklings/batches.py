"""The shapes of a job's batches: whether they still vary, and whether one is far larger than the rest."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from .intercept import is_on_device
from .places import Place, current_place, recorded
from .schema import OddBatch

# Steps whose allocations add up to within this share of each other count as alike.
LIKENESS = 0.02
WELL_ABOVE = 0.1
# Where no end of the data is in sight, so many steps are seen at least.
LEAST_VARIED_STEPS = 1000
FAR_LARGER = 2

Shape = tuple[int, ...]


@dataclass
class Inputs:
    """Those that one kind of model has had."""

    shapes: Counter[Shape] = field(default_factory=Counter)
    largest: Shape = ()
    # That of the largest.
    step: int = 0
    place: Place | None = None


class Batches:
    def __init__(self) -> None:
        self.inputs: dict[Any, Inputs] = {}

    def note(self, model: Any, arguments: tuple[Any, ...], step: int) -> None:
        given = [it for value in arguments for it in (value.values() if type(value) is dict else [value])]
        tensor = next((it for it in given if type(it) is Tensor and is_on_device(it)), None)
        if tensor is not None:
            inputs = self.inputs.get(model) or self.inputs.setdefault(model, Inputs())
            shape = tuple(tensor.shape)
            inputs.shapes[shape] += 1
            if not inputs.step or math.prod(shape) > math.prod(inputs.largest):
                inputs.largest, inputs.step, inputs.place = shape, step, current_place()

    def odd_one(self) -> OddBatch | None:
        """Of the first model that has one, since later ones get what that has made."""
        for inputs in list(self.inputs.values()):
            shapes = sorted(inputs.shapes.elements(), key=math.prod)
            smallest, high = shapes[0], shapes[(len(shapes) - 1) * 19 // 20]
            # A generation gives its model the whole prompt once, and then a token at a time.
            is_generating = high[1:2] == (1,) and inputs.largest[1:2] != (1,)
            if (
                len(shapes) >= 10
                and not is_generating
                and math.prod(inputs.largest) >= FAR_LARGER * math.prod(high) > 0
            ):
                limit = math.prod(inputs.largest) / FAR_LARGER
                usual = [shape for shape in shapes if math.prod(shape) <= limit][-1]
                places = recorded(filter(None, [inputs.place]))
                return OddBatch([*inputs.largest], [*smallest], [*usual], inputs.step, places)
        return None


class Variety:
    """Of some steps, by the bytes that each has asked for in all."""

    def __init__(self, totals: list[int]) -> None:
        self.kinds = [round(math.log(max(total, 1)) / LIKENESS) for total in totals]
        self.counts = Counter(self.kinds)

    def is_varied(self) -> bool:
        """An evaluation now and then, or an epoch's last batch, is no variety."""
        usual = sum(count for _, count in self.counts.most_common(1))
        return usual < 0.75 * len(self.kinds)

    def has_risen_lately(self) -> bool:
        """Whether the last third has had a step well above all before it, as where each stage has larger images."""
        start = len(self.kinds) * 2 // 3
        return start > 0 and max(self.kinds[start:]) > max(self.kinds[:start]) + WELL_ABOVE / LIKENESS

    def has_settled(self) -> bool:
        """Whether the second half has had no step above those of the first."""
        half = len(self.kinds) // 2
        return len(self.kinds) >= LEAST_VARIED_STEPS and max(self.kinds[half:]) <= max(self.kinds[:half])
