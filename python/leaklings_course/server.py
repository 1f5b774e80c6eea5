"""Keeps PyTorch imported, and forks a fresh process for each run. `run/pytorch/warm.rs` is the other end.

| the grader sends | the answer |
|---|---|
| | `ready` |
| a job, as JSON | `started PID`, and `exited STATUS` if the run ends by itself |
| an empty line | `ready`, once nothing is left of the run |

A space comes before each job. It carries open files: the run's output and, in a marking, its Landlock rules.
"""

import contextlib
import ctypes
import json
import os
import select
import signal
import socket
from typing import Any

from leaklings.launch import exit_now

from .confinement import confine

POLL_SECONDS = 0.002
PR_SET_PDEATHSIG = 1


def serve() -> list[str]:
    """Returns only in a forked process, with the arguments of its run."""
    while True:
        say("ready")
        with socket.fromfd(0, socket.AF_UNIX, socket.SOCK_STREAM) as grader, grader.makefile("rb") as lines:
            _, files, _, _ = socket.recv_fds(grader, 1, 2)
            if not (line := lines.readline()):
                exit_now(0)
        job = json.loads(line)
        child = os.fork()
        if child == 0:
            move_in(job, *files)
            return list(job["arguments"])
        # Both sides do this, so that it has happened before either goes on.
        with contextlib.suppress(OSError):
            os.setpgid(child, child)
        for file in files:
            os.close(file)
        say(f"started {child}")
        supervise(child)


def say(text: str) -> None:
    os.write(1, f"leaklings: {text}\n".encode())


def supervise(child: int) -> None:
    """Waits for the grader's word, or for its end, and then kills all that the run has started."""
    has_exited = False
    while not select.select([0], [], [], None if has_exited else POLL_SECONDS)[0]:
        found, status = os.waitpid(child, os.WNOHANG)
        if found:
            has_exited = True
            say(f"exited {status}")
    os.read(0, 1)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child, signal.SIGKILL)
    if not has_exited:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def move_in(job: dict[str, Any], output: int, ruleset: int | None = None) -> None:
    """Makes this process like one that the grader had started by itself."""
    os.setpgid(0, 0)
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    nothing = os.open(os.devnull, os.O_RDONLY)
    for stream, file in enumerate([nothing, output, output]):
        os.dup2(file, stream)
    os.close(nothing)
    os.close(output)
    os.chdir(job["folder"])
    os.environ.update(job["environment"])
    if ruleset is not None:
        confine(ruleset, job["filters"])
