"""What a PyTorch exercise imports: its steps, its random numbers, and a place for its results.

The grader supplies this module, and a simulated GPU. On a real one, a program also runs by itself:

    PYTHONPATH=pytorch python exercises/01_lost_detach/pytorch/main.py

One with ranks needs a GPU for each:

    PYTHONPATH=pytorch torchrun --nproc-per-node 2 exercises/35_two_replicas/pytorch/main.py
"""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import torch
import torch.distributed as dist

__all__ = ["report", "rng", "run", "scratch_file", "steps"]

Item = TypeVar("Item")


def run(train: Callable[[], None]) -> None:
    """Runs an exercise. Memory is sampled once more after `train` has returned.

    In an exercise with ranks, it first initialises the process group, and makes "cuda" the rank's own GPU.
    """
    torch.manual_seed(_observer.seed)
    _observer.run(train)


def steps(items: Iterable[Item]) -> Iterator[Item]:
    """The same items, with memory sampled before the first and after the loop's body for each.

    Several loops in a row carry on one curve.
    """
    _observer.before_steps()
    for item in items:
        try:
            yield item
        finally:
            # A loop that ends early still ends its last step.
            _observer.after_step()


def rng(name: str, device: str = "cuda") -> torch.Generator:
    """The random stream of this name, from its start. Pass it to PyTorch as `generator=`.

    Streams go by name, so that a fix may reorder code and still get the same numbers. It must draw
    no fewer from each.
    """
    digest = hashlib.sha256(f"{_observer.seed} {name}".encode()).digest()
    generator = torch.Generator(device).manual_seed(int.from_bytes(digest[:7], "little"))
    _observer.note_stream(name, generator)
    return generator


def report(name: str, value: float) -> None:
    """Notes a result that a fix must preserve. A second value of the same name replaces the first.

    If several ranks report a name, the lowest wins.
    """
    _observer.note_result(name, float(value))


def scratch_file(name: str) -> Path:
    """A path for a file that the exercise writes. A fix must write the same files. Ranks share one folder."""
    return _observer.scratch_folder() / name


class _Alone:
    """Prints what the grader would record. The grader puts an observer of its own in this one's place."""

    seed = 0

    def __init__(self) -> None:
        self.step = 0
        self.scratch: tempfile.TemporaryDirectory[str] | None = None
        self.shared_folder: Path | None = None
        self.prefix = ""

    def run(self, train: Callable[[], None]) -> None:
        if "LOCAL_RANK" in os.environ:
            self.run_as_a_rank(train)
        else:
            train()
        self.show("end")

    def run_as_a_rank(self, train: Callable[[], None]) -> None:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group("nccl")
        self.prefix = f"[rank {dist.get_rank()}] "
        # All use the first rank's folder, which must last until all have finished.
        folders = [self.scratch_folder()]
        dist.broadcast_object_list(folders, src=0)
        self.shared_folder = folders[0]
        train()
        dist.barrier()
        dist.destroy_process_group()

    def before_steps(self) -> None:
        if self.step == 0:
            self.show("start")

    def after_step(self) -> None:
        self.step += 1
        self.show(f"step {self.step}")

    def show(self, moment: str) -> None:
        counters = [torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated(), torch.cuda.memory_reserved()]
        allocated, peak, reserved = (f"{size / 2**20:.3f} MiB" for size in counters)
        print(f"{self.prefix}{moment}: {allocated} allocated, {peak} at the peak, {reserved} reserved")
        torch.cuda.reset_peak_memory_stats()

    def note_stream(self, name: str, generator: torch.Generator) -> None:
        """Only the grader counts what is drawn."""

    def note_result(self, name: str, value: float) -> None:
        print(f"{self.prefix}{name} = {value:.6f}")

    def scratch_folder(self) -> Path:
        self.scratch = self.scratch or tempfile.TemporaryDirectory(prefix="leaklings-")
        return self.shared_folder or Path(self.scratch.name)


_observer = _Alone()
