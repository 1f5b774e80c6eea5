"""IPython's own shell, which runs a notebook's cells and magics, with the probe's calls and the cells' own lines.

A magic such as `%%time` hands its code back to the shell, to be transformed, parsed and compiled.
The innermost frame of a cell is then at the magic's line, which tells where in a cell that code stands.
"""

import ast
import importlib
import linecache
import re
import sys
from collections.abc import Callable
from types import CodeType, TracebackType
from typing import Any, NoReturn

from IPython.core.compilerop import CachingCompiler
from IPython.core.inputtransformer2 import TransformerManager
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from . import shell_commands
from .faults import guarded
from .instrument import HOOK, Hook, Store
from .notebook import Cell, Kept
from .places import Place, cells, origin_at

# `_`, `__` and `___` are the last three results, and `_12` is `Out[12]`.
NAME_OF_A_RESULT = re.compile(r"_{1,3}|_\d+")


def calling_line() -> Place | None:
    """That of the magic which is running. There is none while a cell itself is being compiled."""
    return next((place for place in origin_at(sys._getframe(), "").places if place[0] in cells), None)


def is_cell_magic(place: Place) -> bool:
    return linecache.getline(*place).lstrip().startswith("%%")


class Transformer(TransformerManager):
    """Turns magics into Python, with each statement on the line where the user has it."""

    def do_one_token_transform(self, lines: list[str]) -> tuple[bool, list[str]]:
        has_changed, new = super().do_one_token_transform(lines)
        # A command that is continued with backslashes has become one line.
        if lost := len(lines) - len(new):
            after = 1 + next(at for at, (old, line) in enumerate(zip(lines, new)) if old != line)
            new = new[:after] + ["\n"] * lost + new[after:]
        return has_changed, new


class Compiler(CachingCompiler):
    """Names all code after its cell, where IPython would say `<timed exec>` or the like."""

    hook: Hook
    cell: Cell

    def file(self) -> str:
        caller = calling_line()
        return caller[0] if caller else self.cell.file

    def cache(self, *args: Any, **kwargs: Any) -> str:
        return self.file()

    def ast_parse(self, source: str, filename: str = "", symbol: str = "exec") -> Any:
        return super().ast_parse(source, self.file(), symbol)

    def __call__(self, source: Any, filename: Any, symbol: str, **kwargs: Any) -> CodeType:
        if isinstance(source, bytes):
            # A file, from `%run`.
            return self.hook.compile(source, str(filename))
        return super().__call__(source, self.file(), symbol, **kwargs)


