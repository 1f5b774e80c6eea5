"""This process's place among a job's ranks."""

import os
from typing import NoReturn

import torch
from torch import Tensor

from .. import schema, torch_internals
from ..intercept import Call, address_of
from ..job import Job
from ..origins import Origins
from ..patches import Patches
from ..places import BUCKETS
from ..processes import SPAWNED_RANKS
from ..values import Values
from . import groups, holders
from .collectives import Collectives
from .last import has_a_branch_for_the_last_rank
from .mailbox import Mailbox


class Member:
    def __init__(self, job: Job, values: Values | None, origins: Origins, patches: Patches) -> None:
        """`values` is `None` on a real GPU, where the ranks really meet."""
        self.job = job
        self.values = values
        self.origins = origins
        self.patches = patches
        self.world = int(os.environ.get(SPAWNED_RANKS) or 0)
        self.collectives: Collectives | None = None
        self.wanted: list[int] = []
        self.has_joined = False
        # DDP's buckets that were last reduced, by the number of the backward pass.
        self.buckets: dict[int, list[Tensor]] = {}
        groups.on_joining(self.join, patches)
        if values:
            groups.simulate(patches)

    def join(self, rank: int, world: int) -> None:
        self.job.process.become(rank)
        self.world = world
        if self.has_joined:
            return
        self.has_joined = True
        holders.watch_gathering(self.origins, self.patches)
        if self.values:
            mailbox = Mailbox(self.job.process, lambda: self.job.stop("Stopped"))
            self.collectives = Collectives(mailbox, self.job.settings.ranks, self.values, self.want, self.patches)
            self.collectives.on_all_reduce = self.keep_a_bucket

    def keep_a_bucket(self, tensor: Tensor) -> None:
        """PyTorch lets go of a reduced bucket once a thread that wakes ten times a second has seen it finish.

        So after a quick first step, DDP's first buckets last through the second forward, beside the ones that
        replace them. A run must repeat and a fit must hold, so here they always do.
        """
        origin = self.origins.buffers.get(address_of(tensor))
        if origin is not None and origin.op == BUCKETS:
            number = torch_internals.backward_pass()
            self.buckets = {number: [*self.buckets.get(number, []), tensor]}

    def want(self, ranks: list[int]) -> NoReturn:
        """The profiler starts the job again, with those."""
        self.wanted = ranks
        self.job.stop("Stopped", has_failed=True)

    def before(self, call: Call) -> None:
        if self.collectives:
            self.collectives.deliver(call.inputs)

    def count_messages(self) -> int:
        return self.collectives.mailbox.counts.total() if self.collectives else 0

    def recorded(self) -> schema.Rank | None:
        rank = self.job.process.rank
        if rank is None:
            return None
        world = max(self.world or int(os.environ.get("WORLD_SIZE") or 0), rank + 1)
        # A rank that is shown one GPU alone takes it for the first, whichever it is.
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = torch.cuda.device_count() if visible is None else len(visible.split(","))
        on_the_node = min(world, gpus, int(os.environ.get("LOCAL_WORLD_SIZE") or world))
        communicators = len(self.collectives.communicators) if self.collectives else 0
        return schema.Rank(rank, world, on_the_node, communicators, self.wanted or self.with_the_last(world))

    def with_the_last(self, world: int) -> list[int]:
        """The ranks to run, if the last has code of its own and only the usual ones have run."""
        usual = self.job.settings.ranks
        is_missed = self.values is not None and usual == [0, 1] and world > len(usual)
        return [*usual, world - 1] if is_missed and has_a_branch_for_the_last_rank(self.job.outline) else []
