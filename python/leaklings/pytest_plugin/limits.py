"""Reads a test's `gpu_memory` markers."""

from dataclasses import dataclass, fields
from functools import cache

import pytest

from ..live import program
from ..live.schema import Limit
from . import MARKER

USAGE = f'Write `@pytest.mark.{MARKER}(peak="2GiB", leak="0B")`, with either keyword or both.'


class BadMarker(Exception):
    pass


@dataclass
class Limits:
    """In bytes."""

    peak: int | None = None
    leak: int | None = None


def limits_of(item: pytest.Item) -> Limits:
    """For each keyword, the closest marker counts: a test's, then its class's, then its module's."""
    written: dict[str, object] = {}
    for marker in item.iter_markers(MARKER):
        if marker.args:
            raise BadMarker(f"`{MARKER}` takes only keywords, and not {marker.args[0]!r}. {USAGE}")
        written = dict(marker.kwargs) | written
    if unknown := sorted(written.keys() - {field.name for field in fields(Limits)}):
        raise BadMarker(f"`{MARKER}` has no keyword `{unknown[0]}`. {USAGE}")
    limits = Limits(**{name: bytes_in(name, str(size)) for name, size in written.items() if size is not None})
    if limits == Limits():
        raise BadMarker(f"`{MARKER}` has no limit to check. {USAGE}")
    return limits


@cache
def bytes_in(keyword: str, size: str) -> int:
    reply = program.ask(Limit(size))
    if "problem" in reply:
        raise BadMarker(f"`{MARKER}` cannot read its `{keyword}`: {reply['problem']}.")
    return int(reply["bytes"])
