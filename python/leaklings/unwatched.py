"""A long run is only partly watched. What its other steps made borrows the origin of its like."""

from collections import defaultdict
from dataclasses import replace

from .schema import Block, Buffer, Origin, Root, Saved

NOT_WATCHED = "a step that was not watched"


def is_known(origin: Origin | None) -> bool:
    return origin is not None and origin.op != NOT_WATCHED and origin.file != ""


def borrow_origins(blocks: list[tuple[Block, str]], roots: list[Root]) -> None:
    """Each block comes with the kind of node that saved it, if any.

    Blocks are alike if one variable keeps them in one way, and they have one shape. They borrow only where
    all the watched ones agree.
    """
    alike: defaultdict[object, list[Block]] = defaultdict(list)
    for block, saved_by in blocks:
        if block.root is not None and isinstance(block.link, Buffer | Saved):
            slot = block.link.slot if isinstance(block.link, Saved) else None
            alike[roots[block.root].variable.path, saved_by, slot, block.requested, str(block.shape)].append(block)
    for group in alike.values():
        unwatched = [block for block in group if block.origin and block.origin.op == NOT_WATCHED]
        watched = [block for block in group if is_known(block.origin) and is_known(named_origin(block))]
        if unwatched and watched and all(named_origin(block) == named_origin(watched[0]) for block in watched):
            for block in unwatched:
                lend(watched[0], block, roots)


def named_origin(block: Block) -> Origin | None:
    """The one that its row gives."""
    return block.link.by if isinstance(block.link, Saved) else block.origin


def lend(lender: Block, block: Block, roots: list[Root]) -> None:
    if isinstance(block.link, Saved) and isinstance(lender.link, Saved):
        block.link = replace(block.link, by=lender.link.by)
    elif block.root is not None and lender.root is not None:
        block.origin = lender.origin
        roots[block.root].origin, roots[block.root].callers = roots[lender.root].origin, roots[lender.root].callers
