"""The user's code as blocks, each with a count of its runs. A block is a list of statements that run together."""

import ast
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from .places import Place
from .syntax import DEFINITIONS, LOOPS, calls_in, has_line, header_of, is_compiled_elsewhere, suites_of

# `rest` is what follows an `if` that may jump over it, as with `continue`.
Kind = Literal["module", "function", "then", "else", "loop", "rest", "handler"]
# So many of a block's first runs are noted with their steps.
NOTED_RUNS = 4


@dataclass(eq=False)
class Block:
    kind: Kind
    file: str
    parent: "Block | None"
    # The `if`, the loop or the function whose body it is.
    owner: ast.stmt | None
    # What decides whether it runs.
    tests: list[ast.expr] = field(default_factory=list)
    # As written. The bodies of `with` and `try` follow their statements here.
    statements: list[ast.stmt] = field(default_factory=list)
    # The block that follows it, where a jump may come between them.
    rest: "Block | None" = None
    runs: int = 0
    first_steps: list[int] = field(default_factory=list)
    # By the outline's time.
    last_run: int = 0
    last_step: int = 0
    # Where its test is an `and`: how many operands have ever been true together.
    operands_passed: int = 0
    # If `torch.compile` has traced it, its runs cannot be counted.
    is_compiled: bool = False

    @property
    def place(self) -> Place:
        """That of its test or its header."""
        return self.file, (self.tests[0] if self.tests else self.owner or self.statements[0]).lineno

    def has_line(self, line: int) -> bool:
        """Between two iterations, a frame is at the loop's header."""
        own = [self.owner] if self.kind == "loop" and self.owner else self.statements
        return any(has_line(statement, line) for statement in own)

    def outwards(self) -> Iterator["Block"]:
        """Itself and those around it, up to its function or its module."""
        block: Block | None = self
        while block is not None:
            yield block
            block = None if block.kind == "function" else block.parent


class Outline:
    def __init__(self) -> None:
        # By file, each after the one around it.
        self.blocks: dict[str, list[Block]] = {}
        self.functions: dict[str, list[Block]] = {}
        # The arms of conditional expressions. They share their lines with a block, so no frame is said to be in one.
        self.arms: list[Block] = []
        # By the number of the action that counts its runs.
        self.counted: dict[int, Block] = {}
        # It goes up by one with each run of a block.
        self.time = 0
        # The job's steps so far.
        self.steps = 0
        self.on_first_run: Callable[[], None] = lambda: None
        # Cells of a notebook that have yet to begin, each with its syntax if that is plain Python.
        self.later_cells: dict[str, ast.Module | None] = {}

    def all(self) -> list[Block]:
        return [block for blocks in list(self.blocks.values()) for block in blocks]

    def branches(self) -> list[Block]:
        return [block for block in [*self.all(), *self.arms] if block.tests]

    def count(self, block: Block) -> None:
        self.time += 1
        block.last_run, block.last_step = self.time, self.steps
        block.runs += 1
        if block.runs <= NOTED_RUNS:
            block.first_steps.append(self.steps)
        if block.runs == 1:
            self.on_first_run()

    def renumber(self, old_marks: Sequence[int], new_marks: Sequence[int]) -> None:
        """Another loop has become the step. Each has its readings: one before the first step, and one after each."""
        for block in [*self.all(), *self.arms]:
            readings = [old_marks[min(step, len(old_marks) - 1)] for step in [*block.first_steps, block.last_step]]
            *block.first_steps, block.last_step = [max(bisect_right(new_marks, it + 1) - 1, 0) for it in readings]

    def note_traced(self, number: int) -> None:
        if number in self.counted:
            self.counted[number].is_compiled = True

    def block_at(self, place: Place, function: str) -> Block | None:
        """The innermost that a frame of this function's can be in."""
        file, line = place
        around = [block for block in self.blocks.get(file, []) if block.has_line(line)]
        named = [it for it in around if getattr([*it.outwards()][-1].owner, "name", "<module>") == function]
        return named[-1] if named else None


def tests_of_jumps(statement: ast.stmt, is_in_a_loop: bool = False) -> list[ast.expr] | None:
    """The tests on the way to a jump out of this statement; `None` if it has none."""
    if isinstance(statement, ast.Return) or (isinstance(statement, ast.Break | ast.Continue) and not is_in_a_loop):
        return []
    if isinstance(statement, DEFINITIONS):
        return None
    is_in_a_loop |= isinstance(statement, LOOPS)
    inner = [tests_of_jumps(it, is_in_a_loop) for suite in suites_of(statement) for it in suite]
    if all(tests is None for tests in inner):
        return None
    own = [statement.test] if isinstance(statement, ast.If) else []
    return own + [test for tests in inner for test in tests or []]


