"""Where each collective's values go. Ranks are numbered here as in their group."""

from typing import Literal

Kind = Literal[
    "all_reduce", "reduce", "broadcast", "all_gather", "gather", "reduce_scatter", "scatter", "all_to_all", "barrier"
]
# A rank, and which of the tensors that it gives.
Source = tuple[int, int]


def sources(kind: Kind, size: int, root: int, rank: int) -> list[tuple[Source, ...]]:
    """For each tensor that `rank` gets: the one that it is a copy of, or those that it is a reduction of."""
    ranks = range(size)
    if kind == "all_reduce" or (kind == "reduce" and rank == root):
        return [tuple((giver, 0) for giver in ranks)]
    if kind == "reduce_scatter":
        return [tuple((giver, rank) for giver in ranks)]
    if kind == "all_gather" or (kind == "gather" and rank == root):
        return [((giver, 0),) for giver in ranks]
    if kind == "all_to_all":
        return [((giver, rank),) for giver in ranks]
    if kind == "scatter":
        return [((root, rank),)]
    if kind == "broadcast" and rank != root:
        return [((root, 0),)]
    return []


def traffic(kind: Kind, size: int, root: int, rank: int, sizes: list[int]) -> int:
    """The bytes that come to `rank`, whose results have these sizes. `crates/kindling/src/distributed.rs` agrees."""
    if kind == "all_reduce":
        # A ring moves less than if each rank sent its tensor to all. The first rank pays for the whole ring.
        return 2 * (size - 1) * sizes[0] if rank == 0 else 0
    results = zip(sizes, sources(kind, size, root, rank))
    return sum(nbytes for nbytes, parts in results for giver, _ in parts if giver != rank)
