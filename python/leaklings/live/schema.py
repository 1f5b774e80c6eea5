"""What the `leaklings live` command is asked. `crates/analysis/src/why/live.rs` has the meaning of each field."""

from dataclasses import dataclass, field
from typing import Literal

from ..schema import Allocation, Capture, Caveat, Sample, Variant

# The op of a tensor that was made before anything watched.
NO_OP = ""

Prompt = Literal["Python", "IPython"]


@dataclass
class Gpu:
    device: int
    name: str
    capacity: int
    free: int
    workspace_sizes: list[int]


@dataclass
class Watched:
    steps: list[Sample]
    rest: Sample
    timeline: list[Sample]
    ops: int
    peak_at: Allocation | None
    has_unseen_allocations: bool


@dataclass
class Process:
    pytorch: str | None = None
    is_simulated: bool = False
    prompt: Prompt | None = None
    gpus: list[Gpu] = field(default_factory=list)
    capture: Capture | None = None
    oom: Allocation | None = None
    watch: Watched | None = None
    caveats: list[Caveat] = field(default_factory=list)


@dataclass
class Why(Variant):
    process: Process


# `marked_test.rs`


@dataclass
class Part:
    capture: Capture
    earlier: list[tuple[int, int]]


@dataclass
class MarkedTest(Variant):
    process: Process
    peak_limit: int | None
    leak_limit: int | None
    has_used_a_gpu: bool
    peak: int
    near_the_peak: Part | None
    earlier: list[tuple[int, int]]


@dataclass
class Limit(Variant):
    text: str


Question = Why | MarkedTest | Limit
