"""What the profiler asks of a job's run. `crates/profiler/src/settings.rs` writes it."""

import json
from dataclasses import dataclass
from pathlib import Path

from .schema import CaptureRequest, Insertion


@dataclass
class Guard:
    # The run's scratch folder, which has the profiler's socket.
    folder: str
    guards_files: bool
    # Its address, if the network is blocked.
    relay: str | None
    # For compiled kernels. It is the one folder of the user's in which the job really writes.
    compile_cache: str


@dataclass
class Experiment:
    """A run for `fit`."""

    insertions: list[Insertion]
    surveys: bool


@dataclass
class Settings:
    # The record names the user's files from there.
    source_folder: str
    # `None` to run until more steps would show nothing new, but no fewer than `least_steps`.
    steps: int | None
    seconds: float
    simulated: bool
    capacity: int | None
    folder: str
    wants_snapshot: bool
    # For a second run, by the key of the process.
    captures: dict[str, CaptureRequest] | None
    guard: Guard | None
    # The ranks of a simulated job that are run.
    ranks: list[int]
    experiment: Experiment | None = None
    no_weights: bool = False
    least_steps: int = 0
    # If not, nothing is captured, and the host is not surveyed.
    wants_holders: bool = True


def load(path: str) -> Settings:
    fields = json.loads(Path(path).read_text(encoding="utf-8"))
    if fields["captures"] is not None:
        fields["captures"] = {key: CaptureRequest.parse(request) for key, request in fields["captures"].items()}
    fields["guard"] = fields["guard"] and Guard(**fields["guard"])
    if experiment := fields.get("experiment"):
        fields["experiment"] = Experiment([Insertion(**it) for it in experiment["insertions"]], experiment["surveys"])
    return Settings(**fields)
