"""Starts a process for each rank, serves them until none can go on, and writes the run's one record."""

import contextlib
import ctypes
import faulthandler
import gc
import os
import signal
import sys
import time
from collections import deque
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn

import torch
from leaklings import launch, torch_internals
from leaklings.faults import blame_the_machine, guarded
from leaklings.intercept import Interceptor
from leaklings.patches import Patches
from leaklings.record import Record
from leaklings.schema import Capture, End, Sample, Start
from leaklings.server import PR_SET_PDEATHSIG
from leaklings.session import Session

from ..schema import Panic, Settings
from ..work import Scratch
from . import by_value, captures, files, merge
from .exchange import Exchange, rank_by_rank
from .messages import STEPS, Captured, Crash, Link, Request, Share
from .rank import Rank
from .shared import SharedMemory
from .witness import ROWS

# Of each rank's output, but the first's.
MOST_OUTPUT = 16 << 10
# Once a rank has failed, the others have this many seconds to end or to wait. One may be polling for the failed
# rank's file, or never communicate again; `torchrun` would stop it too.
GRACE = 10.0


def run(script: str, settings: Settings, interceptor: Interceptor) -> NoReturn:
    with Patches() as patches:
        launch.report_faults(os.getcwd(), patches)
        prepare()
    processes: list[Process] = []
    for rank in range(len(settings.capacities)):
        (ours, theirs), (output, printing) = Pipe(), os.pipe()
        link = Link(rank, theirs, SharedMemory(), SharedMemory())
        if (pid := os.fork()) == 0:
            for connection in [ours, *(process.link.connection for process in processes)]:
                connection.close()
            move_in(link, printing)
            launch.run(Rank(script, settings, link), Session(interceptor))
        theirs.close()
        os.close(printing)
        processes.append(Process(pid, Link(rank, ours, link.buffer, link.weights), output))
    launch.report_faults(os.getcwd(), Patches())
    Launcher(settings, processes).run()


@guarded
def prepare() -> None:
    if torch.__version__ < "2.11":
        blame_the_machine(f"an exercise with ranks needs PyTorch 2.11 or later, and this is {torch.__version__}")
    torch_internals.import_distributed()
    gc.collect()
    gc.freeze()


def move_in(link: Link, printing: int) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    # Or a data loader's worker would hide from the launcher that its rank has ended.
    os.register_at_fork(after_in_child=link.connection.close)
    # The first rank prints as it goes. What the others print follows at the end, so that the order is always the same.
    if link.rank:
        os.dup2(printing, 1)
        os.dup2(printing, 2)
    os.close(printing)


class Process:
    """A rank, as the launcher knows it."""

    def __init__(self, pid: int, link: Link, output: int) -> None:
        self.pid = pid
        self.link = link
        self.output: int | None = output
        self.printed = b""
        self.has_started = False
        # Those that some other rank has yet to take, and how many there have been.
        self.samples: deque[Sample] = deque()
        self.sampled = 0
        self.share: Share | None = None
        self.captures: list[Capture] | None = None
        self.crash: Crash | None = None
        # Once it has ended: its exit code, or minus the signal that it died of.
        self.status: int | None = None

    def read_output(self, output: int) -> None:
        text = os.read(output, 1 << 16)
        self.printed = (self.printed + text)[-MOST_OUTPUT:]
        if not text:
            self.output = None

    def tell(self, may_go_on: bool) -> None:
        # If it has been killed, its end is noticed next.
        with contextlib.suppress(ConnectionError):
            self.link.connection.send(may_go_on)

    def next_sample(self) -> Sample:
        return self.share.sample if self.share and not self.samples else self.samples.popleft()

    def has_failed(self) -> bool:
        if self.crash or (self.share and self.share.failure):
            return True
        return self.status is not None and (self.status != 0 or (self.has_started and not self.share))


