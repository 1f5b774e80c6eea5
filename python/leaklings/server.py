"""Keeps libraries imported, and forks a fresh process for each run. `process/server.rs` is the other end.

| it is sent | the answer |
|---|---|
| | `ready` |
| a job, as JSON | `started PID`, and `exited STATUS` if the run ends by itself |
| an empty line | `ready`, once nothing is left of the run |
| a list of modules, as JSON | `ready`, once it has imported them |

A space comes before any JSON. For a job it carries open files, of which the first is the run's output.
"""

import contextlib
import ctypes
import json
import os
import select
import signal
import socket
from collections.abc import Callable
from typing import Any

from .launch import exit_now

POLL_SECONDS = 0.002
PR_SET_PDEATHSIG = 1


def serve(import_too: Callable[[list[str]], None] | None = None) -> tuple[dict[str, Any], list[int]]:
    """Returns only in a forked process, with its job and the other files that came with that."""
    while True:
        say("ready")
        with socket.fromfd(0, socket.AF_UNIX, socket.SOCK_STREAM) as client, client.makefile("rb") as lines:
            _, files, _, _ = socket.recv_fds(client, 1, 2)
            if not (line := lines.readline()):
                exit_now(0)
        job = json.loads(line)
        if isinstance(job, list) and import_too:
            import_too(job)
            continue
        child = os.fork()
        if child == 0:
            move_in(job, files[0])
            return job, files[1:]
        # Both sides do this, so that it has happened before either goes on.
        with contextlib.suppress(OSError):
            os.setpgid(child, child)
        for file in files:
            os.close(file)
        say(f"started {child}")
        supervise(child)


def say(text: str) -> None:
    # An import may have printed half a line.
    os.write(1, f"\nleaklings: {text}\n".encode())


def supervise(child: int) -> None:
    """Waits for the client's word, or for its end, and then kills all that the run has started."""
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


def move_in(job: dict[str, Any], output: int) -> None:
    """Makes this process like one that the client had started by itself."""
    os.setpgid(0, 0)
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    nothing = os.open(os.devnull, os.O_RDONLY)
    for stream, file in enumerate([nothing, output, output]):
        os.dup2(file, stream)
    os.close(nothing)
    os.close(output)
    os.environ.update(job["environment"])
