"""Runs a notebook as "Restart and Run All" would. `crates/profiler/src/notebook.rs` has checked the file.

Each cell's code is compiled under a name of its own, such as `/project/train.ipynb cell 3`, and
that name is the file of its places.
"""

import ast
import json
import linecache
import os
import re
import sys
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from . import load_ipython_extension, places
from .faults import guarded
from .remedies import insertions
from .session import Session

if TYPE_CHECKING:
    from .notebook_shell import Shell

# There is none unless the job is a notebook.
shell: "Shell | None" = None


class Cell(NamedTuple):
    # From 1, and with the Markdown cells counted, as in the status bar of JupyterLab or VS Code.
    number: int
    file: str
    source: str


class Kept(NamedTuple):
    """A value that IPython keeps alive, such as `Out[2]` of the scope `cell 3`."""

    value: Any
    name: str
    scope: str | None = None


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


@cache
def code_cells(path: str) -> list[Cell]:
    cells = []
    for number, cell in enumerate(json.loads(Path(path).read_bytes())["cells"], start=1):
        if cell["cell_type"] == "code":
            # It is one string, or a list of lines.
            source = "".join(cell.get("source") or "").replace("\r\n", "\n").replace("\r", "\n")
            file = f"{path} cell {number}"
            cells.append(Cell(number, file, insertions.into_text(source, file)))
    return cells


def run(path: str, session: Session, add_caveat: Callable[[str], None]) -> None:
    """`path` is absolute. As a script does, this raises whatever the code does not catch."""
    running = start(path, session, add_caveat)
    for cell in code_cells(path):
        if session.hook.outline:
            del session.hook.outline.later_cells[cell.file]
        running.run_notebook_cell(cell)


@guarded
def start(path: str, session: Session, add_caveat: Callable[[str], None]) -> "Shell":
    # It is not the user's code, even outside `site-packages`, as after `pip install --target`.
    ipython = find_spec("IPython")
    assert ipython and ipython.origin, "the profiler has looked for IPython"
    places.add_library(os.path.dirname(ipython.origin))
    from .notebook_shell import Shell

    global shell
    shell = Shell.start(session.hook, add_caveat)
    load_ipython_extension(shell)
    for cell in code_cells(path):
        places.cells.add(cell.file)
        # Tracebacks and `inspect.getsource` look here. With no time of change, an entry is never dropped.
        lines = [line + "\n" for line in cell.source.split("\n")]
        linecache.cache[cell.file] = (len(cell.source), None, lines, cell.file)
        if session.hook.outline:
            session.hook.outline.later_cells[cell.file] = syntax_of(cell)

    # A kernel starts in the notebook's folder, and imports from wherever `%cd` has taken it.
    os.chdir(os.path.dirname(path))
    sys.path[0] = ""
    # So that `!python` is this Python, as where Jupyter is started in its environment.
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
    return shell


def syntax_of(cell: Cell) -> ast.Module | None:
    """Without its magics and shell commands. `None` if what is left is no Python."""
    lines = [re.sub(r"^(\s*)(%time(it)? +|[%!].*)", r"\1", line) for line in cell.source.split("\n")]
    try:
        return ast.parse("\n".join(lines))
    except (SyntaxError, ValueError):
        return None


def is_ipythons(name: str, value: Any) -> bool:
    """Whether IPython has set this global of the notebook, as it sets `Out` and `_`."""
    return shell is not None and name in shell.user_ns_hidden and shell.user_ns_hidden[name] is value


def kept_values() -> list[Kept]:
    return shell.kept_values() if shell else []
