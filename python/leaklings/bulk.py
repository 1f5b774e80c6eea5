"""Looks at millions of objects at once. Each loop here runs inside Python's own C code."""

import gc
from collections.abc import Callable, Collection, Iterable
from itertools import compress, filterfalse
from typing import Any


def of_kinds(objects: Collection[Any], is_wanted: Callable[[type], bool]) -> list[Any]:
    """It asks about each type once, however many objects have it."""
    wanted = set(filter(is_wanted, set(map(type, objects))))
    return list(compress(objects, map(wanted.__contains__, map(type, objects)))) if wanted else []


def by_id(objects: Iterable[Any], *known: Collection[int]) -> dict[int, Any]:
    """Without those whose ids are known, and those that the collector does not track, which hold no tensor."""
    tracked = list(filter(gc.is_tracked, objects))
    found = dict(zip(map(id, tracked), tracked))
    keys = list(found)
    for ids in filter(None, known):
        keys = list(filterfalse(ids.__contains__, keys))
    return dict(zip(keys, map(found.__getitem__, keys)))


def reached_from(starts: Iterable[Any], *known: Collection[int]) -> set[int]:
    """The ids of these objects and of all that they reach. It goes no further at those that are known."""
    reached: set[int] = set()
    fresh = by_id(starts, *known)
    while fresh:
        reached.update(fresh)
        fresh = by_id(gc.get_referents(*fresh.values()), *known, reached)
    return reached
