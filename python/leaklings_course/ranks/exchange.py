"""Carries out the ranks' collectives and transfers, and says why those that are left can never be."""

from collections.abc import Callable
from functools import reduce

import torch
from torch import Tensor

from .messages import Collective, Group, Link, Receive, Receiving, Request, Send, Sending, Transfer
from .routes import Source, sources

COMBINE: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "SUM": torch.add,
    "AVG": torch.add,
    "PRODUCT": torch.mul,
    "MIN": torch.minimum,
    "MAX": torch.maximum,
    "BAND": torch.bitwise_and,
    "BOR": torch.bitwise_or,
    "BXOR": torch.bitwise_xor,
}
Key = tuple[Group, int, int, int]


class Exchange:
    def __init__(self, links: list[Link]) -> None:
        self.buffers = [link.buffer for link in links]
        # What each rank that waits has asked for.
        self.waiting: dict[int, Request] = {}
        self.latest: dict[int, Request] = {}
        # What has been sent, and not yet received.
        self.sent: dict[Key, tuple[Send, Tensor]] = {}
        # The transfers whose receivers have begun.
        self.expected: set[Key] = set()
        # In words, by a rank that will wait for ever because of it.
        self.disagreements: dict[int, str] = {}

    def take(self, rank: int, request: Request) -> list[int]:
        """Returns the ranks that can now go on."""
        self.waiting[rank] = self.latest[rank] = request
        match request:
            case Collective():
                served = self.meet(request.group)
            case Send():
                self.sent[key_of(request)] = request, self.buffers[rank][request.slot].clone()
                served = [rank, *self.deliver(request.receiver)]
            case Sending():
                served = self.end_send(rank)
            case Receiving():
                self.expected.add(key_of(request))
                served = [rank, *self.end_send(request.sender)]
            case _:
                served = self.deliver(rank)
        for own in served:
            del self.waiting[own]
        return served

    def end_send(self, rank: int) -> list[int]:
        sending = self.waiting.get(rank)
        return [rank] if isinstance(sending, Sending) and key_of(sending) in self.expected else []

    def deliver(self, rank: int) -> list[int]:
        receive = self.waiting.get(rank)
        if not isinstance(receive, Receive) or key_of(receive) not in self.sent:
            return []
        send, values = self.sent[key_of(receive)]
        if str(send.slot) != str(receive.slot):
            self.disagreements[rank] = (
                f"has ranks that disagree on a size: rank {send.sender} sends {send.slot}{send.place}, "
                f"and rank {rank} expects {receive.slot}{receive.place}"
            )
            return []
        del self.sent[key_of(receive)]
        self.buffers[rank][receive.slot].copy_(values)
        return [rank]

    def meet(self, group: Group) -> list[int]:
        requests = [self.waiting.get(rank) for rank in group.ranks]
        calls = [it for it in requests if isinstance(it, Collective) and it.group == group]
        if len(calls) < len(requests):
            return []
        if words := other_calls(group, calls) or other_sizes(group, calls):
            self.disagreements[min(group.ranks)] = words
            return []
        results: dict[tuple[Source, ...], Tensor] = {}
        for index, (rank, call) in enumerate(zip(group.ranks, calls)):
            for slot, parts in zip(call.gets, sources(call.kind, len(calls), call.root, index)):
                if parts not in results:
                    given = [self.buffers[group.ranks[giver]][calls[giver].gives[at]] for giver, at in parts]
                    results[parts] = combine(given, call.reduction)
                self.buffers[rank][slot].copy_(results[parts])
        return list(group.ranks)

    def complaint(self) -> str | None:
        """For when no rank can go on. It follows "it", as the grader's message of a crash does."""
        if self.disagreements:
            return self.disagreements[min(self.disagreements)]
        if self.waiting:
            states = {rank: self.state_of(rank) for rank in range(len(self.buffers))}
            return f"would wait for ever: {rank_by_rank(states)}"
        if self.sent:
            send, _ = self.sent[min(self.sent)]
            return (
                f"would wait for ever: rank {send.sender} sends {send.slot}{send.place}, "
                f"which rank {send.receiver} never receives"
            )
        return None

    def state_of(self, rank: int) -> str:
        if (request := self.latest.get(rank)) is None:
            return "finished"
        peer = ""
        if isinstance(request, Transfer):
            peer = f" to rank {request.receiver}" if request.name == "send" else f" from rank {request.sender}"
        return f"{'in' if rank in self.waiting else 'finished, after'} `{request.name}`{peer}{request.place}"


def key_of(transfer: Transfer) -> Key:
    return transfer.group, transfer.sender, transfer.receiver, transfer.number


def combine(parts: list[Tensor], reduction: str) -> Tensor:
    """In the order of the ranks, so that every run rounds alike."""
    if len(parts) == 1:
        return parts[0]
    is_narrow = parts[0].is_floating_point() and parts[0].element_size() < 4
    total = reduce(COMBINE[reduction], [part.float() for part in parts] if is_narrow else parts)
    return total / len(parts) if reduction == "AVG" else total


def other_calls(group: Group, calls: list[Collective]) -> str | None:
    """Where NCCL would hang or mix up bytes, this is an error."""
    if len({(call.name, call.root, call.reduction) for call in calls}) == 1:
        return None

    def words(call: Collective) -> str:
        root = f" with rank {group.ranks[call.root]} as its root" if len({it.root for it in calls}) > 1 else ""
        return f"in `{call.name}`{f' of {call.reduction}' if call.reduction else ''}{root}{call.place}"

    return f"has ranks that disagree on a collective: {rank_by_rank(dict(zip(group.ranks, map(words, calls))))}"


def other_sizes(group: Group, calls: list[Collective]) -> str | None:
    for index, call in enumerate(calls):
        for slot, parts in zip(call.gets, sources(call.kind, len(calls), call.root, index)):
            for giver, at in parts:
                given = calls[giver].gives[at]
                if (given.numel, given.dtype) != (slot.numel, slot.dtype):
                    return (
                        f"has ranks that disagree on a size in `{call.name}`: "
                        f"rank {group.ranks[giver]} gives {given}{calls[giver].place}, "
                        f"and rank {group.ranks[index]} expects {slot}{call.place}"
                    )
    return None


def rank_by_rank(states: dict[int, str]) -> str:
    """Such as "ranks 0 and 2 are in `barrier`; rank 1 is finished"."""
    clauses = []
    for state in dict.fromkeys(states.values()):
        *others, last = (str(rank) for rank in states if states[rank] == state)
        clauses.append(f"ranks {', '.join(others)} and {last} are {state}" if others else f"rank {last} is {state}")
    return "; ".join(clauses)
