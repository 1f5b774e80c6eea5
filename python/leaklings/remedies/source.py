"""The user's files as they were written, without the probe's calls."""

import ast
import linecache
import symtable
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from .. import notebook, places
from ..syntax import DEFINITIONS, has_line, suites_of


@dataclass(frozen=True)
class Statement:
    file: str
    node: ast.stmt
    # The statements that it is among, itself included.
    suite: tuple[ast.stmt, ...]

    def has(self, place: places.Place) -> bool:
        return place[0] == self.file and has_line(self.node, place[1])

    def indent(self) -> str | None:
        """`None` where no line can go above it: after a `;` or a `:`, or as an `elif`."""
        text = linecache.getline(self.file, self.node.lineno)
        indent = text[: self.node.col_offset]
        return None if indent.strip() or text.split()[0] == "elif" else indent

    def sets(self, name: str) -> bool:
        names = (node for node in ast.walk(self.node) if isinstance(node, ast.Name))
        return any(node.id == name and isinstance(node.ctx, ast.Store) for node in names)

    def before(self) -> list["Statement"]:
        return [Statement(self.file, node, self.suite) for node in self.suite[: self.suite.index(self.node)]]

    def after(self) -> list["Statement"]:
        return [Statement(self.file, node, self.suite) for node in self.suite[self.suite.index(self.node) + 1 :]]


@cache
def syntax_of(file: str) -> ast.Module:
    """It is empty if the file is no Python, as a cell of shell commands is."""
    text = "".join(linecache.getlines(file))
    if file in places.cells:
        return notebook.syntax_of(notebook.Cell(0, file, text)) or ast.Module([], [])
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def top_level(file: str) -> list[Statement]:
    suite = tuple(syntax_of(file).body)
    return [Statement(file, node, suite) for node in suite]


def running_at(place: places.Place, function: str) -> list[Statement]:
    """The statements that a frame of this function is in, outermost first."""
    file, line = place
    tree = syntax_of(file)
    if function == "<module>":
        return list(around(file, line, tree.body))
    named = [it for it in ast.walk(tree) if isinstance(it, ast.FunctionDef) and it.name == function]
    bodies = [it.body for it in named if has_line(it, line)]
    return list(around(file, line, bodies[-1])) if bodies else []


def around(file: str, line: int, suite: list[ast.stmt]) -> Iterator[Statement]:
    for node in suite:
        if has_line(node, line) and not isinstance(node, DEFINITIONS):
            yield Statement(file, node, tuple(suite))
            for inner in suites_of(node) + [handler.body for handler in getattr(node, "handlers", [])]:
                yield from around(file, line, inner)
            return


def variables_in(tree: ast.AST) -> set[str]:
    """Every name that it reads or binds, in any scope."""
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name) | ast.arg(arg=name) | ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                names.add(name)
            case ast.alias():
                names.add(node.asname or node.name.partition(".")[0])
    return names


def variables_beside(statement: Statement) -> set[str]:
    """The names that a new variable beside it would clash with: its function's, or else the globals."""
    tree = syntax_of(statement.file)
    functions = [it for it in ast.walk(tree) if isinstance(it, ast.FunctionDef) and has_line(it, statement.node.lineno)]
    if functions and functions[-1] is not statement.node:
        return variables_in(functions[-1])
    files = places.cells if statement.file in places.cells else [statement.file]
    return set().union(*map(globals_of, files))


@cache
def globals_of(file: str) -> set[str]:
    try:
        return globals_in(symtable.symtable(ast.unparse(syntax_of(file)), file, "exec"))
    except SyntaxError:
        # A cell may have what a module may not, such as `await`.
        return variables_in(syntax_of(file))


def globals_in(table: symtable.SymbolTable) -> set[str]:
    own = {it.get_name() for it in table.get_symbols() if table.get_type() == "module" or it.is_global()}
    return own.union(*map(globals_in, table.get_children()))


def words_in(tree: ast.AST) -> set[str]:
    """Its variables, its attributes as in `.grad`, and its keywords as in `precision=`."""
    nodes = list(ast.walk(tree))
    attributes = {f".{node.attr}" for node in nodes if isinstance(node, ast.Attribute)}
    return variables_in(tree) | attributes | {f"{node.arg}=" for node in nodes if isinstance(node, ast.keyword)}


def imported_in(tree: ast.AST) -> set[str]:
    return set().union(*(variables_in(node) for node in ast.walk(tree) if isinstance(node, ast.alias)))
