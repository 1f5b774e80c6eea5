"""The processes of one run. Each has a folder, with its record and with notes for the others to read."""

import hashlib
import itertools
import os
import time
from pathlib import Path
from typing import Literal, cast

from .schema import Stop

# `crates/profiler/src/script/records.rs` reads these.
PROCESSES = "processes"
# A file that tells the profiler to end all that still runs.
OVER = "over"
# One by which the profiler asks for an answer now, with its reason.
STOP = "stop"
# In a process's folder: how far it has come.
PROGRESS = "progress"

# It is set where a job's processes are followed.
KIT = "LEAKLINGS_KIT"
# What a parent tells its child, since the child's command does not show it.
SPAWNED_AS = "LEAKLINGS_SPAWNED_AS"
GIVEN_RANK = "LEAKLINGS_RANK"
SPAWNED_RANKS = "LEAKLINGS_SPAWNED_RANKS"
# The rank that a process further up already is. A rank's own helpers inherit its variables.
TAKEN_RANK = "LEAKLINGS_TAKEN_RANK"

State = Literal["running", "satisfied", "through", "failed"]


def rank_of_the_environment() -> int | None:
    """`None` unless a launcher has started this process as a rank."""
    texts = [os.environ.get(name, "") for name in [GIVEN_RANK, "RANK", "LOCAL_RANK"]]
    if GIVEN_RANK not in os.environ and "LOCAL_RANK" in os.environ and "NODE_RANK" in os.environ:
        # Lightning sets no `RANK`, and its children inherit whichever there is.
        texts.reverse()
    rank = next((int(text) for text in texts if text.isdecimal()), None)
    return None if str(rank) == os.environ.get(TAKEN_RANK) else rank


class Process:
    def __init__(self, run_folder: str, command: list[str], rank: int | None) -> None:
        self.run_folder = Path(run_folder)
        self.register(command, rank)

    def register(self, command: list[str], rank: int | None) -> None:
        """A server's fork does so again, under its own command."""
        # The same in every run, so that a second run knows which process is to capture what.
        is_spawned = "--multiprocessing-fork" in command
        words = [os.environ.get(SPAWNED_AS, "")] if is_spawned else command
        digest = hashlib.sha256(repr((words, rank)).replace(str(self.run_folder), "").encode()).hexdigest()[:12]
        self.folder = new_folder(self.run_folder / PROCESSES, digest)
        self.key = self.folder.name
        self.rank: int | None = None
        self.note("pid", str(os.getpid()))
        self.enter("running")
        if rank is not None:
            self.become(rank)

    def note(self, name: str, text: str) -> None:
        """A reader sees all of it or none."""
        (self.folder / f"new {name}").write_text(text, encoding="utf-8", errors="replace")
        (self.folder / f"new {name}").replace(self.folder / name)

    def asked_to_stop(self) -> Stop | None:
        file = self.run_folder / STOP
        return cast(Stop, file.read_text(encoding="utf-8")) if file.exists() else None

    def become(self, rank: int) -> None:
        self.rank = rank
        self.note("rank", str(rank))
        os.environ[TAKEN_RANK] = str(rank)

    def enter(self, state: State) -> None:
        self.note("state", state)

    def other_ranks(self) -> dict[int, str]:
        """Each one's state. Where a rank has been started twice, that of the newer."""
        notes = sorted(self.folder.parent.glob("*/rank"), key=lambda note: note.stat().st_mtime_ns)
        states = {int(note.read_text()): state_in(note.parent) for note in notes if note.parent != self.folder}
        return {rank: state for rank, state in states.items() if rank != self.rank}

    def wait_for_the_other_ranks(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while {"running", "satisfied"} & set(self.other_ranks().values()) and time.monotonic() < deadline:
            time.sleep(0.05)

    def has_company(self) -> bool:
        others = [note.parent for note in self.folder.parent.glob("*/state") if note.parent != self.folder]
        return any(state_in(folder) in ("running", "satisfied") for folder in others)


def end_the_run(run_folder: str) -> None:
    """Has the profiler kill the job's other processes. It returns only in the one that the profiler started."""
    Path(run_folder, OVER).touch()
    if KIT in os.environ and os.getpid() != os.getpgid(0):
        # If this one exited, a shell script would go on to its next line.
        time.sleep(60)


def is_the_first_process(run_folder: str) -> bool:
    return not Path(run_folder, PROCESSES).exists()


def new_folder(parent: Path, name: str) -> Path:
    parent.mkdir(exist_ok=True)
    for number in itertools.count():
        try:
            (folder := parent / f"{name}-{number}").mkdir()
        except FileExistsError:
            continue
        return folder
    raise AssertionError("counting never ends")


def state_in(folder: Path) -> str:
    state = (folder / "state").read_text()
    return state if state in ("through", "failed") or is_alive(int((folder / "pid").read_text())) else "failed"


def is_alive(pid: int) -> bool:
    """One that has died, and that its parent has yet to wait for, has no command line."""
    try:
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    except OSError:
        return False
