"""The record's types. `crates/record` defines them, and has the meaning of each field.

A Rust struct is a dataclass of the same name. An enum is a union: a case with fields is a
`Variant`, and one without is a string. A field that is `None` is left out of the JSON.
"""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

FORMAT = 3


class Event:
    """It can be a line of the record, where it goes under the name of its class."""


class Variant:
    """One case of an enum, written as `{"Name": {fields}}`."""


def to_json(value: object) -> str:
    return json.dumps(value, default=fields_of, ensure_ascii=False)


def fields_of(value: object) -> dict[str, Any]:
    fields = {name: item for name, item in vars(value).items() if item is not None}
    return {type(value).__name__: fields} if isinstance(value, Variant) else fields


# `record.rs` and `curve.rs`


@dataclass
class Start(Event):
    format: int = FORMAT


@dataclass
class Counters:
    requested: int = 0
    allocated: int = 0
    reserved: int = 0
    peak_requested: int = 0
    peak_allocated: int = 0
    peak_reserved: int = 0
    workspace: int = 0


@dataclass
class Sample(Event):
    devices: list[Counters]
    nodes: int
    host_heap: int
    hooks: int | None = None


@dataclass
class End(Event):
    sample: Sample


# `moment.rs`


@dataclass(frozen=True)
class AfterStep(Variant):
    step: int


@dataclass(frozen=True)
class Allocated(Variant):
    device: int
    bytes: int


@dataclass(frozen=True)
class Reserved(Variant):
    device: int
    bytes: int


@dataclass(frozen=True)
class Heap(Variant):
    step: int
    last_step: int


Moment = AfterStep | Allocated | Reserved | Heap | Literal["End", "OutOfMemory"]


@dataclass
class CaptureRequest:
    moments: list[Moment]
    step_source: str | None = None
    history: bool = False
    watched: list[tuple[int, int]] = field(default_factory=list)
    last_step: int | None = None
    first_peak: int = 0
    stops_the_collector: bool = False

    @staticmethod
    def parse(fields: dict[str, Any]) -> "CaptureRequest":
        known = {name: value for name, value in fields.items() if name in CaptureRequest.__dataclass_fields__}
        return CaptureRequest(**known | {"moments": list(map(parse_moment, fields["moments"]))})


def parse_moment(written: Any) -> Moment:
    if written in ("End", "OutOfMemory"):
        return written
    [(name, fields)] = written.items()
    return {"AfterStep": AfterStep, "Allocated": Allocated, "Reserved": Reserved, "Heap": Heap}[name](**fields)


# `remedy.rs`

RemedyKind = Literal[
    "ExpandableSegments",
    "FusedUpdate",
    "PerParameterUpdate",
    "UpdateInBackward",
    "Checkpointing",
    "Autocast",
    "Compile",
    "Sharding",
]


@dataclass
class Insertion:
    file: str
    line: int
    indent: str
    code: str


@dataclass
class Proposal:
    kind: RemedyKind
    gpus: int
    insertions: list[Insertion] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    needs_torchrun: bool = False
    obstacle: str | None = None
    is_done: bool = False


# `script.rs`


@dataclass
class Place:
    file: str
    line: int


@dataclass
class Raised(Variant):
    message: str
    places: list[Place]


@dataclass
class OutOfMemory(Variant):
    message: str
    places: list[Place]


@dataclass
class TimedOut(Variant):
    places: list[Place]


Ending = Raised | OutOfMemory | TimedOut | Literal["Finished", "Stopped"]
Stop = Literal["Enough", "Steps", "Time", "Interrupt", "Host", "Disk"]
DoubtKind = Literal["Code", "Rounds", "Shapes", "Limit", "MadeUp", "Size"]
StepKind = Literal["Optimizer", "Loop", "Calls", "Tokens"]
Reach = Literal["script", "exception", "running_call", "autocast", "scheme", "library", "garbage"]
Role = Literal["parameter", "gradient", "optimizer_state", "other"]


