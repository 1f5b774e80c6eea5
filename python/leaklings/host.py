"""What grows on the host: the script's graphs and collections, and the libraries' global containers."""

import re
import sys
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from . import variables
from .edges import attributes_of, is_a
from .instrument import Hook
from .places import Origin, recorded
from .schema import HostGrowth
from .shape import rises_twice
from .survey import Survey, survey

CONTAINERS = (dict, list, set, deque)
# While nothing changes, each survey waits for this many times the steps of the last. A jump between two surveys is
# drawn as a ramp, and one that took the last sixth of a run would pass for a leak.
WAIT_FACTOR = 1.15
# While something does, surveys look at about this many objects a step, once the first steps are over.
OBJECTS_A_STEP = 300
FIRST_STEPS = 50
NOTABLE_BYTES_A_STEP = 16 << 10


@dataclass
class Growth:
    """That of a library's container."""

    name: str
    container: Any
    length: int
    origin: Origin | None = None
    # The bytes that it has gained, by the index of the reading at which they were seen.
    gains: dict[int, int] = field(default_factory=dict)


@dataclass
class Curves:
    """With a figure for each of some readings."""

    nodes: list[int]
    heap: list[int]
    growers: list[HostGrowth]


class HostWatch:
    def __init__(self, hook: Hook) -> None:
        self.hook = hook
        self.containers: list[Any] = []
        self.names: list[str] = []
        self.lengths: list[int] = []
        self.growing: dict[int, Growth] = {}
        # By the index of the reading.
        self.surveys: dict[int, Survey] = {}
        self.last_step = self.next_step = 0
        # The step at which each queue with a limit will be full, or was.
        self.full_at: dict[str, int] = {}

    def find_containers(self) -> None:
        found: dict[int, tuple[str, Any]] = {}
        for trail in variables.of_modules(own=False):
            value = trail.value
            if id(value) in found:
                continue
            found[id(value)] = (trail.label, value) if type(value) in CONTAINERS else ("", None)
            if not is_a(value, (type(sys), *CONTAINERS)):
                for name, member in list((vars(value) if is_a(value, type) else attributes_of(value)).items()):
                    if type(member) in CONTAINERS:
                        found.setdefault(id(member), (f"{trail.label}.{name}", member))
        self.names = [name for name, _ in found.values() if name]
        self.containers = [container for name, container in found.values() if name]
        self.lengths = list(map(len, self.containers))

    def after_step(self, step: int, reading: int) -> None:
        # A lower number is another loop's.
        if step >= self.next_step or step < self.last_step:
            self.sample(step, reading)

    def sample(self, step: int, reading: int) -> None:
        before, now = next(reversed(self.surveys.values()), None), survey()
        self.surveys[reading] = now
        for path, room in now.unfilled.items():
            if before and step > self.last_step and (gained := before.unfilled.get(path, room) - room) > 0:
                self.full_at[path] = step + room * (step - self.last_step) // gained
        has_changed = self.sample_containers(reading) or before is None or before.nodes != now.nodes
        gain = abs(now.host_bytes.total() - before.host_bytes.total()) if before else 0
        if has_changed or gain > NOTABLE_BYTES_A_STEP * (step - self.last_step):
            # Far apart, a rise and fall could pass for a rise.
            self.next_step = step + 1 + (now.cost // OBJECTS_A_STEP if step > FIRST_STEPS else 0)
        else:
            self.next_step = int(step * WAIT_FACTOR) + 1
        self.last_step = step

    def sample_containers(self, reading: int) -> bool:
        lengths, earlier = list(map(len, self.containers)), self.lengths
        self.lengths = lengths
        for index, (before, now) in enumerate(zip(earlier, lengths) if lengths != earlier else []):
            if now > before:
                container = self.containers[index]
                growth = self.growing.setdefault(index, Growth(self.names[index], container, now))
                growth.gains[reading] = size_of(newest(container, now - before), depth=4)
        return any(growth.gains.get(reading, 0) > 1024 for growth in self.growing.values())

    def note(self, origin: Origin) -> None:
        """The op after a container has grown is the nearest sign of the line that made it grow."""
        for growth in self.growing.values():
            if growth.origin is None and len(growth.container) > growth.length:
                growth.origin = origin

    def is_growing(self) -> bool:
        """The script's own collections, by enough to be told."""
        totals = [it.host_bytes.total() for it in self.surveys.values()]
        return rises_twice(totals) and totals[-1] - totals[0] > NOTABLE_BYTES_A_STEP * self.last_step

    def curves(self, readings: Sequence[int]) -> Curves:
        """`readings` are those before the first step and after each."""
        taken = list(self.surveys)
        rows: list[tuple[list[int], str, bool, list[Any]]] = []
        for growth in self.growing.values():
            gained = [sum(size for at, size in growth.gains.items() if at <= reading) for reading in taken]
            # A module that is imported late fills many containers once.
            if 2 * len(growth.gains) > max(len(taken), 4):
                rows.append((gained, growth.name, True, list(growth.origin.places if growth.origin else ())))
        for path in self.surveys[taken[-1]].host_bytes if taken else []:
            sizes = [it.host_bytes[path] for it in self.surveys.values()]
            if sizes[-1] - sizes[0] > NOTABLE_BYTES_A_STEP * len(readings) // 4:
                rows.append((sizes, path, False, self.where_set(path)))

        curves = Curves(between(taken, [it.nodes for it in self.surveys.values()], readings), [0] * len(readings), [])
        for sizes, path, is_a_librarys, places in rows:
            levels = between(taken, sizes, readings)
            if rises_twice(levels[1:]):
                curves.heap = [total + level for total, level in zip(curves.heap, levels)]
                rate = max(levels[-1] - levels[1], 0) // (len(levels) - 2)
                curves.growers.append(HostGrowth(path, rate, is_a_librarys, recorded(places)))
        return curves

    def where_set(self, path: str) -> list[Any]:
        name, _, scope = path.removesuffix(")").partition(" (in ")
        words = re.findall(r"\w+", name)[::-1]
        return next(filter(None, (self.hook.where_set(word, scope.rpartition(".")[2], ()) for word in words)), [])


def between(taken: list[int], figures: list[int], readings: Sequence[int]) -> list[int]:
    """A figure for each of the readings, on straight lines between those that were surveyed."""
    points = {bisect_left(readings, reading): figure for reading, figure in zip(taken, figures)}
    levels = [0]
    for step, figure in points.items():
        start, last = len(levels) - 1, levels[-1]
        levels += [last + (figure - last) * (at - start) // (step - start) for at in range(start + 1, step + 1)]
    return (levels + levels[-1:] * len(readings))[: len(readings)]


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
