"""Follows a kind of value through the user's variables, by their names: from where it is stored to where it is tested.

Only the blocks that have run count. The order of their statements plays no part, so this finds too much sooner than
too little.
"""

import ast
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from functools import cache

from .outline import Block, Outline
from .places import Place
from .syntax import ADDS_TO_A_CONTAINER, DEFINITIONS, calls_in, each_target, first_name, header_of, last_name, suites_of

ARITHMETIC = {"int", "float", "bool", "min", "max", "abs", "round", "divmod", "floor", "ceil", "any", "all"}
# With which a schedule is worked out from a counter.
SCHEDULING = {"interp", "clip", "pow", "sqrt", "exp", "log2", "cos", "bisect", "bisect_right", "searchsorted"}
CLOCKS = {"time", "perf_counter", "monotonic", "now"}
# What a library's loop calls its counters, as it hands them to the user's callbacks.
LIBRARY_COUNTERS = {"batch_idx", "global_step", "current_epoch", "num_timesteps"}
# These tell nothing of a number, or only what is taken for granted of a made-up one.
WITHOUT_THE_VALUE = {"isnan", "isinf", "isfinite", "isinstance", "len", "shape", "size", "dim", "ndim", "numel"}


@cache
def locals_in(function: Block) -> set[str]:
    nodes = list(ast.walk(function.owner)) if function.owner else []
    stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    shared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    return (stored | {node.arg for node in nodes if isinstance(node, ast.arg)}) - shared


def key_of(node: ast.expr, block: Block) -> Hashable:
    """A local goes with its function. Globals, attributes and string keys go by their names alone."""
    if isinstance(node, ast.Subscript) and isinstance(key := getattr(node.slice, "value", None), str):
        return "." + key
    if isinstance(node, ast.Subscript):
        return key_of(node.value, block)
    if not isinstance(node, ast.Name):
        return "." + (last_name(node) or "")
    around: Block | None = block
    while around is not None and not (around.kind == "function" and node.id in locals_in(around)):
        around = around.parent
    return around, node.id


class Flow(ABC):
    def __init__(self, outline: Outline, blocks: list[Block]) -> None:
        self.outline = outline
        self.blocks = blocks
        self.keys: set[Hashable] = set()

    @abstractmethod
    def carries(self, node: ast.expr, block: Block) -> bool:
        """Whether an expression's value may be of this kind."""

    def spread(self) -> None:
        before = -1
        while before < len(self.keys):
            before = len(self.keys)
            for block in self.blocks:
                for statement in block.statements:
                    if not isinstance(statement, DEFINITIONS):
                        self.keys.update(self.reached_by(statement, block))

    def reached_by(self, statement: ast.stmt, block: Block) -> Iterator[Hashable]:
        for target, value in stores_in(statement):
            if self.carries(value, block):
                yield key_of(target, block)
        if isinstance(statement, ast.Return) and statement.value and self.carries(statement.value, block):
            yield "returned by", getattr([*block.outwards()][-1].owner, "name", "")
        for call in calls_in(header_of(statement)):
            for function in self.outline.functions.get(last_name(call.func) or "", []):
                for name, value in arguments_of(call, function):
                    if self.carries(value, block):
                        yield function, name

    def is_returned(self, call: ast.Call) -> bool:
        return ("returned by", last_name(call.func)) in self.keys

    def decides(self, block: Block) -> bool:
        return any(self.carries(test, block) for test in block.tests)


