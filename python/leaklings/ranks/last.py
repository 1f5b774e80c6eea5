"""Whether the user's code has something for a job's last rank alone to do."""

import ast

from ..flow import Flow, key_of
from ..gpu_use import GpuUse
from ..outline import Block, Outline

# The number of ranks has one of these in its name.
WORLD = ("world", "num_processes", "nprocs")


class LastRank(Flow):
    """What comes from `world_size - 1`."""

    def carries(self, node: ast.expr, block: Block) -> bool:
        for inner in ast.walk(node):
            match inner:
                case ast.BinOp(left, ast.Sub(), ast.Constant(1)) if is_the_world(left):
                    return True
                case ast.Attribute(attr="is_last_process"):
                    return True
                case ast.Name() | ast.Attribute() if key_of(inner, block) in self.keys:
                    return True
        return False


def is_the_world(node: ast.expr) -> bool:
    return any(name in ast.unparse(node).lower() for name in WORLD)


def has_a_branch_for_the_last_rank(outline: Outline) -> bool:
    """One that has not run here, and could use the GPU."""
    last = LastRank(outline, [block for block in outline.all() if block.runs])
    last.spread()
    shut = (block for block in outline.branches() if not block.runs and block.parent and block.parent.runs)
    return any(last.decides(it) and GpuUse(outline, True, lambda test: None).first_in(it.statements) for it in shut)
