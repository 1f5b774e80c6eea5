"""The user's code and results where there is no script: in IPython, at Python's own prompt, or after `python -c`."""

import builtins
import linecache
import re
import sys
from typing import Any

from .. import notebook, places
from ..notebook import Kept
from ..patches import Patches
from .schema import Prompt

# `_`, `__` and `___` are the last three results, and `_12` is `Out[12]`.
NAME_OF_A_RESULT = re.compile(r"_{1,3}|_\d+")
# How the names begin under which Python compiles what is typed at its prompt.
TYPED = ("<stdin", "<python-input")


def ipython() -> Any:
    """Its shell, or `None`. It imports nothing."""
    module = sys.modules.get("IPython")
    return module and module.get_ipython()


def kind() -> Prompt | None:
    return "IPython" if ipython() else "Python" if hasattr(sys, "ps1") else None


def name_of_the_cell(file: str) -> str | None:
    """`In[3]`, for the file under which IPython has compiled that cell."""
    shell = ipython()
    # IPython 7 cannot tell.
    named = shell and hasattr(shell.compile, "format_code_name") and shell.compile.format_code_name(file)
    return named[1] if named else None


def note_the_users_code() -> None:
    """Code that is in no file would be taken for a library's, and so would its variables."""
    is_under_the_probe = bool(places.script_folder)
    if is_under_the_probe or getattr(sys.modules["__main__"], "__file__", "<stdin>") != "<stdin>":
        return
    typed = {file for file in list(linecache.cache) if file.startswith(TYPED) or name_of_the_cell(file)}
    typed.add("<stdin>")
    if not typed <= places.cells:
        places.cells |= typed
        places.is_own.cache_clear()


def name_the_results(patches: Patches) -> None:
    """A notebook that the profiler runs has a shell that does this already."""
    if notebook.shell is None:
        patches.replace(notebook, "shell", Results(ipython()))


class Results:
    """What a census asks of a notebook's shell."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.user_ns_hidden = shell.user_ns_hidden if shell else {}

    def kept_values(self) -> list[Kept]:
        """Each value has the first of its names: `Out[12]`, and else what `Out.clear()` or `%reset out` has left."""
        if self.shell is None:
            return [Kept(vars(builtins).get("_"), "_")] if kind() == "Python" else []
        kept = [Kept(value, f"Out[{number}]") for number, value in self.shell.history_manager.output_hist.items()]
        for name, value in self.user_ns_hidden.items():
            if NAME_OF_A_RESULT.fullmatch(name):
                is_a_global = self.shell.user_ns.get(name) is value
                kept.append(Kept(value, name if is_a_global else f"get_ipython().user_ns_hidden[{name!r}]"))
        for name in ["_", "__", "___"]:
            kept.append(Kept(getattr(self.shell.displayhook, name), f"get_ipython().displayhook.{name}"))
        return list({id(entry.value): entry for entry in reversed(kept)}.values())
