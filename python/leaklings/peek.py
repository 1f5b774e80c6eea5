"""Works out a simple expression of the user's from a frame's variables. None of the user's code runs, but `__len__`."""

import ast
import operator
from collections.abc import Callable
from types import FrameType
from typing import Any

from .edges import attributes_of, is_a, locals_of
from .syntax import is_ours, last_name

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.Not: operator.not_,
    ast.USub: operator.neg,
}
PLAIN = (bool, int, float, str, type(None))
# These go through their first argument's items, one by one.
WRAPPERS = {"enumerate", "tqdm", "zip", "reversed", "iter", "track"}


class Unknown(Exception):
    """The expression's value cannot be told without running something."""


class Variables:
    """Those that a frame sees. It must not outlast the moment, since it keeps their values alive."""

    def __init__(self, frame: FrameType) -> None:
        self.values = frame.f_globals | dict(locals_of(frame))

    def value(self, node: ast.expr) -> Any:
        try:
            return self.work_out(node)
        except (LookupError, TypeError, ValueError, ArithmeticError) as error:
            raise Unknown from error

    def plain(self, node: ast.expr) -> Any:
        """A tensor's operators would run ops."""
        value = self.value(node)
        if type(value) not in PLAIN:
            raise Unknown
        return value

    def work_out(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self.values[node.id]
            case ast.Attribute():
                owner = self.value(node.value)
                return (vars(type(owner)) | attributes_of(owner))[node.attr]
            case ast.Subscript() if is_a(owner := self.value(node.value), dict):
                return dict.__getitem__(owner, self.plain(node.slice))
            case ast.UnaryOp():
                return OPERATORS[type(node.op)](self.plain(node.operand))
            case ast.BinOp():
                return OPERATORS[type(node.op)](self.plain(node.left), self.plain(node.right))
            case ast.Compare(ops=[op], comparators=[right]):
                side = self.value if isinstance(op, ast.Is | ast.IsNot) else self.plain
                return OPERATORS[type(op)](side(node.left), side(right))
            case ast.BoolOp():
                operands = (self.plain(it) for it in node.values if not is_ours(it))
                return all(operands) if isinstance(node.op, ast.And) else any(operands)
            case ast.Call(func=ast.Name("len"), args=[items]):
                return self.length(items)
            case ast.Call(func=ast.Name("int"), args=[number]):
                return int(self.plain(number))
        raise Unknown

    def length(self, items: ast.expr) -> int:
        """Of what a `for` goes through."""
        if isinstance(items, ast.Call) and items.args and last_name(items.func) in WRAPPERS:
            return self.length(items.args[0])
        try:
            if isinstance(items, ast.Call) and last_name(items.func) in ("range", "trange"):
                return len(range(*map(self.plain, items.args)))
            return len(items.elts if isinstance(items, ast.List | ast.Tuple) else self.value(items))
        except Exception as error:
            raise Unknown from error

    def iterations(self, loop: ast.stmt | None) -> int | None:
        """How many a loop has in all, as far as its header tells."""
        try:
            match loop:
                case ast.For():
                    return self.length(loop.iter)
                case ast.While(test=ast.Compare(left=ast.Name() | ast.Attribute(), ops=[ast.Lt() | ast.LtE()])):
                    limit = self.plain(loop.test.comparators[0])  # type: ignore[attr-defined]
                    return limit if type(limit) is int and limit > 0 else None
        except Unknown:
            pass
        return None

    def truth(self, test: ast.expr) -> bool | None:
        try:
            return bool(self.plain(test))
        except Unknown:
            return None

    def can_become(self, test: ast.expr, counter: str, wanted: bool) -> bool:
        """Whether a test may yet have this outcome as a counter rises. Only one at or near a number in it can."""
        now = self.values.get(counter)
        if type(now) is not int:
            return True
        numbers = [1]
        for node in ast.walk(test):
            try:
                value = self.plain(node) if isinstance(node, ast.expr) else 0
            except Unknown:
                continue
            if type(value) in (int, float) and 1 <= value < 1e15:
                numbers.append(int(value))
        turns = [turn for number in numbers for turn in (number, (now // number + 2) * number)]
        try:
            for self.values[counter] in [turn + by for turn in turns for by in (-2, -1, 0, 1, 2) if turn + by > now]:
                if self.truth(test) in (wanted, None):
                    return True
            return False
        finally:
            self.values[counter] = now
