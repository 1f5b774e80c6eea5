"""The sandbox, from inside the job. `crates/sandbox` refuses a call; this keeps the job running, and names the line.

A process cannot leave the sandbox, so these changes are not undone when the session detaches.
"""

from ..imports import Finder
from ..settings import Guard
from . import files, trackers
from .downloads import Downloads


def install(guard: Guard, finder: Finder) -> None:
    actions = Downloads(guard).install() | trackers.switch_off(guard)
    if guard.guards_files:
        actions["safetensors"] = files.redirect_safetensors
    for library, action in actions.items():
        finder.after_import(library, action)
