"""Takes NCCL's place in a rank: a kernel for each of `c10d`'s ops, which has the launcher move the values.

Python's functions, DDP's reducer and the functional collectives all call those ops. PyTorch's own
`ProcessGroupNCCL` is not used, since it frees tensors when a thread happens to wake, and a run must repeat.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from leaklings import places, torch_internals
from leaklings.aliases import alias, span
from leaklings.faults import guarded, pass_on, refuse
from leaklings.intercept import address_of, tensors_in
from leaklings.patches import Patches
from torch import Tensor

from ..witness import unseen
from . import routes
from .exchange import COMBINE
from .messages import STEPS, Collective, Group, Link, Receive, Receiving, Request, Send, Sending
from .routes import Kind
from .shared import Slot

# The devices whose tensors each takes, by the name of the real one.
BACKENDS = {"nccl": ["cuda"], "gloo": ["cpu", "cuda"]}
# NCCL's process group copies their lists of tensors through one flat tensor.
FLATTENED = {"allgather_": 0, "reduce_scatter_": 1}


class Outputs(list[Any]):
    """What a `Work` holds. As with NCCL, it keeps the inputs too, until it has been waited for."""

    def __init__(self, outputs: Sequence[Any] = ()) -> None:
        super().__init__(outputs)
        self.inputs: list[Tensor] = []
        self.transfer: Sending | Receive | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # DDP finds a future's tensors by pickling it.
        return list, (list(self),)


class Collectives:
    def __init__(
        self, link: Link, ask: Callable[[Request], None], note_traffic: Callable[[int], None], patches: Patches
    ) -> None:
        """`ask` returns once the launcher has carried a request out."""
        self.rank = link.rank
        self.buffer = link.buffer
        self.ask = ask
        self.note_traffic = note_traffic
        self.transfers: Counter[tuple[Group, int, int]] = Counter()
        # Each with the tensor that it goes into.
        self.awaited: list[tuple[Receive, Tensor]] = []
        # Each gets the group, and then the op's other arguments.
        self.rules: dict[str, Callable[..., Sending | Receive | None]] = {
            "allreduce_": self.all_reduce,
            "allreduce_coalesced_": self.all_reduce,
            "reduce_": self.reduce,
            "broadcast_": self.broadcast,
            "allgather_": self.all_gather,
            "allgather_coalesced_": lambda group, lists, parts, *_: self.all_gather(group, [*zip(*lists)], parts),
            "_allgather_base_": lambda group, whole, part, *_: self.all_gather(group, [whole], [part]),
            "allgather_into_tensor_coalesced_": self.all_gather,
            "gather_": self.gather,
            "gather_into_tensor_": lambda group, whole, part, root, *_: self.gather(group, [whole], [part], root),
            "reduce_scatter_": self.reduce_scatter,
            "_reduce_scatter_base_": lambda group, part, whole, op, *_: self.reduce_scatter(group, [part], [whole], op),
            "reduce_scatter_tensor_coalesced_": self.reduce_scatter,
            "scatter_": self.scatter,
            "alltoall_": self.all_to_all,
            "alltoall_base_": self.all_to_all_single,
            "barrier": self.barrier,
            "monitored_barrier_": self.barrier,
            "send": self.send,
            "recv_": self.receive,
            "recv_any_source_": lambda *_: reject("NCCL cannot receive from any rank; name the `src`"),
        }
        kernels = {name: partial(self.run, name) for name in self.rules if hasattr(torch.ops.c10d, name)}
        torch_internals.replace_collectives(kernels, patches)
        torch_internals.note_reductions(patches)
        torch_internals.replace_backends(BACKENDS, patches)
        patches.replace(dist.Work, "wait", lambda work, timeout=None: self.wait(work))
        patches.replace(dist.Work, "is_completed", lambda work: self.wait(work, is_a_poll=True))

    @guarded
    def run(self, name: str, *args: Any, **_: Any) -> Any:
        at = next(index for index, value in enumerate(args) if isinstance(value, torch.ScriptObject))
        process_group = dist.ProcessGroup.unbox(args[at])
        group = group_of(process_group)
        tensors = tensors_in(args)
        for device in {tensor.device for tensor in tensors}:
            pass_on(torch_internals.backend_of, process_group, device)
        self.deliver_into(tensors)

        outputs = Outputs()
        if name in FLATTENED:
            outputs.inputs += flat_copy_of(tensors_in([args[FLATTENED[name]]]))
        with unseen():
            outputs.transfer = self.rules[name](group, *args[:at], *args[at + 1 :])
        if name not in ("send", "recv_"):
            outputs.extend([args[0]] if isinstance(args[0], Tensor) else args[0])
            outputs.inputs += tensors
        return torch_internals.result_of_collective(name, args[0], outputs)

    @guarded
    def wait(self, work: Any, is_a_poll: bool = False) -> bool:
        outputs = work.get_future().value()
        if isinstance(outputs, Outputs):
            outputs.inputs.clear()
            self.deliver(lambda receive, _: receive is outputs.transfer)
            if isinstance(outputs.transfer, Sending) and not is_a_poll:
                self.ask(outputs.transfer)
        return True

    # Each collective is over by the time that its call returns, even with `async_op=True`.

    def meet(
        self, group: Group, kind: Kind, gives: list[Tensor], gets: list[Tensor], root: int = 0, op: Any = None
    ) -> None:
        reduction = "" if op is None else torch_internals.kind_of_reduction(op).name
        if reduction == "PREMUL_SUM" and (factor := torch_internals.factor_of_reduction()) is not None:
            factor = alias(factor).item() if isinstance(factor, Tensor) else factor
            reduction, gives = "SUM", [alias(tensor) * factor for tensor in gives]
        self.exchange(group, kind, gives, gets, root, reduction)
        sizes = [tensor.nbytes for tensor in gets]
        self.note_traffic(routes.traffic(kind, len(group.ranks), root, group.ranks.index(self.rank), sizes))

    def exchange(
        self, group: Group, kind: Kind, gives: list[Tensor], gets: list[Tensor], root: int, reduction: str
    ) -> None:
        if reduction and reduction not in COMBINE:
            refuse(f"the simulated ranks cannot reduce with {reduction}; use SUM, and scale the result")
        if not 0 <= root < len(group.ranks):
            reject(f"there is no rank {root} among {len(group.ranks)}")
        self.buffer.clear()
        given = [self.put(tensor) for tensor in gives]
        slots = [self.buffer.new_slot(tensor.numel(), tensor.dtype) for tensor in gets]
        self.ask(Collective(kind, current_place(), group, kind, given, slots, root, reduction))
        for tensor, slot in zip(gets, slots):
            self.get(tensor, slot)

    def put(self, tensor: Tensor) -> Slot:
        slot = self.buffer.new_slot(tensor.numel(), tensor.dtype)
        self.buffer[slot].view(tensor.shape).copy_(alias(tensor))
        return slot

    def get(self, tensor: Tensor, slot: Slot) -> None:
        # `data`, since a collective does not count as a change to a tensor that autograd has saved.
        alias(tensor).data.copy_(self.buffer[slot].view(tensor.shape))

    def is_root(self, group: Group, root: int) -> bool:
        return group.ranks.index(self.rank) == root

    def all_reduce(self, group: Group, tensors: list[Tensor], op: Any, *_: Any) -> None:
        for tensor in map(contiguous, tensors):
            self.meet(group, "all_reduce", [tensor], [tensor], op=op)

    def reduce(self, group: Group, tensors: list[Tensor], op: Any, root: int, *_: Any) -> None:
        for tensor in map(contiguous, tensors):
            self.meet(group, "reduce", [tensor], [tensor] if self.is_root(group, root) else [], root, op)

    def broadcast(self, group: Group, tensors: list[Tensor], root: int, *_: Any) -> None:
        for tensor in map(contiguous, tensors):
            gives, gets = ([tensor], []) if self.is_root(group, root) else ([], [tensor])
            self.meet(group, "broadcast", gives, gets, root)

    def all_gather(self, group: Group, wholes: list[Any], parts: list[Tensor], *_: Any) -> None:
        for whole, part in zip(wholes, parts):
            self.meet(group, "all_gather", [contiguous(part)], one_for_each(group, whole))

    def gather(self, group: Group, wholes: list[Any], parts: list[Tensor], root: int, *_: Any) -> None:
        gets = one_for_each(group, wholes[0]) if self.is_root(group, root) else []
        self.meet(group, "gather", [contiguous(parts[0])], gets, root)

    def reduce_scatter(self, group: Group, parts: list[Tensor], wholes: list[Any], op: Any, *_: Any) -> None:
        for part, whole in zip(parts, wholes):
            self.meet(group, "reduce_scatter", one_for_each(group, whole), [contiguous(part)], op=op)

    def scatter(self, group: Group, parts: list[Tensor], wholes: list[Any], root: int, *_: Any) -> None:
        gives = one_for_each(group, wholes[0]) if self.is_root(group, root) else []
        self.meet(group, "scatter", gives, [contiguous(parts[0])], root)

    def all_to_all(self, group: Group, gets: Any, gives: Any, *_: Any) -> None:
        self.meet(group, "all_to_all", one_for_each(group, gives), one_for_each(group, gets))

    def all_to_all_single(
        self, group: Group, gets: Tensor, gives: Tensor, sizes_got: list[int], sizes_given: list[int], *_: Any
    ) -> None:
        def cut(whole: Tensor, sizes: list[int]) -> Any:
            return pass_on(contiguous(whole).split, sizes) if sizes else whole

        self.all_to_all(group, cut(gets, sizes_got), cut(gives, sizes_given))

    def barrier(self, group: Group, token: Tensor, *_: Any) -> None:
        # PyTorch keeps this byte for ever, which would look like the program's own leak.
        token.set_()
        self.meet(group, "barrier", [], [])

    def begin_steps(self, ranks: int) -> None:
        self.ask(Collective(STEPS, current_place(), Group(STEPS, tuple(range(ranks))), "barrier", [], []))

    # From one rank to another.

    def next_transfer(self, group: Group, sender: int, receiver: int) -> tuple[str, Group, int, int, int]:
        self.transfers[group, sender, receiver] += 1
        return current_place(), group, sender, receiver, self.transfers[group, sender, receiver] - 1

    def send(self, group: Group, tensors: list[Tensor], to: int, *_: Any) -> Sending:
        """The launcher keeps the values. Only the work's `wait`, which `dist.send` calls, waits for the receiver."""
        self.buffer.clear()
        slot = self.put(tensors[0])
        transfer = self.next_transfer(group, self.rank, peer(group, to))
        self.ask(Send("send", *transfer, slot))
        self.note_traffic(slot.nbytes)
        return Sending("send", *transfer, slot)

    def receive(self, group: Group, tensors: list[Tensor], sender: int, *_: Any) -> Receive:
        """It waits only when the values are needed, since the sender may first wait for this rank."""
        self.buffer.clear()
        slot = self.buffer.new_slot(tensors[0].numel(), tensors[0].dtype)
        transfer = self.next_transfer(group, peer(group, sender), self.rank)
        self.ask(Receiving("recv", *transfer, slot))
        receive = Receive("recv", *transfer, slot)
        self.awaited.append((receive, tensors[0]))
        return receive

    def deliver(self, is_needed: Callable[[Receive, Tensor], bool]) -> None:
        needed = [it for it in self.awaited if is_needed(*it)]
        self.awaited = [it for it in self.awaited if not is_needed(*it)]
        for receive, tensor in needed:
            self.ask(receive)
            with unseen():
                self.get(tensor, receive.slot)

    def deliver_into(self, tensors: list[Tensor]) -> None:
        if self.awaited:
            self.deliver(lambda _, awaited: any(overlap(awaited, tensor) for tensor in tensors))


