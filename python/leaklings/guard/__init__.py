"""The sandbox, from inside the job. `crates/sandbox` stops it; this keeps it running, and says where it was stopped."""

from ..imports import Action
from ..settings import Guard
from . import files, trackers
from .blocked import Witness
from .downloads import Downloads


def install(guard: Guard) -> dict[str, Action]:
    """Returns what is to be done as each library is imported."""
    Witness(guard.folder).start()
    actions = Downloads(guard).install() | trackers.switch_off(guard)
    if guard.guards_files:
        actions["safetensors"] = files.redirect_safetensors
    return actions
