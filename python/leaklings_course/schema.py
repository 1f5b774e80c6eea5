"""The part of the record that only an exercise has, and its settings. `crates/record` defines all of it."""

import json
import math
import sys
from dataclasses import dataclass

from leaklings.schema import CaptureRequest, Event, Place

MAX_SAMPLES = 20_000
NOT_FINITE = sys.float_info.max


def finite(number: float) -> float:
    """JSON has no NaN and no infinity."""
    return number if math.isfinite(number) else NOT_FINITE


@dataclass
class Settings:
    """The fields of `record::Settings` that apply to a simulated GPU."""

    seed: int
    capacities: list[int]
    capture: CaptureRequest | None
    distributed: bool = False

    @staticmethod
    def parse(text: str) -> "Settings":
        fields = json.loads(text)
        capture = fields["capture"] and CaptureRequest.parse(fields["capture"])
        return Settings(fields["seed"], fields["capacities"], capture, fields["distributed"])


@dataclass
class Fingerprint:
    updates: int
    first_gradient_norm: float
    early: list[float]
    last: list[float]


@dataclass
class Training(Event):
    steps: int
    bytes_in_steps: int
    share_elsewhere: float
    results: dict[str, float]
    optimizers: list[Fingerprint]


@dataclass
class Written:
    before: list[float]
    after: list[float]


@dataclass
class Work(Event):
    uncached: bool
    segments_taken: int
    segments_given_back: int
    drawn: dict[str, int]
    files: dict[str, Written]
    parameters: list[Fingerprint]


@dataclass
class Cost:
    multiplications: int = 0
    products: int = 0
    traffic: int = 0
    host_peak: int = 0


@dataclass
class LineCost:
    places: list[Place]
    cost: Cost


@dataclass
class Spending(Event):
    lines: list[LineCost]


@dataclass
class Failure(Event):
    message: str
    oom: str


@dataclass
class Panic(Event):
    message: str
