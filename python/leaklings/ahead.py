"""What a running job has yet to show: code that has not run, and things that come round and have not come enough."""

import ast
import math
from collections.abc import Iterator
from itertools import takewhile
from types import FrameType

from . import trainers
from .flow import Counters, MadeUp, Remainders, stored_in
from .gpu_use import GpuUse, sizes_in
from .indirect import first_setting, jump_over_a_clean_up, thawing_in
from .outline import Block, Outline
from .peek import Variables
from .places import Place, is_own, recorded
from .schema import Doubt, DoubtKind
from .syntax import calls_in, has_line, header_of, last_name

# Something that comes round is seen this often. The first time may differ from all the others.
ROUNDS = 3
# Steps after it, which show what it has left behind.
TAIL = 3
TIMES = {0: "has not come", 1: "has come only once", 2: "has come only twice"}


def doubt(kind: DoubtKind, text: str, *places: Place | None) -> Doubt:
    return Doubt(kind, text, recorded(filter(None, places)))


class Ahead:
    """As seen from one moment. It has that moment's frames and variables, so it must not be kept."""

    def __init__(self, outline: Outline, frames: list[FrameType], began: int, has_ranks: bool) -> None:
        """`frames` are those of the threads at work, outermost first. `began` is the outline's time at step 1."""
        self.outline = outline
        self.has_ranks = has_ranks
        self.schedule = trainers.schedule_in(frames)
        # The blocks that are under way, outermost first, each with its frame's line and variables.
        self.running: dict[Block, tuple[int, Variables]] = {}
        self.innermost: Place | None = None
        for frame in frames:
            if is_own(frame.f_code.co_filename):
                self.innermost = frame.f_code.co_filename, frame.f_lineno
                self.enter(outline.block_at(self.innermost, frame.f_code.co_name), frame)
        self.loops = [block for block in self.running if block.kind == "loop"]
        self.live = [block for block in outline.all() if block.last_run >= began or self.is_repeated(block)]
        self.counters = Counters(outline, self.live, self.loops)

    def enter(self, block: Block | None, frame: FrameType) -> None:
        variables = Variables(frame)
        for around in reversed([*block.outwards()] if block else []):
            self.running[around] = frame.f_lineno, variables

    def is_repeated(self, block: Block) -> bool:
        """Whether it is in a running loop, and so will come again."""
        return block.runs > 0 and any(around in self.loops for around in block.outwards())

    def variables_for(self, block: Block) -> Variables | None:
        return next((self.running[around][1] for around in block.outwards() if around in self.running), None)

    def doubts(self, made_up: MadeUp) -> list[Doubt]:
        soon = [*self.branches(made_up), *self.rounds(), *self.epochs(), *self.of_the_library()]
        return [*soon, *self.scheduled_sizes(), *self.what_follows()]

    # Code that has not run.

    def branches(self, made_up: MadeUp) -> Iterator[Doubt]:
        live = set(self.live)
        for block in self.outline.branches():
            if block.runs or block.is_compiled or block.parent not in live:
                continue
            if not made_up.decides(block) and self.may_yet_run(block):
                is_periodic = Remainders(self.counters).decides(block)
                use = self.first_use(block, counts_saves=is_periodic or self.has_ranks)
                if use := use or first_setting(block, self.outline, self.live):
                    yield doubt("Code", "this code has not run yet", (block.file, use.lineno), block.place)

    def first_use(self, block: Block, counts_saves: bool) -> ast.stmt | None:
        use = GpuUse(self.outline, counts_saves, lambda test: None).first_in(block.statements)
        return use or jump_over_a_clean_up(block)

    def may_yet_run(self, block: Block) -> bool:
        tests = block.tests
        if block.kind == "then" and isinstance(tests[0], ast.BoolOp) and isinstance(tests[0].op, ast.And):
            tests = [tests[0].values[block.operands_passed]]
        for test in tests:
            if self.counters.carries(test, block):
                return block.kind == "rest" or self.can_turn(test, block, wanted=block.kind != "else")
        return any(self.is_about_the_data(test, block) for test in tests)

    def can_turn(self, test: ast.expr, block: Block, wanted: bool) -> bool:
        """`step < warm_up` will not, if it never has."""
        variables = self.variables_for(block)
        named = [it for it in ast.walk(test) if isinstance(it, ast.Name | ast.Attribute | ast.Call)]
        counters = {ast.unparse(it) for it in named if self.counters.carries(it, block)}
        if variables is None or len(counters) != 1:
            return True
        return variables.can_become(test, counters.pop(), wanted)

    def is_about_the_data(self, test: ast.expr, block: Block) -> bool:
        """Whether it tests what a running loop sets, before all the data has been seen."""
        loops = [around for around in block.outwards() if around in self.loops]
        if not loops or self.has_seen_all_the_data() or isinstance(getattr(test, "ops", [0])[0], ast.Is | ast.IsNot):
            return False
        calls = {last_name(call.func) for call in calls_in([test])}
        if calls & {"isinstance", "hasattr", "is_tensor", "isnan", "isinf", "isfinite", "dim"}:
            return False
        names = {node.id for node in ast.walk(test) if isinstance(node, ast.Name)}
        return "next" in calls or bool(names & stored_in([loop.owner for loop in loops if loop.owner]))

    def has_seen_all_the_data(self) -> bool:
        if self.schedule:
            return self.schedule.done > self.schedule.epoch
        return len(self.loops) > 1 and self.loops[-2].runs > 1 and self.loops[-1].runs > ROUNDS * self.loops[-2].runs

    def what_follows(self) -> Iterator[Doubt]:
        for block, (line, variables) in reversed(self.running.items()):
            # Otherwise an earlier pass has run all of it.
            if block.runs > 1 or (block.rest in self.running):
                continue
            later = [statement for statement in block.statements if statement.lineno > line]
            later = [it for it in later if not any(has_line(outer, it.lineno) for outer in later if outer is not it)]
            rest = block.rest
            while rest is not None and not rest.runs:
                later, rest = later + rest.statements, rest.rest

            def truth(test: ast.expr) -> bool | None:
                names = {node.id for node in ast.walk(test) if isinstance(node, ast.Name)}
                return None if names & stored_in([*later, *self.loop_statements()]) else variables.truth(test)  # noqa: B023

            if use := GpuUse(self.outline, self.has_ranks, truth).first_in(later):
                yield doubt("Code", "this code comes later", (block.file, use.lineno))
        for file, cell in self.outline.later_cells.items():
            use = GpuUse(self.outline, self.has_ranks, lambda test: None).first_in(cell.body if cell else [])
            if use or cell is None:
                yield doubt("Code", "this code comes later", (file, use.lineno if use else 1))

    def loop_statements(self) -> list[ast.stmt]:
        return [loop.owner for loop in self.loops if loop.owner]

    def scheduled_sizes(self) -> Iterator[Doubt]:
        """As where the length goes up every thousand steps, or more of the model is trained from some epoch on."""
        rising = Counters(self.outline, self.live, self.loops, with_chance=False)
        for block in self.live:
            for statement in block.statements:
                sizes = [size for expression in header_of(statement) for size in sizes_in(expression)]
                if any(rising.carries(size, block) for size in sizes):
                    text = "a size here goes with a counter that is still rising"
                    yield doubt("Shapes", text, (block.file, statement.lineno))
                if any(rising.carries(it, block) and self.may_thaw(it, block) for it in thawing_in(statement)):
                    yield doubt("Code", "a counter has yet to unfreeze these weights", (block.file, statement.lineno))

    def may_thaw(self, switch: ast.expr, block: Block) -> bool:
        variables = self.variables_for(block)
        return variables is None or (not variables.truth(switch) and self.can_turn(switch, block, wanted=True))

    # What comes round.

    def rounds(self) -> Iterator[Doubt]:
        live = [*self.live, *(arm for arm in self.outline.arms if arm.runs and arm.parent in self.live)]
        rare = [it for it in live if it.tests and it.kind != "loop" and not self.has_come_enough(it.first_steps)]
        remainders = Remainders(self.counters) if rare else None
        for block in rare:
            if remainders and remainders.decides(block) and (use := self.first_use(block, counts_saves=True)):
                text = TIMES.get(block.runs, "has only just come for the third time")
                yield doubt("Rounds", f"this code {text}", (block.file, use.lineno), block.place)

    def has_come_enough(self, steps: list[int]) -> bool:
        """`steps` are those at which it came. Growth is judged by thirds of the run, so each needs a whole round."""
        if len(steps) < ROUNDS:
            return False
        period = steps[ROUNDS - 1] - steps[ROUNDS - 2]
        return self.outline.steps >= max(steps[ROUNDS - 1], ROUNDS * period) + (TAIL if period > 1 else 0)

    def epochs(self) -> Iterator[Doubt]:
        for loop in self.loops:
            iterations = self.running[loop][1].iterations(loop.owner)
            is_the_last = iterations is not None and iterations <= loop.runs <= ROUNDS - 1
            # An iteration has ended when the next has begun.
            if not is_the_last and not self.has_come_enough(loop.first_steps[1:]):
                text = TIMES.get(loop.runs - 1, "has only just come for the third time")
                yield doubt(
                    "Rounds" if loop.runs > 1 else "Code", f"the end of an iteration of this loop {text}", loop.place
                )

    def of_the_library(self) -> Iterator[Doubt]:
        if self.schedule is None:
            return
        done, total = self.schedule.done, self.schedule.total
        for name, period in self.schedule.periods.items():
            if 0 < period <= total and period < math.inf:
                wanted = min(ROUNDS, total // period) * period + TAIL
                if done < wanted:
                    text = TIMES.get(int(done // period), "has only just come for the third time")
                    kind: DoubtKind = "Code" if done < period else "Rounds"
                    yield doubt(kind, f"{name}, every {period:.0f} steps, {text}", self.innermost)

    # How long the job is.

    def has_a_loop_of(self, steps: int) -> bool:
        """Whether one of the user's loops has come round with each of the steps."""
        return any(loop.runs >= steps for loop in self.loops)

    def length(self, steps: int) -> int | None:
        """Its steps in all, if it goes on as it has."""
        if self.schedule:
            done, total = self.schedule.done, self.schedule.total
        elif self.loops:
            counts = [*takewhile(bool, (self.running[loop][1].iterations(loop.owner) for loop in self.loops))]
            done, total = self.loops[len(counts) - 1].runs, math.prod(count or 0 for count in counts)
            # Where the inner loops do not tell, as an episode does not, a few of them give their usual length.
            if not counts or (len(counts) < len(self.loops) and done <= ROUNDS):
                return None
        else:
            return None
        return max(round(total * steps / done), steps) if done and total < math.inf else None

    def is_in_the_first_pass(self) -> bool:
        """Through data that has an end."""
        if self.schedule:
            return self.schedule.done <= self.schedule.epoch < math.inf
        loop = self.loops[-1] if self.loops else None
        if loop is None or not isinstance(loop.owner, ast.For) or last_name(loop.owner.iter) in ("range", "trange"):
            return False
        iterations = self.running[loop][1].iterations(loop.owner)
        return iterations is not None and loop.runs < iterations
