"""Compiles the user's own files with a call at each loop and each store. Lines stay as they are.

A trace function could tell the same, but would slow every library and keep locals alive longer.
"""

import ast
import operator
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType
from typing import Any

from .faults import guarded, pass_on
from .outline import Outline, Outliner
from .places import Place
from .remedies import insertions
from .syntax import ADDS_TO_A_CONTAINER, HOOK, each_target, is_compiled_elsewhere, last_name

Listener = Callable[[Place], None]


@dataclass
class Store:
    """A statement that sets a variable or an attribute, or adds to it."""

    place: Place
    # The function whose local it sets; empty for a global, and None for anything but a plain assignment.
    scope: str | None
    runs: int = 0
    # If `torch.compile` has traced it, its runs cannot be counted.
    is_compiled: bool = False


class Hook:
    """What the compiled code calls, with the number of one of its actions."""

    def __init__(self) -> None:
        self.actions: list[Callable[[], None]] = []
        self.stores: dict[str, list[Store]] = {}
        # By the number of the action that counts its runs.
        self.counted: dict[int, Store] = {}
        # A job sets it, to learn which of its code has run.
        self.outline: Outline | None = None
        self.on_loop_start: Listener = lambda place: None
        self.on_iteration_end: Listener = lambda place: None
        self.is_traced: Callable[[], bool] = lambda: False

    def __call__(self, number: int) -> bool:
        """It is always true, so that it can stand between the operands of an `and`."""
        # An action in a compiled function would break its graph, and so change its memory.
        if self.is_traced():
            self.note_traced(number)
        else:
            self.actions[number]()
        return True

    def note_traced(self, number: int) -> None:
        """Dynamo calls this as it traces, and leaves it out of what it compiles."""
        if number in self.counted:
            self.counted[number].is_compiled = True
        elif self.outline:
            self.outline.note_traced(number)

    def __reduce__(self) -> tuple[Any, ...]:
        # cloudpickle sends a function's globals with it. In the other process, a callable that does nothing will do.
        return operator.methodcaller, ("__ge__", 0)

    @guarded
    def compile(self, written: bytes, file: str) -> CodeType:
        source = insertions.into_file(written, file)
        try:
            return compile(self.instrument(ast.parse(source, file), file), file, "exec", dont_inherit=True)
        except Exception:
            # The error is the script's only if its source fails without our calls too.
            pass_on(compile, source, file, "exec", dont_inherit=True)
            raise

    def instrument(self, tree: ast.Module, file: str) -> ast.Module:
        instrumenter = Instrumenter(self, file)
        if self.outline:
            Outliner(self.outline, file, instrumenter.call).visit_module(tree)
        return ast.fix_missing_locations(instrumenter.visit(tree))

    def where_set(self, name: str, scope: str | None, stack: tuple[Place, ...]) -> list[Place]:
        """The lines that most often gave something of this name its contents, which were made under `stack`."""
        stores = self.stores.get(name, [])
        most = max((store.runs for store in stores), default=0)
        busiest = [store.place for store in stores if store.is_compiled or 2 * store.runs > most]
        assignments = [store.place for store in stores if scope is not None and store.scope == scope]
        return (busiest or [place for place in assignments if place in stack] or assignments)[-2:]


class Instrumenter(ast.NodeTransformer):
    def __init__(self, hook: Hook, file: str) -> None:
        self.hook = hook
        self.file = file
        self.scope = ""
        self.loops: list[Place] = []

    def call(self, action: Callable[[], None], at: ast.AST) -> ast.Call:
        self.hook.actions.append(action)
        number = ast.Constant(len(self.hook.actions) - 1)
        return ast.copy_location(ast.Call(ast.Name(HOOK, ast.Load()), [number], []), at)

    def statement(self, action: Callable[[], None], at: ast.AST) -> ast.stmt:
        return ast.copy_location(ast.Expr(self.call(action, at)), at)

    def iteration_end(self, place: Place) -> Callable[[], None]:
        return lambda: self.hook.on_iteration_end(place)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if is_compiled_elsewhere(node):
            return node
        outer, self.scope = self.scope, node.name
        self.generic_visit(node)
        self.scope = outer
        return node

    def visit_For(self, node: ast.For | ast.While) -> list[ast.stmt]:
        place = (self.file, node.lineno)
        # A `continue` in the `else` belongs to the loop around this one.
        otherwise, node.orelse = ast.Module(node.orelse, []), []
        self.loops.append(place)
        self.generic_visit(node)
        self.loops.pop()
        self.generic_visit(otherwise)
        node.orelse = otherwise.body
        node.body.append(self.statement(self.iteration_end(place), node))
        return [self.statement(lambda: self.hook.on_loop_start(place), node), node]

    visit_While = visit_For

    def visit_Continue(self, node: ast.Continue) -> list[ast.stmt]:
        return [self.statement(self.iteration_end(place), node) for place in self.loops[-1:]] + [node]

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> ast.AST:
        """`[f(x) for x in xs]` becomes `[(f(x), end())[0] for x in (xs, start())[0]]`."""
        self.generic_visit(node)
        place = (self.file, node.lineno)
        item = "value" if isinstance(node, ast.DictComp) else "elt"
        setattr(node, item, self.followed_by(getattr(node, item), self.iteration_end(place)))
        outermost = node.generators[0]
        outermost.iter = self.followed_by(outermost.iter, lambda: self.hook.on_loop_start(place))
        return node

    visit_SetComp = visit_GeneratorExp = visit_DictComp = visit_ListComp

    def followed_by(self, value: ast.expr, action: Callable[[], None]) -> ast.expr:
        both = ast.Tuple([value, self.call(action, value)], ast.Load())
        return ast.copy_location(ast.Subscript(both, ast.Constant(0), ast.Load()), value)

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        return self.with_stores(node, [inner for target in node.targets for inner in each_target(target)])

    def visit_AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        return self.with_stores(node, [node.target] if node.value else [])

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        return self.with_stores(node, [node.target])

    def visit_Expr(self, node: ast.Expr) -> list[ast.stmt]:
        method = node.value.func if isinstance(node.value, ast.Call) else None
        if not isinstance(method, ast.Attribute):
            return self.with_stores(node, [])
        if method.attr.startswith("register_") and method.attr.endswith("hook"):
            # `register_forward_hook` adds to `_forward_hooks`.
            return self.with_stores(node, [ast.Name(method.attr.removeprefix("register") + "s")])
        return self.with_stores(node, [method.value] if method.attr in ADDS_TO_A_CONTAINER else [])

    def with_stores(self, node: ast.stmt, targets: list[ast.expr]) -> list[ast.stmt]:
        self.generic_visit(node)
        statements = [node]
        for target in targets:
            # These are the commonest statements of all, so they are not counted.
            is_plain = isinstance(target, ast.Name) and isinstance(node, ast.Assign | ast.AnnAssign)
            store = Store((self.file, node.lineno), self.scope if is_plain else None)
            self.hook.stores.setdefault(last_name(target) or "", []).append(store)
            if not is_plain:
                self.hook.counted[len(self.hook.actions)] = store
                statements.append(self.statement(counter_of(store), node))
        return statements


def counter_of(store: Store) -> Callable[[], None]:
    def count() -> None:
        store.runs += 1

    return count
