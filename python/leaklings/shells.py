"""Finds the programs that a job's shell script would start after this one."""

import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from .places import Place
from .processes import KIT

SHELLS = {"sh", "bash", "dash", "zsh"}
STARTS_A_PROGRAM = re.compile(r"\b(python[\d.]*|torchrun|accelerate|deepspeed|bash|sh)\s|\.py\b")
# It also takes a command that is continued with backslashes as one.
COMMAND = re.compile(r"(?:\\\n|[^\n;&]|(?<=>)&|&(?=>))+")


@cache
def later_commands(name: str) -> list[Place | None]:
    """Their lines, where they are in a file. `name` is that of this process's script or module."""
    found: list[Place | None] = []
    for file, text in scripts_above():
        commands = [
            it for it in COMMAND.finditer(re.sub(r"(?m)(^|[ \t])#.*", "", text)) if STARTS_A_PROGRAM.search(it[0])
        ]
        own = next((at for at, command in enumerate(commands) if name in command[0]), len(commands))
        for command in commands[own + 1 : own + 2]:
            found.append((file, command.string.count("\n", 0, command.start()) + 1) if file else None)
    return found


def scripts_above() -> Iterator[tuple[str, str]]:
    """The file and the text of each shell among this process's parents in the job."""
    process = Path(f"/proc/{os.getppid()}")
    try:
        while KIT.encode() in (process / "environ").read_bytes():
            program, *arguments = os.fsdecode((process / "cmdline").read_bytes()).split("\0")
            script = next((argument for argument in arguments if not argument.startswith("-")), "")
            if os.path.basename(program) in SHELLS and "-c" in arguments:
                yield "", script
            elif os.path.basename(program) in SHELLS and (file := (process / "cwd").resolve() / script).is_file():
                yield str(file), file.read_text(encoding="utf-8", errors="replace")
            parent = (process / "stat").read_text(errors="replace").rpartition(")")[2].split()[1]
            process = Path(f"/proc/{parent}")
    except OSError:
        # The profiler is out of the job's reach, and only Linux has these files.
        return
