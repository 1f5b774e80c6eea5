"""What could make a job's figures differ from a real run's, each with the user's lines that led to it."""

from .places import Place, current_place, recorded
from .schema import Caveat

MOST_PLACES = 3


class Caveats:
    def __init__(self) -> None:
        self.places: dict[str, list[Place | None]] = {}

    def add(self, text: str) -> None:
        """At the user's current line."""
        places = self.places.setdefault(text, [])
        if len(places) < MOST_PLACES and (place := current_place()) not in places:
            places.append(place)

    def recorded(self) -> list[Caveat]:
        return [Caveat(text, recorded(filter(None, places))) for text, places in self.places.items()]
