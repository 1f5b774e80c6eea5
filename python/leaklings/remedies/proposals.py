"""Each remedy's lines for a surveyed job, or the reason why it has none."""

from collections.abc import Callable
from functools import partial

from ..schema import Proposal, RemedyKind
from . import activations, allocator, sharding, updates
from .surveyed import AlreadyDone, Change, Skip, SurveyedJob

# The cheapest first, each with the GPUs that it takes. Lines for one place run in this order too.
REMEDIES: list[tuple[RemedyKind, int, Callable[[SurveyedJob], Change]]] = [
    ("ExpandableSegments", 1, allocator.expandable_segments),
    ("FusedUpdate", 1, updates.fused_update),
    ("PerParameterUpdate", 1, updates.per_parameter_update),
    ("UpdateInBackward", 1, updates.update_in_backward),
    ("Checkpointing", 1, activations.checkpointing),
    ("Autocast", 1, activations.bf16_autocast),
    ("Compile", 1, activations.compiling),
    ("Sharding", 2, partial(sharding.sharding, gpus=2)),
    ("Sharding", 4, partial(sharding.sharding, gpus=4)),
    ("Sharding", 8, partial(sharding.sharding, gpus=8)),
]


def proposals_for(job: SurveyedJob) -> list[Proposal]:
    proposals = []
    for kind, gpus, propose in REMEDIES:
        try:
            change = propose(job)
        except Skip as skip:
            proposals.append(Proposal(kind, gpus, obstacle=str(skip), is_done=isinstance(skip, AlreadyDone)))
        else:
            proposals.append(Proposal(kind, gpus, change.insertions(), change.notes, change.needs_torchrun))
    return proposals
