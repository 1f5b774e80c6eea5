"""Code that makes no call on the GPU, and yet changes its memory: it sets a size or a switch, or skips a clean-up."""

import ast
from collections.abc import Iterator

from .flow import Flow, key_of, stores_in
from .gpu_use import GpuUse, sizes_in
from .outline import Block, Outline
from .syntax import calls_in, header_of, last_name

REMOVES = {"pop", "popleft", "popitem", "clear", "remove", "discard"}


class SetIn(Flow):
    """What comes from the variables that one statement sets."""

    def __init__(self, outline: Outline, blocks: list[Block], statement: ast.stmt, block: Block) -> None:
        super().__init__(outline, blocks)
        self.keys.update(key_of(target, block) for target, _ in stores_in(statement))
        self.spread()

    def carries(self, node: ast.expr, block: Block) -> bool:
        named = (it for it in ast.walk(node) if isinstance(it, ast.Name | ast.Attribute | ast.Subscript))
        return any(key_of(it, block) in self.keys for it in named) or any(map(self.is_returned, calls_in([node])))

    def reaches_a_size(self) -> bool:
        for block in self.blocks:
            for statement in block.statements:
                sizes = [size for expression in header_of(statement) for size in sizes_in(expression)]
                if any(self.carries(it, block) for it in [*sizes, *thawing_in(statement)]):
                    return True
        return False

    def opens_a_branch(self, own: Block) -> bool:
        shut = [it for it in self.outline.branches() if not it.runs and it.parent in self.blocks and it is not own]
        use = GpuUse(self.outline, False, lambda test: None)
        return any(self.decides(block) and use.first_in(block.statements) for block in shut)


def first_setting(block: Block, outline: Outline, live: list[Block]) -> ast.stmt | None:
    """As in `if epoch == 8: size = 1024`, or `uses_the_critic = True`."""
    for statement in block.statements:
        if isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign):
            flow = SetIn(outline, live, statement, block)
            if flow.reaches_a_size() or flow.opens_a_branch(block):
                return statement
    return None


def jump_over_a_clean_up(block: Block) -> ast.stmt | None:
    """As where an early `return` comes before `del caches[request]`."""
    jump = next((it for it in block.statements if isinstance(it, ast.Return | ast.Continue)), None)
    rest = next((it.rest for it in block.outwards() if it is not block and it.rest), None) if jump else None
    while rest is not None:
        if any(map(removes_an_item, rest.statements)):
            return jump
        rest = rest.rest
    return None


def removes_an_item(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Delete):
        return any(isinstance(target, ast.Subscript) for target in statement.targets)
    return any(last_name(call.func) in REMOVES for call in calls_in(header_of(statement)))


def thawing_in(statement: ast.stmt) -> Iterator[ast.expr]:
    """The values that it gives to `requires_grad`."""
    yield from (value for target, value in stores_in(statement) if last_name(target) == "requires_grad")
    for call in calls_in(header_of(statement)):
        if last_name(call.func) == "requires_grad_":
            yield from [*call.args, *(keyword.value for keyword in call.keywords)]
