"""What the grader asks of a run. `grader/src/run/pytorch/settings.rs` writes it."""

import json
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Level:
    device: int
    bytes: int


@dataclass
class Inquiry:
    """The moments that a second run is to look into. It ends with the last of them."""

    step_source: str
    steps: list[int]
    allocated: Level | None
    reserved: Level | None


@dataclass
class Guard:
    # The run's scratch folder, which has the grader's socket.
    folder: str
    guards_files: bool
    # Its address, if the network is blocked.
    relay: str | None


@dataclass
class Settings:
    script: str
    arguments: list[str]
    steps: int
    seconds: float
    simulated: bool
    capacity: int | None
    record: str
    history: str | None
    inquiry: Inquiry | None
    guard: Guard | None


def load(path: str) -> Settings:
    fields = json.loads(Path(path).read_text(encoding="utf-8"))
    if inquiry := fields["inquiry"]:
        levels = {name: inquiry[name] and Level(**inquiry[name]) for name in ["allocated", "reserved"]}
        fields["inquiry"] = Inquiry(**(inquiry | levels))
    fields["guard"] = fields["guard"] and Guard(**fields["guard"])
    return Settings(**fields)
