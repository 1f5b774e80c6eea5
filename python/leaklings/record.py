"""Writes the record, one event a line. `crates/record` defines the events."""

import json
import os
import sys
import threading
import time
import traceback
from typing import NoReturn

from .places import PROBE, Json, Origin, Place, current_origin, is_own, places_to_json
from .settings import Settings

FORMAT = 2
MOST_CAVEATS_OF_A_KIND = 3


class Record:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.process = os.getpid()
        self.began = time.monotonic()
        self.caveats: dict[str, list[Place | None]] = {}
        # Whoever takes this ends the run: the script's thread, or the one that keeps the time.
        self.ending = threading.Lock()
        self.write("Start", {"format": FORMAT})

    def write(self, event: str, content: Json) -> None:
        with open(self.settings.record, "a", encoding="utf-8") as file:
            file.write(json.dumps({event: content}) + "\n")

    def caveat(self, text: str) -> None:
        """Notes something, at the user's current line, that could make a figure differ from a real run's."""
        places = self.caveats.setdefault(text, [])
        if len(places) < MOST_CAVEATS_OF_A_KIND:
            place = next(iter(current_origin("").places), None)
            if place not in places:
                places.append(place)

    def close(self, ending: Json | str, facts: Json) -> NoReturn:
        """Ends the process at once. The script's own clean-up might save a half-trained model."""
        caveats = [
            {"text": text, "places": places_to_json([place for place in places if place])}
            for text, places in self.caveats.items()
        ]
        self.write("Script", facts | {"ending": ending, "caveats": caveats})
        for stream in [sys.stdout, sys.stderr]:
            if stream is not None and not getattr(stream, "closed", True):
                stream.flush()
        os._exit(0)


def raised(error: BaseException) -> Json:
    """The ending for an exception that the script did not catch."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [(frame.filename, frame.lineno or 0) for frame in reversed(frames) if is_own(frame.filename)]
    message = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename and is_own(error.filename):
        places.insert(0, (error.filename, error.lineno or 0))
    if isinstance(error, SystemExit):
        message = f"it exited with {error.code!r}"
    else:
        shown = [frame for frame in frames if not frame.filename.startswith((*PROBE, "<string>"))]
        print("Traceback:\n" + "".join(traceback.format_list(shown)) + message, file=sys.stderr)
    return {"Raised": {"message": message[:2000].encode(errors="replace").decode(), "places": places_to_json(places)}}


def timed_out(origin: Origin) -> Json:
    return {"TimedOut": {"places": places_to_json(origin.places)}}
