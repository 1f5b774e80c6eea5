"""The context manager that `leaklings.watch()` returns."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING

from ..faults import ProbeError, guarded
from ..imports import Finder
from ..patches import Patches
from ..session import Session
from . import program, prompt, question
from .reply import Answer
from .schema import Process

if TYPE_CHECKING:
    from ..tracker import Tracker
    from .recording import Recording


class LibraryFinder(Finder):
    """It leaves the user's modules as they are, since they outlast the block."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return super().find_spec(name, path, target) if name in self.actions else None


def new_session() -> Session:
    session = Session()
    session.finder = LibraryFinder(session.hook)
    return session


def attach(patches: Patches) -> "Tracker":
    """The one that is attached already, as under `leaklings why`, or else one that lasts until `patches` is closed."""
    from ..tracker import Tracker

    return Tracker.current or patches.enter_context(new_session()).tracker


class Watch:
    def __init__(self, show: bool) -> None:
        self.show = show
        # There is none until the block has ended.
        self.answer: Answer | None = None
        self.patches = Patches()
        self.recording: Recording | None = None

    def __enter__(self) -> "Watch":
        # It would be a pity to find it missing only after an hour's training.
        program.find()
        import torch

        question.check_pytorch(torch)
        # A build without CUDA lacks what the tracker takes hold of.
        if torch.backends.cuda.is_built():
            with Patches() as patches:
                self.start(patches)
                self.patches = patches.pop_all()
        return self

    @guarded
    def start(self, patches: Patches) -> None:
        from .recording import Recording

        prompt.note_the_users_code()
        self.recording = Recording(attach(patches), patches)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with Patches() as patches:
            patches.disable_collector()
            try:
                with self.patches:
                    process = self.gather(error)
                self.answer = question.ask(process)
            except ProbeError as failure:
                # The block's own error matters more than ours.
                if error is None:
                    raise
                print(f"leaklings: {failure}", file=sys.stderr)
                return
            finally:
                self.recording = None
            if self.show:
                self.answer.show()

    @guarded
    def gather(self, error: BaseException | None) -> Process:
        process = question.gather()
        if self.recording and process.watch:
            from .recording import Memento

            Memento.last = Memento(self.recording, process.watch)
            process.capture = self.recording.capture_at(error) or process.capture
        return process
