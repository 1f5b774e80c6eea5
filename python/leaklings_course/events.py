"""Writes the record, one event a line. `crates/record` defines the events, and the constants here."""

import contextlib
import json
import math
import os
import sys
import traceback
from typing import Any, NoReturn

from leaklings.places import is_own, shown

FORMAT = 2
ACCOUNTING = 2
RECORD_FILE = "record.jsonl"
CANNOT_RECORD = 74
MAX_SAMPLES = 20_000
NOT_FINITE = sys.float_info.max


class Events:
    def __init__(self) -> None:
        # The program may change its folder.
        self.path = os.path.abspath(RECORD_FILE)

    def start(self) -> None:
        self.write("Start", {"format": FORMAT, "accounting": ACCOUNTING})

    def write(self, event: str, content: Any) -> None:
        line = json.dumps({event: content}, ensure_ascii=False) + "\n"
        try:
            with open(self.path, "a", encoding="utf-8", errors="replace") as file:
                file.write(line)
        except OSError as error:
            print(f"the run record cannot be written: {error}", file=sys.stderr)
            leave(CANNOT_RECORD)


def leave(status: int) -> NoReturn:
    """At once: taking PyTorch down in order would be slower than most runs."""
    for stream in [sys.stdout, sys.stderr]:
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
    os._exit(status)


def finite(number: float) -> float:
    return number if math.isfinite(number) else NOT_FINITE


def place_of(error: BaseException) -> str:
    """The program's own line that it came from, to end a sentence with."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_own(frame.filename)]
    return f" (at {shown(frames[-1].filename)}:{frames[-1].lineno})" if frames else ""
