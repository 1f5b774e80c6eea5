"""Stands in for the tests of a module that only the child can import, so that `-k` and the like can choose."""

from typing import Any, NamedTuple

import pytest

from . import MARKER

NOT_MARKED = f"its module needs a GPU, and only a test that is marked `{MARKER}` gets a simulated one"


class Listing(NamedTuple):
    """What the child tells of a test."""

    # Those of its classes, and its own.
    names: tuple[str, ...]
    markers: list[str]
    line: int | None


def listing_of(item: pytest.Item, names: tuple[str, ...]) -> Listing:
    """A marker with arguments would mean something else without them. The child acts on those."""
    markers = [it.name for it in item.iter_markers() if it.name == MARKER or not (it.args or it.kwargs)]
    return Listing(names, markers, item.location[1])


class StandIn(pytest.Item):
    def __init__(self, *, listing: Listing, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.listing = listing
        for marker in listing.markers:
            self.add_marker(marker)
        if MARKER not in listing.markers:
            self.add_marker(pytest.mark.skip(reason=NOT_MARKED))

    def runtest(self) -> None:
        raise AssertionError("a stand-in is run by the child, or is skipped")

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.path, self.listing.line or 0, ".".join(self.listing.names)


class StandInClass(pytest.Collector):
    def __init__(self, *, listings: list[Listing], depth: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.listings = listings
        self.depth = depth

    def collect(self) -> list[pytest.Item | pytest.Collector]:
        return stand_ins_for(self, self.listings, self.depth)


def stand_ins_for(
    parent: pytest.Collector, listings: list[Listing], depth: int = 0
) -> list[pytest.Item | pytest.Collector]:
    """`depth` classes lie between the module and these."""
    by_name: dict[str, list[Listing]] = {}
    for listing in listings:
        by_name.setdefault(listing.names[depth], []).append(listing)
    return [
        StandIn.from_parent(parent, name=name, listing=own[0])
        if len(own[0].names) == depth + 1
        else StandInClass.from_parent(parent, name=name, listings=own, depth=depth + 1)
        for name, own in by_name.items()
    ]
