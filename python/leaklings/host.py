"""Watches the libraries' global containers, where a leak of host memory hides from the user."""

import sys
from collections import deque
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from . import variables
from .edges import attributes_of, is_a
from .places import Origin, recorded
from .schema import HostGrowth

CONTAINERS = (dict, list, set, deque)


@dataclass
class Growth:
    name: str
    container: Any
    length: int
    origin: Origin | None = None
    # The bytes that it has gained, by the index of the reading at which they were seen.
    gains: dict[int, int] = field(default_factory=dict)

    def recorded(self) -> HostGrowth:
        median_gain = sorted(self.gains.values())[len(self.gains) // 2]
        return HostGrowth(self.name, median_gain, recorded(self.origin.places if self.origin else ()))


class HostWatch:
    def __init__(self) -> None:
        self.containers: list[Any] = []
        self.names: list[str] = []
        self.lengths: list[int] = []
        self.growing: dict[int, Growth] = {}

    def start(self) -> None:
        found: dict[int, tuple[str, Any]] = {}
        for trail in variables.of_modules(own=False):
            value = trail.value
            members = vars(value) if is_a(value, type) else attributes_of(value)
            if type(value) in CONTAINERS:
                found.setdefault(id(value), (trail.label, value))
            elif id(value) not in found and not is_a(value, type(sys)):
                found[id(value)] = ("", None)
                for name, member in list(members.items()):
                    if type(member) in CONTAINERS:
                        found.setdefault(id(member), (f"{trail.label}.{name}", member))
        self.names = [name for name, _ in found.values() if name]
        self.containers = [container for name, container in found.values() if name]
        self.lengths = list(map(len, self.containers))

    def sample(self, reading: int) -> None:
        lengths = list(map(len, self.containers))
        if lengths != self.lengths:
            for index, (before, now) in enumerate(zip(self.lengths, lengths)):
                if now > before:
                    container = self.containers[index]
                    growth = self.growing.setdefault(index, Growth(self.names[index], container, now))
                    growth.gains[reading] = size_of(newest(container, now - before), depth=4)
        self.lengths = lengths

    def note(self, origin: Origin) -> None:
        """The op after a container has grown is the nearest sign of the line that made it grow."""
        for growth in self.growing.values():
            if growth.origin is None and len(growth.container) > growth.length:
                growth.origin = origin

    def steady_growers(self, steps: int) -> list[Growth]:
        """Those that grew in most steps. A module that is imported late fills many containers once."""
        return [growth for growth in self.growing.values() if 2 * len(growth.gains) > max(steps, 4)]


def newest(container: Any, count: int) -> list[Any]:
    items = container.items() if type(container) is dict else container
    return list(islice(iter(items) if type(container) is set else reversed(items), count))


def size_of(value: Any, depth: int) -> int:
    """Counts only strings, bytes and containers. Any other object may be held elsewhere too, and so be no leak."""
    if type(value) in (str, bytes, bytearray):
        return sys.getsizeof(value)
    if depth and type(value) in (*CONTAINERS, tuple):
        items = value.values() if type(value) is dict else value
        return sys.getsizeof(value) + sum(size_of(item, depth - 1) for item in list(items))
    return 0