class Outliner:
    """Adds a file's blocks to the outline, and puts a call at the start of each."""

    def __init__(self, outline: Outline, file: str, call: Callable[[Callable[[], None], ast.AST], ast.Call]) -> None:
        """`call` makes the syntax that runs an action."""
        self.outline = outline
        self.file = file
        self.call = call

    def visit_module(self, tree: ast.Module) -> None:
        module = self.new("module", None, None, [])
        self.outline.count(module)
        self.visit_suite(tree.body, module)

    def new(self, kind: Kind, parent: Block | None, owner: ast.stmt | None, tests: list[ast.expr]) -> Block:
        block = Block(kind, self.file, parent, owner, tests)
        self.outline.blocks.setdefault(self.file, []).append(block)
        return block

    def counter(self, block: Block, at: ast.stmt | ast.expr) -> ast.Expr:
        call = self.call(lambda: self.outline.count(block), at)
        [number] = map(ast.literal_eval, call.args)
        self.outline.counted[number] = block
        return ast.copy_location(ast.Expr(call), at)

    def visit_body(self, suite: list[ast.stmt], block: Block) -> Block:
        if suite:
            first = suite[0]
            self.visit_suite(suite, block)
            has_a_docstring = isinstance(first, ast.Expr) and isinstance(first.value, ast.Constant)
            suite.insert(has_a_docstring, self.counter(block, first))
        return block

    def visit_suite(self, suite: list[ast.stmt], block: Block) -> Block:
        """Returns the block that it ends in."""
        written, suite[:] = list(suite), []
        for statement, following in zip(written, [*written[1:], None]):
            suite.append(statement)
            block.statements.append(statement)
            tests = tests_of_jumps(statement) if isinstance(statement, (ast.If, *LOOPS)) else None
            block = self.visit(statement, block)
            if tests and following:
                block.rest = self.new("rest", block, statement, tests)
                block = block.rest
                suite.append(self.counter(block, following))
        return block

    def visit(self, statement: ast.stmt, block: Block) -> Block:
        for node in [node for expression in header_of(statement) for node in ast.walk(expression)]:
            if isinstance(node, ast.IfExp):
                node.body = self.counted_arm(node.body, Block("then", self.file, block, statement, [node.test]))
                node.orelse = self.counted_arm(node.orelse, Block("else", self.file, block, statement, [node.test]))
        if isinstance(statement, ast.FunctionDef):
            if not is_compiled_elsewhere(statement):
                function = self.visit_body(statement.body, self.new("function", block, statement, []))
                self.outline.functions.setdefault(statement.name, []).append(function)
        elif isinstance(statement, ast.If):
            then = self.visit_body(statement.body, self.new("then", block, statement, [statement.test]))
            if statement.orelse:
                self.visit_body(statement.orelse, self.new("else", block, statement, [statement.test]))
            self.count_operands(statement, then)
        elif isinstance(statement, LOOPS):
            tests = [statement.test] if isinstance(statement, ast.While) else []
            self.visit_body(statement.body, self.new("loop", block, statement, tests))
            self.visit_suite(statement.orelse, block)
        elif not isinstance(statement, ast.AsyncFunctionDef):
            for handler in getattr(statement, "handlers", []):
                self.visit_body(handler.body, self.new("handler", block, statement, []))
            for suite in suites_of(statement):
                block = self.visit_suite(suite, block)
        return block

    def counted_arm(self, value: ast.expr, arm: Block) -> ast.expr:
        """`f(x) if test else 0` becomes `(ran() and f(x)) if test else 0`."""
        if not any(calls_in([value])):
            return value
        arm.statements.append(ast.copy_location(ast.Expr(value), value))
        self.outline.arms.append(arm)
        return ast.copy_location(ast.BoolOp(ast.And(), [self.counter(arm, value).value, value]), value)

    def count_operands(self, statement: ast.If, then: Block) -> None:
        """`a and b` becomes `a and passed() and b`, to tell which of them keeps the block from running."""

        def note_passed(count: int) -> Callable[[], None]:
            return lambda: setattr(then, "operands_passed", max(then.operands_passed, count))

        test = statement.test
        if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
            values = [test.values[0]]
            for count, operand in enumerate(test.values[1:], start=1):
                values += [self.call(note_passed(count), operand), operand]
            statement.test = ast.copy_location(ast.BoolOp(ast.And(), values), test)
