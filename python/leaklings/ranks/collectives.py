"""Gives small collectives their values, so that sizes, flags and objects arrive. Large ones are made up."""

import ctypes
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .. import torch_internals
from ..aliases import alias, is_small
from ..faults import guarded, pass_on, refuse
from ..intercept import Unwatched, address_of, is_on_device, tensors_in
from ..patches import Patches
from ..values import Values
from .mailbox import Mailbox

Op = dist.ReduceOp.RedOpType
COMBINE = {Op.MIN: torch.minimum, Op.MAX: torch.maximum, Op.BAND: torch.bitwise_and, Op.BOR: torch.bitwise_or}
UNEVEN = "The ranks that were not run may send other amounts than these, so a real run may need more or less."


@dataclass
class Group:
    """A process group, as one call sees it. Its ranks are numbered as in the whole job."""

    channel: str
    ranks: list[int]
    own: int


class Collectives:
    """A kernel for each of `c10d`'s ops. Python's functions, DDP's reducer and compiled graphs all call those."""

    def __init__(
        self, mailbox: Mailbox, chosen: list[int], values: Values, want: Callable[[list[int]], None], patches: Patches
    ) -> None:
        """`want` is called with ranks that must run too, and does not return."""
        self.mailbox = mailbox
        self.chosen = chosen
        self.values = values
        self.want = want
        # The groups that have used NCCL. Each has buffers of its own on the GPU.
        self.communicators: set[str] = set()
        # What is being received: each message's name, its sender, and where it goes.
        self.awaited: list[tuple[str, int, Tensor]] = []
        self.groups: dict[str, Group] = {}
        self.on_all_reduce: Callable[[Tensor], None] = lambda tensor: None
        # Each gets the group, and then the op's own arguments.
        self.rules: dict[str, Callable[..., None]] = {
            "allreduce_": lambda group, tensors, op, *_: self.reduce(group, tensors, tensors, op),
            "allreduce_coalesced_": lambda group, tensors, op, *_: self.reduce(group, tensors, tensors, op),
            "reduce_": lambda group, tensors, op, *_: self.reduce(group, tensors, tensors, op),
            "broadcast_": lambda group, tensors, root, *_: self.broadcast(group, tensors, root),
            "allgather_": lambda group, outputs, inputs, *_: self.gather(group, outputs, inputs),
            "gather_": lambda group, outputs, inputs, *_: self.gather(group, outputs or [[]], inputs),
            "allgather_coalesced_": lambda group, outputs, inputs, *_: self.gather(group, [*zip(*outputs)], inputs),
            "_allgather_base_": lambda group, output, part, *_: self.gather_into(group, [output], [part]),
            "allgather_into_tensor_coalesced_": lambda group, *args: self.gather_into(group, *args[:2]),
            "_reduce_scatter_base_": lambda group, part, whole, op, *_: self.reduce_scatter(group, [part], [whole], op),
            "reduce_scatter_tensor_coalesced_": lambda group, *args: self.reduce_scatter(group, *args[:3]),
            "reduce_scatter_": lambda group, *args: self.reduce_scatter(group, *args[:3]),
            "scatter_": lambda group, outputs, inputs, root, *_: self.scatter(group, outputs[0], inputs, root),
            "alltoall_": lambda group, outputs, inputs, *_: self.all_to_all(group, outputs, inputs),
            "alltoall_base_": lambda group, *args: self.all_to_all_single(group, *args[:4]),
            "barrier": lambda group, *_: self.barrier(group),
            "monitored_barrier_": lambda group, *_: self.barrier(group),
            "send": lambda group, tensors, to, tag: self.send(group, tensors[0], to),
            "recv_": lambda group, tensors, sender, tag: self.receive(group, tensors[0], sender),
            "recv_any_source_": lambda *_: refuse("`recv` from any rank cannot be simulated; name its `src`"),
        }
        kernels = [(name, partial(self.intercept, name)) for name in self.rules]
        torch_internals.register_on_the_key(kernels, patches, "c10d")

        def wait_and_deliver(work: Any, *args: Any, **kwargs: Any) -> Any:
            # A script may read a CPU tensor with no op.
            self.deliver([tensor for _, _, tensor in self.awaited if not tensor.is_cuda])
            return wait(work, *args, **kwargs)

        wait = patches.replace(dist.Work, "wait", wait_and_deliver)

    @guarded
    def intercept(self, name: str, keys: Any, /, *args: Any) -> Any:
        op = getattr(torch.ops.c10d, name).default
        tensors = tensors_in(args)
        with Unwatched():
            if any(tensor.is_meta or torch_internals.is_fake(tensor) for tensor in tensors):
                return pass_on(op, *args)
            at = next(index for index, value in enumerate(args) if isinstance(value, torch.ScriptObject))
            process_group = dist.ProcessGroup.unbox(args[at])
            group = self.group_of(process_group)
            if torch_internals.is_gloo(process_group, tensors[0].device):
                result = torch_internals.finished_collective(op, args[0])
            else:
                result = pass_on(op, *args)
                if len(group.ranks) > 1:
                    self.communicators.add(group.channel)
            if name == "allreduce_":
                self.on_all_reduce(tensors[0])
            with torch.no_grad(), torch_internals.without_torch_function():
                self.deliver(tensors)
                self.rules[name](group, *args[:at], *args[at + 1 :])
        return result

    def group_of(self, process_group: Any) -> Group:
        name = process_group.group_name
        if name not in self.groups or len(self.groups[name].ranks) != process_group.size():
            ranks = dist.get_process_group_ranks(process_group)
            channel = hashlib.sha256(repr((name, ranks)).encode()).hexdigest()[:12]
            self.groups[name] = Group(channel, ranks, dist.get_rank())
        return self.groups[name]

    # What goes between processes is a tensor's bytes, or `None` for one that is made up.

    def pack(self, tensor: Tensor) -> bytes | None:
        if not is_small(tensor) or self.values.has_made_up([tensor]):
            return None
        plain = alias(tensor).contiguous()
        return ctypes.string_at(plain.data_ptr(), plain.nbytes)

    def write(self, tensor: Tensor, values: Tensor | None) -> None:
        if values is not None:
            alias(tensor).copy_(values.view(tensor.shape))
        # The rest of a larger buffer may still be made up.
        if values is None or torch_internals.is_a_whole_buffer(tensor):
            self.values.note([tensor], values is None)

    def exchange(self, group: Group, own: bytes | None) -> list[bytes | None]:
        """What each rank of the group has given. One that is not run gives what the last running one has."""
        running = [rank for rank in group.ranks if rank in self.chosen]
        given = {group.own: own}
        others = [rank for rank in running if rank != group.own] if group.own in running else []
        for other in others:
            self.mailbox.post(self.mailbox.next_name(group.channel, group.own, other), [own])
        for other in others:
            [given[other]] = self.mailbox.take(self.mailbox.next_name(group.channel, other, group.own), other) or [own]
        return [given.get(rank, given[max(given)]) for rank in group.ranks]

    def parts(self, group: Group, tensor: Tensor) -> list[Tensor] | None:
        """Each rank's values of a tensor that has one size on them all; `None` if any is made up."""
        if not is_small(tensor):
            return None
        given = self.exchange(group, self.pack(tensor))
        unpacked = {part: unpack(part, tensor) for part in set(given) if part is not None}
        return None if None in given else [unpacked[part] for part in given if part is not None]

    # The collectives.

    def barrier(self, group: Group) -> None:
        self.exchange(group, b"")

    def reduce(self, group: Group, outputs: list[Tensor], inputs: list[Tensor], op: Any) -> None:
        for output, tensor in zip(outputs, inputs):
            self.write(output, combine(self.parts(group, tensor), op))

    def broadcast(self, group: Group, tensors: list[Tensor], root: int) -> None:
        for tensor in tensors:
            given = self.exchange(group, self.pack(tensor))[root] if is_small(tensor) else None
            if group.ranks[root] != group.own:
                self.write(tensor, None if given is None else unpack(given, tensor))

    def gather(self, group: Group, outputs: list[Any], inputs: list[Tensor]) -> None:
        for of_the_ranks, tensor in zip(outputs, inputs):
            # The parts' sizes may differ, so all ranks take part, whatever the size of their own.
            for output, given in zip(of_the_ranks, self.exchange(group, self.pack(tensor))):
                self.write(output, None if given is None or not is_small(output) else unpack(given, output))

    def gather_into(self, group: Group, outputs: list[Tensor], inputs: list[Tensor]) -> None:
        for output, tensor in zip(outputs, inputs):
            parts = self.parts(group, tensor) if is_small(output) else None
            self.write(output, torch.cat(parts) if parts else None)

    def reduce_scatter(self, group: Group, outputs: list[Tensor], inputs: list[Any], op: Any) -> None:
        """An input is one tensor, or a list with one for each rank."""
        index = group.ranks.index(group.own)
        for output, whole in zip(outputs, inputs):
            if isinstance(whole, Tensor):
                total = combine(self.parts(group, whole), op)
                self.write(output, None if total is None else total.view(len(group.ranks), -1)[index])
            else:
                self.write(output, [combine(self.parts(group, piece), op) for piece in whole][index])

    def pieces_for_us(self, group: Group, pieces: list[Tensor]) -> list[bytes | None]:
        """Each rank gives a piece for each rank. These are the ones for this rank, in the order of their givers."""
        index = group.ranks.index(group.own)
        found: list[bytes | None] = []
        for receiver in [at for at, rank in enumerate(group.ranks) if rank in self.chosen or at == index]:
            given = self.exchange(group, self.pack(pieces[receiver]) if pieces else None)
            found = given if receiver == index else found
        return found

    def scatter(self, group: Group, output: Tensor, inputs: list[list[Tensor]], root: int) -> None:
        given = self.pieces_for_us(group, inputs[0] if inputs else [])[root]
        self.write(output, None if given is None or not is_small(output) else unpack(given, output))

    def all_to_all(self, group: Group, outputs: list[Tensor], inputs: list[Tensor]) -> None:
        if len({tensor.shape for tensor in inputs}) > 1 and not set(group.ranks) <= set(self.chosen):
            self.values.caveat(UNEVEN)
        for output, given in zip(outputs, self.pieces_for_us(group, inputs)):
            self.write(output, None if given is None or not is_small(output) else unpack(given, output))

    def all_to_all_single(self, group: Group, output: Tensor, whole: Tensor, *sizes: list[int]) -> None:
        outputs, inputs = (
            list(tensor.split(own) if own else tensor.tensor_split(len(group.ranks)))
            for tensor, own in zip([output, whole], sizes)
        )
        self.values.note([output], False)
        self.all_to_all(group, outputs, inputs)

    # From one rank to another. Each such rank has a part of its own to play, as a pipeline's stage has.

    def peer(self, group: Group, index: int) -> int:
        if group.ranks[index] not in self.chosen or group.own not in self.chosen:
            self.want([group.own, group.ranks[index]] if len(group.ranks) > MOST_RANKS else group.ranks)
        return group.ranks[index]

    def send(self, group: Group, tensor: Tensor, index: int) -> None:
        name = self.mailbox.next_name(f"{group.channel}-direct", group.own, self.peer(group, index))
        if is_small(tensor):
            self.mailbox.post(name, self.pack(tensor))

    def receive(self, group: Group, tensor: Tensor, index: int) -> None:
        """It waits only when the values are needed, since the sender may first wait for this rank."""
        sender = self.peer(group, index)
        name = self.mailbox.next_name(f"{group.channel}-direct", sender, group.own)
        self.write(tensor, None)
        if is_small(tensor):
            self.awaited.append((name, sender, tensor))

    def deliver(self, needed: list[Tensor]) -> None:
        """Writes the messages that have come, and waits for those that go into one of these tensors."""
        if not self.awaited:
            return
        buffers = {address_of(tensor) for tensor in needed if is_on_device(tensor) or tensor.is_cpu}
        awaited, self.awaited = self.awaited, []
        with Unwatched(), torch.no_grad():
            for name, sender, tensor in awaited:
                if address_of(tensor) not in buffers and not self.mailbox.has(name):
                    self.awaited.append((name, sender, tensor))
                elif (given := self.mailbox.take(name, sender)) is not None:
                    self.write(tensor, unpack(given, tensor))


# As in `crates/profiler/src/script/ranks.rs`.
MOST_RANKS = 16


def unpack(given: bytes, like: Tensor) -> Tensor:
    """Flat, and cut or filled up with zeros to the size of `like`."""
    values = torch.zeros(like.numel(), dtype=like.dtype, device="cpu")
    ctypes.memmove(values.data_ptr(), given, min(len(given), values.nbytes))
    return values


def combine(parts: list[Tensor] | None, boxed_op: Any) -> Tensor | None:
    op = torch_internals.kind_of_reduction(boxed_op)
    if parts is None or op not in (*COMBINE, Op.SUM, Op.AVG, Op.PRODUCT):
        return None
    if op in COMBINE:
        return reduce(COMBINE[op], parts)
    total = torch.stack(parts).prod(0) if op == Op.PRODUCT else torch.stack(parts).sum(0)
    return (total / len(parts) if op == Op.AVG else total).to(parts[0].dtype)
