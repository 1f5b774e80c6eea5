"""Evidence that a run did its work: what it drew, and what it wrote."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from leaklings.intercept import Call, tensors_in
from torch import Tensor

from .exact import generator_of, position_of
from .schema import Written, finite
from .witness import Projections, project, total, unseen


class Draws:
    """The random numbers are an exercise's inputs, so a run that draws fewer has left some out."""

    def __init__(self) -> None:
        # By seed.
        self.names: dict[int, str] = {}
        # For each name, how many were drawn from each position. A stream that is drawn twice counts once.
        self.drawn: defaultdict[str, dict[int, int]] = defaultdict(dict)

    def before(self, call: Call) -> tuple[str, int] | None:
        """The name and the position of the stream that the call draws from, if that is one of the lab's."""
        if not call.op.is_random:
            return None
        generator = generator_of(call)
        name = self.names.get(generator.initial_seed())
        return None if name is None else (name, position_of(generator))

    def after(self, name: str, position: int, result: Any) -> None:
        count = sum(tensor.numel() for tensor in tensors_in([result]))
        self.drawn[name][position] = max(count, self.drawn[name].get(position, 0))

    def totals(self) -> dict[str, int]:
        return {name: sum(counts.values()) for name, counts in self.drawn.items()}


class Scratch:
    """The folder for an exercise's files."""

    def __init__(self) -> None:
        self.folder = Path("scratch").absolute()
        self.folder.mkdir(exist_ok=True)
        self.before_the_steps: dict[str, tuple[int, Projections]] = {}

    def note_start(self) -> None:
        self.before_the_steps = self.files()

    def files(self) -> dict[str, tuple[int, Projections]]:
        """The size of each, and the projections of what `torch.save` has put in it."""
        sizes = {path: path.stat().st_size for path in self.folder.glob("*") if path.is_file()}
        return {path.name: (size, project_file(path)) for path, size in sizes.items() if size}

    def written(self) -> dict[str, Written]:
        """The files that are not as they were before the first step."""
        before = self.before_the_steps
        changed = {name: now for name, now in self.files().items() if now != before.get(name)}
        return {name: Written(before.get(name, (0, []))[1], now[1]) for name, now in changed.items()}


def project_file(path: Path) -> Projections:
    with unseen():
        try:
            contents = torch.load(path, map_location="cpu", weights_only=True)
        except Exception:
            # A log, or any other file that has no tensors in it.
            return []
        return [finite(number) for number in total([project(tensor) for tensor in numbers_in(contents)])]


def numbers_in(contents: Any) -> list[Tensor]:
    if isinstance(contents, dict):
        return numbers_in(list(contents.values()))
    if isinstance(contents, list | tuple):
        return [tensor for item in contents for tensor in numbers_in(item)]
    return [torch.as_tensor(contents, device="cpu")] if isinstance(contents, Tensor | int | float) else []
