"""Small questions about the user's syntax trees."""

import ast
from collections.abc import Iterator

# The global through which instrumented code calls the probe.
HOOK = "__leaklings__"
ADDS_TO_A_CONTAINER = {"append", "appendleft", "extend", "add", "insert", "update", "setdefault", "put", "push"}
# These compile a function's bytecode, and would refuse our calls.
COMPILERS = {"jit", "njit", "vectorize", "guvectorize", "cfunc"}
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
LOOPS = (ast.For, ast.While)


def is_compiled_elsewhere(function: ast.FunctionDef) -> bool:
    return any(last_name(decorator) in COMPILERS for decorator in function.decorator_list)


def last_name(node: ast.expr) -> str | None:
    """`items` for `self.items[key]`."""
    if isinstance(node, ast.Subscript):
        return last_name(node.value)
    if isinstance(node, ast.Call):
        # As in `self.items.setdefault(key, []).append(x)`, or a decorator with arguments.
        is_chained = isinstance(node.func, ast.Attribute) and node.func.attr == "setdefault"
        return last_name(node.func.value if is_chained else node.func)  # type: ignore[attr-defined]
    return getattr(node, "attr", None) or getattr(node, "id", None)


def each_target(target: ast.expr) -> list[ast.expr]:
    if isinstance(target, ast.Tuple | ast.List):
        return [inner for element in target.elts for inner in each_target(element)]
    return [target]


def first_name(node: ast.expr) -> str | None:
    """`np` for `np.random.rand(3).sum`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", None)


def suites_of(statement: ast.stmt) -> list[list[ast.stmt]]:
    """The lists of statements inside it, but for those that handle errors."""
    own = [getattr(statement, name, []) for name in ["body", "orelse", "finalbody"]]
    return [suite for suite in own + [case.body for case in getattr(statement, "cases", [])] if suite]


def header_of(statement: ast.stmt) -> list[ast.expr]:
    """Its own expressions, without those of the statements inside it."""
    own = [child for child in ast.iter_child_nodes(statement) if isinstance(child, ast.expr)]
    return own + [item.context_expr for item in getattr(statement, "items", [])]


def calls_in(expressions: list[ast.expr]) -> Iterator[ast.Call]:
    """But for the probe's own."""
    for expression in expressions:
        for node in ast.walk(expression):
            if isinstance(node, ast.Call) and not is_ours(node):
                yield node


def is_ours(node: ast.AST) -> bool:
    call = node.value if isinstance(node, ast.Expr) else node
    return isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.func.id == HOOK


def has_line(statement: ast.stmt, line: int) -> bool:
    return statement.lineno <= line <= (statement.end_lineno or statement.lineno)
