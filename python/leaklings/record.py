"""Writes the record: one event a line, in JSON."""

import os

from . import faults
from .schema import Event, to_json

RECORD_FILE = "record.jsonl"


class Record:
    def __init__(self, folder: str) -> None:
        # The program may change its working directory.
        self.path = os.path.abspath(os.path.join(folder, RECORD_FILE))

    def write(self, *events: Event) -> None:
        """Each event is in the file at once, so a run that dies still has a curve."""
        lines = [to_json({type(event).__name__: event}) + "\n" for event in events]
        try:
            # A message or a file's name may have a lone surrogate in it, which is not UTF-8.
            with open(self.path, "a", encoding="utf-8", errors="replace") as file:
                file.writelines(lines)
        except OSError as error:
            faults.on_fault("Probe", f"the run record cannot be written: {error}. Check that the disk is not full.", "")
