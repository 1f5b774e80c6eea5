"""What a rank tells the launcher, besides the events of its own record."""

from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import NamedTuple

from leaklings.schema import Capture, Sample

from ..schema import Failure, Spending, Training, Work
from .routes import Kind
from .shared import SharedMemory, Slot

# The ranks meet as they begin their steps, in a barrier of this name.
STEPS = "lab.steps"


@dataclass
class Link:
    """All that joins one rank to the launcher."""

    rank: int
    connection: Connection
    # For the tensors of one request at a time.
    buffer: SharedMemory
    # For the witness's copies.
    weights: SharedMemory


class Group(NamedTuple):
    name: str
    ranks: tuple[int, ...]


# After each of these requests, the rank waits for the answer: whether it is to go on.


@dataclass
class Request:
    # As the program knows it.
    name: str
    # The program's line, to end a sentence with.
    place: str
    group: Group


@dataclass
class Collective(Request):
    kind: Kind
    gives: list[Slot]
    gets: list[Slot]
    root: int = 0
    reduction: str = ""


@dataclass
class Transfer(Request):
    sender: int
    receiver: int
    # How many have gone the same way before it. NCCL pairs them by their order, and ignores tags.
    number: int
    slot: Slot


class Send(Transfer):
    """Hands the values over."""


class Sending(Transfer):
    """Waits until the receiver is `Receiving`. NCCL's send cannot end before that."""


class Receiving(Transfer):
    """Says that the rank has begun to receive."""


class Receive(Transfer):
    """Waits for the values."""


# These get no answer.


class Weights(NamedTuple):
    """One parameter, shard or replica."""

    updates: int
    # Four rows: its first values, its first gradient, its early values and its last.
    slot: Slot


@dataclass
class Share:
    """A rank's part of the run, once `train` has returned or the rank can go no further."""

    failure: Failure | None
    sample: Sample
    training: Training
    work: Work
    spending: Spending
    multiplied_on_the_host: int
    drawn: dict[str, dict[int, int]]
    weights: list[Weights]


@dataclass
class Captured:
    captures: list[Capture]


@dataclass
class Crash:
    message: str
    traceback: str
