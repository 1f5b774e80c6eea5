"""Attaches the probe to this process, and detaches it again."""

from types import ModuleType
from typing import TYPE_CHECKING

from .imports import Finder
from .instrument import Hook
from .patches import Patches

if TYPE_CHECKING:
    from .intercept import Interceptor
    from .tracker import Tracker


class Session:
    """A context manager. Inside it, the user's modules are instrumented as they are imported, and each op is tracked.

        with Session() as session:
            train()
            capture = session.tracker.captures.take("End")

    It does not import PyTorch, but waits for the program to, so that what the program first puts in
    `os.environ` counts. Leaving it undoes everything in `patches`, and it can be entered again. Leave it
    only while no other thread is inside an op. One thing cannot be put back: PyTorch's peak counters
    start again from the tracker's last reading.
    """

    # Two at once would each take the other's peaks, and the other's ops.
    is_any_attached = False

    def __init__(self, interceptor: "Interceptor | None" = None) -> None:
        """Making an interceptor takes a while, so a process that forks for each run passes one in."""
        self.interceptor = interceptor
        self.hook = Hook()
        self.finder = Finder(self.hook)
        self.patches = Patches()
        self._tracker: Tracker | None = None

    def __enter__(self) -> "Session":
        if Session.is_any_attached:
            raise RuntimeError("a session is already attached to this process")
        try:
            self.patches.replace(Session, "is_any_attached", True)
            self.finder.install(self.patches)
            self.finder.after_import("torch", self.start_tracking)
        except BaseException:
            self.patches.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.patches.close()

    @property
    def tracker(self) -> "Tracker":
        if self._tracker is None:
            raise RuntimeError("the session is not attached, or PyTorch has not been imported")
        return self._tracker

    def start_tracking(self, _: ModuleType) -> None:
        from .tracker import Tracker

        self.patches.replace(self, "_tracker", Tracker(self.hook, self.patches, self.interceptor))
