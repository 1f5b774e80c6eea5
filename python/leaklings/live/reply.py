"""What `leaklings.why()` returns, and how it is shown."""

import json
import os
import sys
from typing import Any

from . import prompt

# In the kit's folder. `crates/profiler/src/replies.rs` reads it.
ANSWERS_FILE = "answers.jsonl"


class Answer:
    """It has only text and numbers, so it keeps no tensor alive."""

    def __init__(self, data: dict[str, Any], html: str) -> None:
        # In the manner of `leaklings why --json`.
        self.data = data
        self.text = "\n".join(data["text"])
        self.html = html
        # The number of the cell that has shown it.
        self.shown_in: int | None = None

    def show(self) -> None:
        """As HTML in a notebook, and otherwise as text."""
        self.pass_to_the_profiler()
        if shell := prompt.ipython():
            shell.display_pub.publish({"text/plain": self.text, "text/html": self.html})
            self.shown_in = shell.execution_count
        else:
            encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
            print(self.text.encode(encoding, "replace").decode(encoding), flush=True)

    def pass_to_the_profiler(self) -> None:
        """`leaklings why` does not show what a script prints."""
        if kit := os.environ.get("LEAKLINGS_KIT"):
            with open(os.path.join(kit, ANSWERS_FILE), "a", encoding="utf-8") as file:
                file.write(json.dumps(self.text) + "\n")

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        """A prompt shows this after the answer itself."""
        return "<leaklings.Answer with .text, .data and .html>"

    def _repr_html_(self) -> str:
        return self.html

    def _ipython_display_(self) -> None:
        """A cell that ends in `leaklings.why()` has shown it already."""
        if self.shown_in != prompt.ipython().execution_count:
            self.show()