class Launcher:
    def __init__(self, settings: Settings, processes: list[Process]) -> None:
        self.request = settings.capture
        self.processes = processes
        self.exchange = Exchange([process.link for process in processes])
        self.record = Record(os.getcwd())
        self.scratch = Scratch().folder
        self.files_before = files.digests(self.scratch)
        self.deadline: float | None = None

    @guarded
    def run(self) -> NoReturn:
        self.serve()
        if self.has_all_captures():
            self.write_captures(self.first_to_fail())
            self.exit(0)
        if failed := self.first_to_fail():
            self.fail(failed)
        if complaint := self.exchange.complaint() or self.uneven_steps():
            self.record.write(Panic(complaint))
            self.exit(1)
        self.end_record(None)
        self.exit(0)

    def serve(self) -> None:
        """Until each rank has ended, waits for what will never come, or has had its grace."""
        while not self.has_all_captures():
            alive = [process for process in self.processes if process.status is None]
            if all(process.link.rank in self.exchange.waiting for process in alive):
                return
            sources: dict[Any, Process] = {process.link.connection: process for process in alive}
            sources |= {process.output: process for process in self.processes if process.output is not None}
            if self.deadline is None and self.first_to_fail():
                self.deadline = time.monotonic() + GRACE
            time_left = None if self.deadline is None else self.deadline - time.monotonic()
            if time_left is not None and time_left <= 0:
                return
            for source in wait(list(sources), time_left):
                if isinstance(source, Connection):
                    self.listen_to(sources[source])
                elif isinstance(source, int):
                    sources[source].read_output(source)

    def listen_to(self, process: Process) -> None:
        try:
            message = process.link.connection.recv()
        except (EOFError, OSError):
            process.status = os.waitstatus_to_exitcode(os.waitpid(process.pid, 0)[1])
            if process.status == launch.FAULT_STATUS:
                self.exit(process.status)
            return
        match message:
            case Request():
                served = self.exchange.take(process.link.rank, message)
                if served and message.name == STEPS:
                    self.files_before = files.digests(self.scratch)
                for rank in served:
                    self.processes[rank].tell(may_go_on=True)
            case Start():
                if not any(it.has_started for it in self.processes):
                    self.record.write(message)
                process.has_started = True
            case Sample():
                process.samples.append(message)
                process.sampled += 1
                if all(it.samples for it in self.processes):
                    self.record.write(merge.sample([it.next_sample() for it in self.processes]))
            case Share():
                process.share = message
            case Captured():
                process.captures = message.captures
            case Crash():
                process.crash = message

    def has_all_captures(self) -> bool:
        return all(process.captures is not None for process in self.processes)

    def first_to_fail(self) -> Process | None:
        """By their steps and then by their ranks, and never by the clock."""
        return min(filter(Process.has_failed, self.processes), key=lambda it: it.sampled, default=None)

    def uneven_steps(self) -> str | None:
        states = {
            rank: f"at step {it.share.training.steps} when `train` returns" if it.share else "never in `lab.run`"
            for rank, it in enumerate(self.processes)
        }
        if len(set(states.values())) == 1:
            return None
        return f"has ranks that do not run the same `lab.steps`: {rank_by_rank(states)}"

    def fail(self, failed: Process) -> NoReturn:
        rank = failed.link.rank
        if failed.crash:
            self.record.write(Panic(failed.crash.message))
            self.exit(1, failed.crash.traceback)
        if not failed.share or not failed.share.failure:
            # As a program alone would have, since the grader tells by that whether the machine may be to blame.
            self.exit(failed.status or 1, f"Rank {rank} ended without a word.\n")
        # It has run out of memory. The others end their records where they stand.
        for waiting in self.exchange.waiting:
            self.processes[waiting].tell(may_go_on=False)
        self.exchange.waiting.clear()
        self.deadline = None
        self.serve()
        if lost := next((it for it in self.processes if not it.share and it.has_failed()), None):
            self.fail(lost)
        if not all(it.share for it in self.processes):
            self.record.write(failed.share.failure)
            self.write_captures(failed)
            self.exit(1)
        # Its last step ends in a sample, though the others are still in the middle of theirs.
        while failed.samples:
            self.record.write(merge.sample([it.next_sample() for it in self.processes]))
        self.record.write(failed.share.failure)
        self.end_record(failed)
        self.exit(1)

    def end_record(self, failed: Process | None) -> None:
        shares = [process.share for process in self.processes if process.share]
        if self.request or len(shares) < len(self.processes):
            self.write_captures(failed)
            return
        weights = [
            (updates, process.link.weights[slot].view(len(ROWS), slot.numel // len(ROWS)).numpy())
            for process, share in zip(self.processes, shares)
            for updates, slot in share.weights
        ]
        fingerprints = by_value.fingerprints(weights)
        last = [merge.with_the_peaks_of([*it.samples], share.sample) for it, share in zip(self.processes, shares)]
        self.record.write(
            merge.training(shares, fingerprints),
            End(merge.sample(last)),
            merge.work(shares, fingerprints, files.written_together(self.scratch, self.files_before)),
            merge.spending(shares),
        )

    def write_captures(self, failed: Process | None) -> None:
        if self.request:
            taken = [process.captures or [] for process in self.processes]
            self.record.write(*captures.merged(self.request, taken, failed.link.rank if failed else None))

    def exit(self, status: int, last_words: str = "") -> NoReturn:
        for process in self.processes:
            if process.status is None:
                os.kill(process.pid, signal.SIGKILL)
                os.waitpid(process.pid, 0)
            while process.output is not None and wait([process.output], timeout=0):
                process.read_output(process.output)
            for line in process.printed.decode(errors="replace").splitlines():
                print(f"[rank {process.link.rank}] {line}")
        print(last_words, end="", file=sys.stderr, flush=True)
        if status < 0:
            faulthandler.disable()
            os.kill(os.getpid(), -status)
        launch.exit_now(abs(status))