@dataclass
class StepSource:
    key: str
    kind: StepKind
    places: list[Place]


@dataclass
class HostGrowth:
    path: str
    bytes_per_step: int
    is_a_librarys: bool
    places: list[Place]


@dataclass
class Caveat:
    text: str
    places: list[Place]


@dataclass
class Rank:
    rank: int
    world: int
    on_the_node: int
    communicators: int
    wanted: list[int]


@dataclass
class Doubt:
    kind: DoubtKind
    text: str
    places: list[Place]
    queue: str | None = None
    step: int | None = None


@dataclass
class Guess:
    test: Place
    first_line: int
    last_line: int


@dataclass
class Reached:
    stop: Stop | None = None
    length: int | None = None
    doubts: list[Doubt] = field(default_factory=list)
    guesses: list[Guess] = field(default_factory=list)
    size_factor: float = 1.0
    is_varied: bool = False


@dataclass
class OddBatch:
    shape: list[int]
    smallest: list[int]
    usual: list[int]
    step: int
    places: list[Place]


@dataclass
class Script(Event):
    ending: Ending
    gpu: str | None = None
    capacity: int | None = None
    step_source: StepSource | None = None
    reached: Reached = field(default_factory=Reached)
    ooms: int = 0
    host: list[HostGrowth] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)
    rank: Rank | None = None
    has_read_made_up: bool = False
    estimated: int = 0
    collected: int = 0
    odd_batch: OddBatch | None = None
    proposals: list[Proposal] | None = None
    trained: int | None = None


@dataclass
class Loop:
    path: str
    places: list[Place]


@dataclass
class Variable:
    path: str
    reach: Reach
    role: Role = "other"
    set_at: list[Place] = field(default_factory=list)
    cycle: Loop | None = None
    collectable: bool | None = None
    summed_at: Place | None = None


# `capture.rs`


@dataclass
class Origin:
    file: str
    line: int
    op: str


@dataclass
class Root:
    id: int
    origin: Origin
    callers: list[Place]
    variable: Variable
    nodes: int = 0


@dataclass
class Buffer(Variant):
    seen: int


@dataclass
class Saved(Variant):
    by: Origin
    slot: str
    retained: bool


Link = Buffer | Saved | Literal["Gradient", "Leaf", "Workspace", "None"]


@dataclass
class Shape:
    dtype: str
    sizes: list[int]


@dataclass
class Block:
    offset: int
    size: int
    requested: int = 0
    origin: Origin | None = None
    root: int | None = None
    link: Link = "None"
    kept_by: list[int] = field(default_factory=list)
    shape: Shape | None = None


@dataclass
class Segment:
    number: int
    size: int
    small: bool
    expandable: bool
    blocks: list[Block]


ActionKind = Literal["Allocate", "Free", "Reserve", "Release", "Map", "Unmap", "OutOfMemory"]


@dataclass
class Action:
    kind: ActionKind
    device: int
    segment: int
    offset: int
    size: int
    origin: Origin


@dataclass
class Stream:
    is_default: bool
    made_at: Place | None
    reserved: int = 0
    cached: int = 0


@dataclass
class DeviceCapture:
    counters: Counters
    segments: list[Segment]
    history: list[Action] | None = None
    streams: list[Stream] = field(default_factory=list)


@dataclass
class Allocation:
    device: int
    size: int | None
    origin: Origin
    callers: list[Place]


@dataclass
class HeapBlock:
    bytes: int
    lines: list[Place]


@dataclass
class Capture(Event):
    moment: Moment
    roots: list[Root]
    devices: list[DeviceCapture]
    edges: list[tuple[int, int]]
    framework: Literal["PyTorch"] = "PyTorch"
    steps: int | None = None
    allocation: Allocation | None = None
    unused_saved_bytes: int | None = None
    callbacks: list[tuple[Origin, int]] | None = None
    without_optimizer: list[str] | None = None
    heap: list[HeapBlock] | None = None