def stores_in(statement: ast.stmt) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Each target, with what it gets or has added to it."""
    match statement:
        case ast.Assign(targets=[ast.Tuple(targets)], value=ast.Tuple(values)) if len(targets) == len(values):
            yield from zip(targets, values)
        case ast.Assign():
            yield from ((inner, statement.value) for target in statement.targets for inner in each_target(target))
        case ast.AugAssign(target=target, value=value) | ast.AnnAssign(target=target, value=ast.expr() as value):
            yield target, value
        case ast.Expr(ast.Call(ast.Attribute(container, method), arguments)) if method in ADDS_TO_A_CONTAINER:
            yield from ((container, argument) for argument in arguments)


def arguments_of(call: ast.Call, function: Block) -> Iterator[tuple[str, ast.expr]]:
    assert isinstance(function.owner, ast.FunctionDef)
    names = [it.arg for it in function.owner.args.posonlyargs + function.owner.args.args]
    yield from zip(names[1:] if names[:1] in (["self"], ["cls"]) else names, call.args)
    yield from ((keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg)


class Counters(Flow):
    """What rises with the steps: the indices of running loops, tallies, the lengths of lists, and the time."""

    def __init__(self, outline: Outline, blocks: list[Block], loops: list[Block], with_chance: bool = True) -> None:
        """`with_chance` takes in what only changes, as a random number does."""
        super().__init__(outline, blocks)
        self.with_chance = with_chance
        self.keys.update(key_of(index, loop) for loop in loops if (index := index_of(loop.owner)))
        # Those of the loops around the innermost. What that one looks up is its data.
        self.epochs = {key_of(index, loop) for loop in loops[:-1] if (index := index_of(loop.owner))}
        self.filled: set[Hashable] = set()
        for block in blocks:
            for statement in block.statements:
                for target, value in stores_in(statement):
                    if isinstance(statement, ast.Expr):
                        self.filled.add(key_of(target, block))
                    elif is_a_tally(statement, target, value):
                        self.keys.add(key_of(target, block))
        self.spread()

    def carries(self, node: ast.expr, block: Block) -> bool:
        match node:
            case ast.Name() | ast.Attribute() | ast.Subscript(slice=ast.Constant(str())):
                is_a_property = isinstance(node, ast.Attribute) and ("returned by", node.attr) in self.keys
                return is_a_property or key_of(node, block) in self.keys or last_name(node) in LIBRARY_COUNTERS
            case ast.Subscript(slice=index) if not self.with_chance:
                is_by_epoch = any(
                    key_of(it, block) in self.epochs for it in ast.walk(index) if isinstance(it, ast.Name)
                )
                return is_by_epoch and self.carries(index, block)
            case ast.Call(ast.Attribute(attr="get"), [key, *_]) if not self.with_chance:
                return self.carries(key, block)
            case ast.Call(func=ast.Name("len"), args=[items]):
                return key_of(items, block) in self.filled
            case ast.Call() if last_name(node.func) in ARITHMETIC | SCHEDULING:
                return any(self.carries(argument, block) for argument in node.args)
            case ast.Call():
                is_by_chance = last_name(node.func) in CLOCKS or is_a_throw_of_dice(node)
                return (self.with_chance and is_by_chance) or self.is_returned(node)
            case ast.BinOp(op=ast.Mod()) if not self.with_chance:
                return False
            case ast.Compare(ops=[ast.Is() | ast.IsNot()]):
                return False
            case ast.BinOp() | ast.UnaryOp() | ast.BoolOp() | ast.Compare() | ast.IfExp() | ast.Tuple():
                return any(self.carries(it, block) for it in ast.iter_child_nodes(node) if isinstance(it, ast.expr))
        return False


def index_of(loop: ast.stmt | None) -> ast.expr | None:
    if not isinstance(loop, ast.For):
        return None
    names = {last_name(call.func) for call in calls_in([loop.iter])}
    # A progress bar may have been put round the range on an earlier line.
    is_named_like_one = (last_name(loop.target) or "").endswith(("step", "epoch", "iter", "iteration"))
    return (
        each_target(loop.target)[0] if names & {"range", "trange", "count", "enumerate"} or is_named_like_one else None
    )


def is_a_tally(statement: ast.stmt, target: ast.expr, value: ast.expr) -> bool:
    """As in `step += 1`, `seen += len(batch)` or `size = min(size + 1, most)`."""
    if isinstance(statement, ast.AugAssign):
        names = {last_name(call.func) for call in calls_in([value])}
        is_a_number = isinstance(value, ast.Constant) and type(value.value) is int
        is_a_size = names & {"len", "size", "numel"} or last_name(value) in ("shape", "batch_size")
        return isinstance(statement.op, ast.Add | ast.Sub) and bool(is_a_number or is_a_size)
    sums = [node for node in ast.walk(value) if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add)]
    return any(last_name(it.left) == last_name(target) and getattr(it.right, "value", 0) == 1 for it in sums)


def is_a_throw_of_dice(call: ast.Call) -> bool:
    return first_name(call.func) in ("random", "np", "numpy", "rng") and last_name(call.func) in ("random", "rand")


class Remainders(Flow):
    """Counters that come round again, as `step % 100` does, or the time since the last save."""

    def __init__(self, counters: Counters) -> None:
        super().__init__(counters.outline, counters.blocks)
        self.counters = counters
        self.spread()

    def carries(self, node: ast.expr, block: Block) -> bool:
        for inner in ast.walk(node) if self.counters.carries(node, block) else []:
            match inner:
                case ast.BinOp(op=ast.Mod()) if self.counters.carries(inner.left, block):
                    return True
                case ast.Call() if last_name(inner.func) in CLOCKS or self.is_returned(inner):
                    return True
                case ast.Name() | ast.Attribute() if key_of(inner, block) in self.keys:
                    return True
        return False


class MadeUp(Flow):
    """What comes from a line at which a made-up value was read."""

    def __init__(self, outline: Outline, read_at: set[Place]) -> None:
        super().__init__(outline, [block for block in outline.all() if block.runs and read_at])
        self.read_at = read_at
        self.spread()

    def reached_by(self, statement: ast.stmt, block: Block) -> Iterator[Hashable]:
        yield from super().reached_by(statement, block)
        if isinstance(statement, ast.For) and self.carries(statement.iter, block):
            yield from (key_of(target, block) for target in each_target(statement.target))

    def carries(self, node: ast.expr, block: Block, is_tested: bool = True) -> bool:
        """A test may read a tensor with no call."""
        if isinstance(node, ast.Constant) or last_name(node) in WITHOUT_THE_VALUE:
            return False
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot):
            return False
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and key_of(node, block) in self.keys:
            return True
        if isinstance(node, ast.Call) and self.is_returned(node):
            return True
        lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        is_made_of_others = isinstance(node, ast.UnaryOp | ast.BoolOp | ast.Tuple)
        may_read = not is_made_of_others if is_tested else isinstance(node, ast.Call)
        if may_read and any((block.file, line) in self.read_at for line in lines):
            return True
        parts = [getattr(it, "value", it) if isinstance(it, ast.keyword) else it for it in ast.iter_child_nodes(node)]
        return any(self.carries(part, block, is_tested) for part in parts if isinstance(part, ast.expr))


def stored_in(statements: list[ast.stmt]) -> set[str]:
    """The plain names that these statements set, or that those inside them do."""
    names: set[str] = set()
    for statement in statements:
        targets = [target for target, _ in stores_in(statement) if not isinstance(statement, ast.Expr)]
        targets += each_target(statement.target) if isinstance(statement, ast.For) else []
        names.update(target.id for target in targets if isinstance(target, ast.Name))
        if not isinstance(statement, DEFINITIONS):
            names.update(*map(stored_in, suites_of(statement)))
    return names