class Shell(InteractiveShell):
    hook: Hook
    add_caveat: Callable[[str], None]
    compile: Compiler

    @classmethod
    def start(cls, hook: Hook, add_caveat: Callable[[str], None]) -> "Shell":
        config = Config()
        # These cells do not belong in the user's history.
        config.HistoryManager.hist_file = ":memory:"
        return cls.instance(hook, add_caveat, config=config, compiler_class=Compiler, xmode="Minimal")

    def __init__(self, hook: Hook, add_caveat: Callable[[str], None], **kwargs: Any) -> None:
        self.hook = hook
        self.add_caveat = add_caveat
        # By the `n` of `Out[n]`, which counts only the cells that have code.
        self.cells_run: dict[int, Cell] = {}
        super().__init__(**kwargs)
        self.compile.hook = hook
        self.input_transformer_manager = Transformer()
        # A result is kept, but not displayed: that would draw figures for nobody, and read made-up values.
        self.display_formatter.format = lambda *args, **kwargs: ({}, {})
        self.displayhook.write_output_prompt = lambda: None

    def init_user_ns(self) -> None:
        """`%reset` calls this too."""
        super().init_user_ns()
        self.user_ns[HOOK] = self.user_ns_hidden[HOOK] = self.hook

    def init_virtualenv(self) -> None:
        """A kernel does not add the packages of another active environment, as IPython's terminal does."""

    # Running.

    def run_notebook_cell(self, cell: Cell) -> None:
        self.compile.cell = self.cells_run[self.execution_count] = cell
        # An earlier cell may have written a module. In the sandbox, its folder's time of change does not show that.
        importlib.invalidate_caches()
        self.run_cell(cell.source, store_history=True)

    def run_cell(self, *args: Any, **kwargs: Any) -> Any:
        """An error ends the run, even inside `%%capture`, which calls this too."""
        result = super().run_cell(*args, **kwargs)
        if not result.success:
            raise without_ipythons_frames(result.error_before_exec or result.error_in_exec)
        return result

    def safe_execfile(self, fname: Any, *where: Any, **kwargs: Any) -> None:
        """For `%run`."""
        where[0][HOOK] = self.hook
        super().safe_execfile(fname, *where, **kwargs | {"raise_exceptions": True, "shell_futures": True})

    def showtraceback(self, *args: Any, **kwargs: Any) -> None:
        """This shows nothing, since the job prints the error that ends it."""
        # In older releases of IPython, `%%time` only shows an error, even an OOM, and the next cell runs.
        is_for_a_magic = sys._getframe(1).f_globals["__name__"].startswith("IPython.core.magics.")
        if is_for_a_magic and (error := sys.exc_info()[1]):
            raise error

    showsyntaxerror = showindentationerror = showtraceback

    def ask_exit(self) -> NoReturn:
        sys.exit()

    def enable_matplotlib(self, gui: str | None = None) -> Any:
        """A window would wait to be closed."""
        return super().enable_matplotlib("inline")

    def enable_gui(self, gui: str | None = None) -> None:
        pass

    # From a cell's text to its code.

    def transform_cell(self, raw_cell: str) -> str:
        """Blank lines go in front of the code, to bring it down to its line of the cell."""
        # IPython drops those that the text itself begins with.
        above = raw_cell[: len(raw_cell) - len(raw_cell.lstrip())].count("\n")
        if caller := calling_line():
            is_below = is_cell_magic(caller) and raw_cell not in linecache.getline(*caller)
            above += caller[1] if is_below else caller[1] - 1
        try:
            return "\n" * above + super().transform_cell(raw_cell)
        except SyntaxError as error:
            error.filename, error.lineno = self.compile.file(), above + (error.lineno or 1)
            raise

    def transform_ast(self, node: ast.Module) -> ast.Module:
        return self.instrument(super().transform_ast(node))

    @guarded
    def instrument(self, tree: ast.Module) -> ast.Module:
        if not tree.body:
            return tree
        last = tree.body[-1]
        caller = calling_line()
        if caller is None or is_cell_magic(caller):
            self.note_last_line(last)
        elif last.end_lineno != caller[1]:
            # It comes from a string or another notebook, and so has no lines of its own here.
            return moved_to_line(tree, caller[1])

        self.hook.instrument(tree, self.compile.file())
        if isinstance(last, ast.Expr):
            # It is the cell's result only if none of our calls follows it.
            tree.body.remove(last)
            tree.body.append(last)
        return tree

    # What it keeps.

    def note_last_line(self, last: ast.stmt) -> None:
        """That line sets `Out[n]`."""
        cell = self.compile.cell
        self.hook.stores[f"Out[{max(self.cells_run)}]"] = [Store((cell.file, last.lineno), f"cell {cell.number}")]

    def kept_values(self) -> list[Kept]:
        """Each value has the first of its names: `Out[12]`, and else what `Out.clear()` or `%reset out` has left."""
        outputs = self.history_manager.output_hist
        kept = [Kept(outputs[n], f"Out[{n}]", f"cell {it.number}") for n, it in self.cells_run.items() if n in outputs]
        for name, value in self.user_ns_hidden.items():
            if NAME_OF_A_RESULT.fullmatch(name):
                is_a_global = self.user_ns.get(name) is value
                kept.append(Kept(value, name if is_a_global else f"get_ipython().user_ns_hidden[{name!r}]"))
        for name in ["_", "__", "___"]:
            kept.append(Kept(getattr(self.displayhook, name), f"get_ipython().displayhook.{name}"))
        first_names: dict[int, Kept] = {}
        for entry in kept:
            first_names.setdefault(id(entry.value), entry)
        if sys.modules["__main__"] is self.user_module:
            return list(first_names.values())
        # During `%run`, the script is `__main__`, and no module has the notebook's variables.
        own = [Kept(value, name, "") for name, value in self.user_ns.items() if name not in self.user_ns_hidden]
        return own + list(first_names.values())

    # Other programs.

    def system(self, cmd: str) -> None:
        """For `!command`, and for `%pip`."""
        command = shell_commands.prepare(self.var_expand(cmd, depth=1), self.add_caveat)
        self.user_ns["_exit_code"] = shell_commands.run(command, self.add_caveat)

    def getoutput(self, cmd: str, split: bool = True, depth: int = 0) -> Any:
        """For `lines = !command`."""
        command = shell_commands.prepare(self.var_expand(cmd, depth=depth + 1), self.add_caveat)
        return shell_commands.output_of(command, split)

    def run_cell_magic(self, magic_name: str, magic_line: str, magic_body: str) -> Any:
        if magic_name in ("bash", "sh") or (magic_name == "script" and re.search(r"\b(ba|z)?sh\b", magic_line)):
            magic_body = shell_commands.prepare(magic_body, self.add_caveat)
        return super().run_cell_magic(magic_name, magic_line, magic_body)


def moved_to_line(tree: ast.Module, line: int) -> ast.Module:
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            vars(node).update(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
    return tree


def without_ipythons_frames(error: BaseException) -> BaseException:
    """The code of a `%time` has a frame of its own on the magic's line, and that line is shown once."""
    entries: list[TracebackType] = []
    entry = error.__traceback__
    while entry:
        if not entry.tb_frame.f_globals.get("__name__", "").startswith("IPython."):
            entries.append(entry)
        entry = entry.tb_next
    kept: TracebackType | None = None
    for entry in reversed(entries):
        if kept is None or place_of(kept) != place_of(entry):
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(kept)


def place_of(entry: TracebackType) -> Place:
    return entry.tb_frame.f_code.co_filename, entry.tb_lineno
