"""Says what holds the GPU memory of a PyTorch program.

    leaklings.why()              what holds it now; in a notebook, also `%why`
    with leaklings.watch(): ...  the same, with the curve and the line that made each tensor

From a shell, `leaklings why train.py` runs a script under this package, the probe, and explains the
record. The probe only samples and captures. The rules for verdicts, and all the text, are in Rust.

Importing this package imports no PyTorch, and changes nothing but IPython's list of magics. Its modules are internal:

| module | job |
|---|---|
| `live`, `pytest_plugin` | the names above, and `@pytest.mark.gpu_memory` |
| `session` | attaches the probe to this process, and detaches it again |
| `tracker` | the session's PyTorch half, which sees each op and takes the captures |
| `schema`, `record` | the record's classes, and its writer |
| `launch`, `job` | run a script inside a session |
| `torch_internals` | every private name of PyTorch's that the probe depends on |
"""

import gc
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .live.reply import Answer
    from .live.watch import Watch

__all__ = ["watch", "why"]


def why(*, show: bool = True) -> "Answer":
    """Prints what holds the GPU's memory now, unless `show` is false, and returns that as text, data and HTML.

    It frees nothing, keeps nothing alive, and leaves PyTorch as it was.
    """
    # Even our imports could set the collector off, and it would free the very cycles that are to be shown.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        from .live.question import ask_now

        answer = ask_now()
        if show:
            answer.show()
        return answer
    finally:
        if was_collecting:
            gc.enable()


def watch(*, show: bool = True) -> "Watch":
    """A context manager that sees each op in its block. As the block ends, it answers as `why` does.

    That answer has the curve, and the line that made each tensor. It is printed unless `show` is
    false, and is kept in the manager's `answer`.
    """
    from .live.watch import Watch

    return Watch(show)


def load_ipython_extension(shell: Any) -> None:
    """For `%load_ext leaklings`."""

    def magic(line: str) -> None:
        """Says what holds the GPU's memory now."""
        if line.partition("#")[0].strip():
            from IPython.core.error import UsageError

            raise UsageError("`%why` takes no arguments. To watch some code, use `with leaklings.watch():`.")
        why()

    shell.register_magic_function(magic, "line", "why")


if (_ipython := sys.modules.get("IPython")) and (_shell := _ipython.get_ipython()):
    load_ipython_extension(_shell)
