"""Adds a remedy's lines to a source as it is compiled. The user's files stay as they are."""

import linecache
import textwrap
from importlib.util import decode_source

from ..places import shown
from ..schema import Insertion

# Those of this run, at most one for each line. The job sets it.
wanted: list[Insertion] = []


def into_text(text: str, file: str) -> str:
    own = [insertion for insertion in wanted if insertion.file == shown(file)]
    lines = text.split("\n")
    # From the bottom up, so that none moves the line of another.
    for insertion in sorted(own, key=lambda it: -it.line):
        lines.insert(insertion.line - 1, textwrap.indent(insertion.code, insertion.indent))
    return "\n".join(lines)


def into_file(source: bytes, file: str) -> bytes | str:
    if not any(insertion.file == shown(file) for insertion in wanted):
        return source
    text = into_text(decode_source(source), file)
    # Triton and TorchScript read a function's source by its line. With no time of change, an entry is never dropped.
    linecache.cache[file] = (len(text), None, [line + "\n" for line in text.split("\n")], file)
    return text