def group_of(process_group: Any) -> Group:
    return Group(process_group.group_name, tuple(dist.get_process_group_ranks(process_group)))


def current_place() -> str:
    place = places.current_place()
    return f" (at {places.shown(place[0])}:{place[1]})" if place else ""


def reject(reason: str) -> NoReturn:
    """Raises an error that is the program's own."""

    def fail() -> NoReturn:
        raise RuntimeError(reason)

    pass_on(fail)


def peer(group: Group, index: int) -> int:
    if not 0 <= index < len(group.ranks):
        reject(f"there is no rank {index} among {len(group.ranks)}")
    return group.ranks[index]


def contiguous(tensor: Tensor) -> Tensor:
    if not tensor.is_contiguous() and not tensor.is_contiguous(memory_format=torch.channels_last):
        reject("Tensors must be contiguous")
    return tensor


def one_for_each(group: Group, whole: Tensor | Sequence[Tensor]) -> list[Tensor]:
    ranks = len(group.ranks)
    if isinstance(whole, Tensor):
        if whole.numel() % ranks:
            reject(f"{whole.numel()} values cannot be shared equally among {ranks} ranks")
        return list(pass_on(contiguous(whole).view, ranks, whole.numel() // ranks))
    if len(whole) != ranks:
        reject(f"there must be a tensor for each of {ranks} ranks, and there are {len(whole)}")
    return list(whole)


def flat_copy_of(parts: list[Tensor]) -> list[Tensor]:
    """Only for its memory. Parts of several sizes go one by one, and need none."""
    if len({part.shape for part in parts}) != 1 or not parts[0].is_cuda:
        return []
    return [pass_on(parts[0].new_empty, (len(parts), *parts[0].shape))]


def overlap(first: Tensor, second: Tensor) -> bool:
    if second.layout is not torch.strided or address_of(first) != address_of(second):
        return False
    return bool(
        first.data_ptr() < second.data_ptr() + span(second) and second.data_ptr() < first.data_ptr() + span(first)
    )
