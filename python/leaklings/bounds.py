"""Limits that the user's code puts on a collection. Until one is reached, what fills it looks like a leak."""

import ast
from collections.abc import Iterator

from .ahead import ROUNDS, Ahead, doubt
from .flow import stores_in
from .outline import Block
from .peek import Unknown
from .schema import Doubt
from .syntax import last_name

# A collection is followed until so many times the steps that filled it, to see that the growth ends there.
PAST_THE_LIMIT = 1.3
DEFAULT_MAXSIZE = 128
TEXT = "the growth may end at this limit, which has yet to show"


def unreached_bounds(ahead: Ahead) -> Iterator[Doubt]:
    steps = ahead.outline.steps
    for block in ahead.live:
        if is_filled_below_a_length(block):
            if steps < PAST_THE_LIMIT * block.last_step + ROUNDS:
                yield doubt("Code", TEXT, block.place)
        # One that has not run lately has no part in the growth.
        elif 2 * block.last_step >= steps:
            for limit in limits_in(block):
                if 0 < (most := value_of(limit, block, ahead)) and block.runs < PAST_THE_LIMIT * most + ROUNDS:
                    yield doubt("Code", TEXT, (block.file, limit.lineno))


def is_filled_below_a_length(block: Block) -> bool:
    """As in `if len(memory) < capacity: memory.append(item)`."""
    match block.kind, block.tests:
        case "then", [ast.Compare(ast.Call(ast.Name("len"), [items]), [ast.Lt() | ast.LtE() | ast.NotEq()])]:
            filled = {last_name(target) for statement in block.statements for target, _ in stores_in(statement)}
            return last_name(items) in filled
    return False


def limits_in(block: Block) -> Iterator[ast.expr]:
    """Each is the number of its runs after which nothing more is kept."""
    for decorator in block.owner.decorator_list if isinstance(block.owner, ast.FunctionDef) else []:
        if last_name(decorator) == "lru_cache":
            yield maxsize_of(decorator)
    for statement in block.statements:
        match statement:
            case ast.Assign([target], ast.Subscript(items, ast.Slice(ast.UnaryOp(ast.USub(), limit), None))):
                if last_name(target) == last_name(items):
                    yield limit
            case ast.Delete([ast.Subscript(slice=ast.Slice(None, ast.UnaryOp(ast.USub(), limit)))]):
                yield limit


def maxsize_of(decorator: ast.expr) -> ast.expr:
    match decorator:
        case ast.Call(args=[size, *_]) | ast.Call(keywords=[ast.keyword("maxsize", size), *_]):
            return size
    return ast.copy_location(ast.Constant(DEFAULT_MAXSIZE), decorator)


def value_of(limit: ast.expr, block: Block, ahead: Ahead) -> float:
    """It is 0 where there is no limit, and infinite where it cannot be told."""
    variables = ahead.variables_for(block) or next((it for _, it in ahead.running.values()), None)
    try:
        value = variables.plain(limit) if variables else float("inf")
    except Unknown:
        return float("inf")
    return value if isinstance(value, int | float) else 0
