"""Where the user's code has tested a made-up value, and what that has decided."""

import ast
from collections.abc import Iterator

from .ahead import doubt
from .flow import MadeUp
from .gpu_use import GpuUse, sizes_in
from .outline import Block, Outline
from .places import Place, recorded
from .schema import Doubt, Guess
from .syntax import header_of

# A loop that a made-up value has ended after this many steps has shown what it does.
ENOUGH_STEPS = 50


class Decisions:
    def __init__(self, outline: Outline, made_up: MadeUp) -> None:
        self.outline = outline
        self.made_up = made_up
        tested = [block for block in outline.all() if block.tests and block.parent and block.parent.runs]
        self.blocks = [block for block in tested if made_up.read_at and made_up.decides(block)]

    def doubts(self) -> Iterator[Doubt]:
        for block in self.blocks:
            use = GpuUse(self.outline, False, lambda test: None).first_in(block.statements)
            if use and not block.runs and not block.is_compiled:
                text = "this code has not run, by a test of a value that was made up"
                yield doubt("MadeUp", text, (block.file, use.lineno), block.place)
            elif (loop := loop_ended_by(block)) and self.is_cut_short(loop):
                yield doubt("MadeUp", "this loop's end rests on a value that was made up", loop.place, block.place)

    def is_cut_short(self, loop: Block) -> bool:
        """One that is entered again and again, as for each episode, is judged by the loop around it."""
        is_entered_once = loop.parent is not None and loop.parent.runs == 1
        uses_the_gpu = GpuUse(self.outline, False, lambda test: None).first_in(loop.statements) is not None
        return is_entered_once and (uses_the_gpu or bool(loop.tests)) and self.outline.steps < ENOUGH_STEPS

    def sizes(self) -> Iterator[Place]:
        """Where a made-up number gives a tensor its size, as in `torch.empty(int(mask.sum()))`."""
        for block in self.made_up.blocks:
            for statement in block.statements:
                sizes = [size for expression in header_of(statement) for size in sizes_in(expression, of_slices=False)]
                if any(self.made_up.carries(size, block, is_tested=False) for size in sizes):
                    yield block.file, statement.lineno

    def guesses(self) -> list[Guess]:
        """The lines that have run only by such a test."""
        return [
            Guess(recorded([block.place])[0], block.statements[0].lineno, block.statements[-1].end_lineno or 0)
            for block in self.blocks
            if block.runs and block.kind in ("then", "else")
        ]


def loop_ended_by(block: Block) -> Block | None:
    if block.kind == "loop":
        return block
    breaks = block.runs and any(isinstance(statement, ast.Break) for statement in block.statements)
    return next((around for around in block.outwards() if around.kind == "loop"), None) if breaks else None
