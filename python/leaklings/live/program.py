"""Finds the `leaklings` command, and has it answer a question."""

import json
import linecache
import os
import shutil
import site
import subprocess
import sys
import sysconfig
from typing import Any

from .. import places
from ..faults import ProbeError
from ..schema import Origin, Place, fields_of
from . import prompt
from .schema import Question

# `crates/profiler/src/kit.rs` sets it, for a script that runs under the probe.
VARIABLE = "LEAKLINGS_PROGRAM"
NARROWEST, WIDEST = 80, 120


def find() -> str:
    """That of the same installation as this package comes first, since only the same release understands it."""
    if program := os.environ.get(VARIABLE):
        return program
    package = os.path.dirname(os.path.dirname(__file__))
    folders = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable), *os.get_exec_path()]
    if package.startswith(site.getusersitepackages()):
        folders.insert(0, sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user")))
    # As after `pip install --target`.
    folders.insert(0, os.path.join(os.path.dirname(package), "bin"))
    if program := shutil.which("leaklings", path=os.pathsep.join(folders)):
        return program
    raise ProbeError(
        f"the `leaklings` command is neither beside {sys.executable} nor on the PATH. "
        f"Install the package with pip, which brings the command, or name the command in {VARIABLE}."
    )


def ask(question: Question) -> dict[str, Any]:
    program = find()
    try:
        done = subprocess.run([program, "live"], input=request(question), capture_output=True)
    except OSError as error:
        raise ProbeError(f"{program} did not start: {error.strerror}. Install leaklings again.") from None
    if done.returncode != 0:
        raise ProbeError(f"{program} has failed, and not your code.\n{done.stderr.decode(errors='replace').strip()}")
    reply: dict[str, Any] = json.loads(done.stdout)
    return reply


def request(question: Question) -> bytes:
    """With the code on each line that the question names. A cell's is in no file that the command could read."""
    sources: dict[str, dict[int, str]] = {}
    names: dict[str, str] = {}

    def encode(value: object) -> dict[str, Any]:
        fields = fields_of(value)
        if isinstance(value, Origin | Place) and value.file:
            name = fields["file"] = names.get(value.file) or names.setdefault(value.file, name_of(value.file))
            if code := linecache.getline(os.path.join(places.script_folder, value.file), value.line).strip():
                sources.setdefault(name, {})[value.line] = code
        return fields

    width = min(max(shutil.get_terminal_size().columns, NARROWEST), WIDEST)
    # `sources` is whole by the time that it is reached.
    text = json.dumps({"question": question, "sources": sources, "width": width}, default=encode, ensure_ascii=False)
    # A name may have a lone surrogate in it, which is not UTF-8.
    return text.encode(errors="replace")


def name_of(file: str) -> str:
    """`In[3]`, or the path from the current folder."""
    try:
        return prompt.name_of_the_cell(file) or file.removeprefix(os.path.join(os.getcwd(), ""))
    except FileNotFoundError:
        # The current folder has been removed.
        return file
