"""One rank of an exercise. It tells the launcher what a program alone would write in its record."""

import gc
import os
import threading
import warnings
from dataclasses import replace
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from leaklings import places, torch_internals
from leaklings.faults import guarded, refuse
from leaklings.intercept import Call, Unwatched, tensors_in
from leaklings.launch import exit_now
from leaklings.patches import Patches
from leaklings.places import Origin
from leaklings.ranks import holders
from leaklings.record import Record
from leaklings.schema import Event
from leaklings.session import Session

from .. import tracebacks
from ..exercise import Exercise
from ..observer import ExerciseObserver
from ..schema import Failure, Settings
from . import captures, subclasses
from .collectives import Collectives, reject
from .messages import Captured, Crash, Link, Request, Share
from .witness import RankWitness


class ToTheLauncher(Record):
    def __init__(self, link: Link) -> None:
        self.link = link

    def write(self, *events: Event) -> None:
        for event in events:
            self.link.connection.send(event)


class Rank(Exercise):
    def __init__(self, script: str, settings: Settings, link: Link) -> None:
        super().__init__(
            script, replace(settings, capture=settings.capture and captures.request_for(link.rank, settings.capture))
        )
        self.link = link
        self.record = ToTheLauncher(link)
        rank, ranks = str(link.rank), str(len(settings.capacities))
        os.environ.update(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE=ranks, LOCAL_WORLD_SIZE=ranks)

    def new_observer(self, session: Session) -> ExerciseObserver:
        return RankObserver(self.settings, self.record, session, self.link)

    def on_error(self, error: BaseException) -> NoReturn:
        on_the_rank = f"on rank {self.link.rank}"
        if not isinstance(error, SystemExit):
            crash = Crash(tracebacks.summary(error, f" {on_the_rank}"), tracebacks.own_lines(error))
        elif error.code not in (None, 0) or dist.is_initialized():
            crash = Crash(f"called `exit` {on_the_rank}{tracebacks.place_of(error)}", "")
        else:
            exit_now(0)
        self.link.connection.send(crash)
        exit_now(0)


class RankObserver(ExerciseObserver):
    def __init__(self, settings: Settings, record: Record, session: Session, link: Link) -> None:
        self.link = link
        super().__init__(settings, record, session)
        self.where = f" on rank {link.rank}"
        self.tracker = session.tracker
        subclasses.see_inside(self.tracker.interceptor, session.patches)
        self.watch_gathering(session.patches)
        session.patches.replace(dist, "init_process_group", refuse_a_second_group)

    def watch_the_training(self, patches: Patches) -> None:
        self.collectives = Collectives(self.link, self.ask, self.costs.note_traffic, patches)
        self.rank_witness = RankWitness(self.link.weights, self.collectives, patches)

    def watch_gathering(self, patches: Patches) -> None:
        """FSDP takes a block's memory by resizing a storage. That is no op, but it can be a peak, or fail."""

        @guarded
        def resize_and_look(storage: torch.UntypedStorage, size: int) -> Any:
            try:
                result = resize(storage, size)
            except torch.OutOfMemoryError as error:
                self.oom = self.describe_oom("resize", error)
                self.tracker.captures.on_oom(places.current_origin("resize"), [], error)
                raise
            if size and self.tracker.captures.peaks:
                self.tracker.captures.look_for_peaks(places.current_origin("resize"), [])
            return result

        holders.watch_gathering(self.tracker.origins, patches)
        resize = patches.replace(torch.UntypedStorage, "resize_", resize_and_look)

    def ask(self, request: Request) -> None:
        if threading.current_thread() is not threading.main_thread():
            refuse("a simulated rank can communicate only from its main thread")
        self.link.connection.send(request)
        if not self.link.connection.recv():
            self.end_record(None)
            exit_now(0)

    # What `lab` calls.

    def before_training(self) -> None:
        torch.cuda.set_device(self.link.rank)
        self.join_the_group()

    @guarded
    def join_the_group(self) -> None:
        # The program cannot take its advice, which is about `init_process_group`.
        warnings.filterwarnings("ignore", r"barrier\(\): using the device")
        # Nothing goes through the store, so each rank has its own.
        store, ranks = dist.HashStore(), len(self.capacities)
        dist.distributed_c10d.init_process_group("nccl", store=store, rank=self.link.rank, world_size=ranks)

    @guarded
    def after_training(self) -> None:
        self.collectives.deliver(lambda *_: True)
        if dist.is_initialized():
            dist.destroy_process_group()
        # FSDP ties its model into cycles, which no program could untie.
        untie_flat_parameters()
        gc.collect()

    def note_start(self) -> None:
        """The launcher notes the files, while no rank can be writing one."""
        self.collectives.begin_steps(len(self.capacities))

    # What the tracker calls.

    def run_op(self, call: Call, origin: Origin) -> Any:
        self.collectives.deliver_into(call.inputs)
        result = super().run_op(call, origin)
        for tensor in tensors_in([result]):
            # That memory would be in no curve.
            if tensor.is_cuda and tensor.get_device() != self.link.rank:
                reject(f"{tensor.device} is another rank's GPU. Inside `train`, \"cuda\" is the rank's own")
        return result

    # The record.

    def on_having_all_captures(self) -> None:
        """The rank goes on, since the others may need it to reach their moments."""
        self.send_captures()
        self.needs_origins = False

    def send_captures(self) -> None:
        if self.investigator:
            with Unwatched():
                self.link.connection.send(Captured(self.investigator.conclude()))
            self.investigator = None

    @guarded
    def end_record(self, failure: Failure | None) -> None:
        with Unwatched():
            share = Share(
                failure,
                self.gauges.sample(),
                self.training([]),
                self.work({}, []),
                self.costs.spending(),
                self.costs.multiplied_on_the_host,
                dict(self.draws.drawn),
                self.rank_witness.weights(),
            )
        self.link.connection.send(share)
        self.send_captures()


def untie_flat_parameters() -> None:
    """Each has its modules, whose weights are views of it. The collector cannot see that cycle through the graph."""
    for parameter in filter(torch_internals.is_a_flat_parameter, gc.get_objects()):
        vars(parameter).clear()


def refuse_a_second_group(*_: Any, **__: Any) -> NoReturn:
    raise RuntimeError("`lab.run` initialises the process group, so the program must not")
