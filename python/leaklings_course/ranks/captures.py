"""Shares a second run's moments out among the ranks, and joins what they capture."""

from collections import Counter
from dataclasses import astuple, replace

from leaklings.schema import Allocated, Capture, CaptureRequest, Origin, Reserved


def request_for(rank: int, request: CaptureRequest) -> CaptureRequest:
    own = [it for it in request.moments if not isinstance(it, Allocated | Reserved) or it.device == rank]
    return replace(request, moments=own)


def merged(request: CaptureRequest, of_the_ranks: list[list[Capture]], failed: int | None) -> list[Capture]:
    """`failed` is the rank whose failure is the run's."""
    captures = []
    for moment in request.moments:
        taken = {rank: it for rank, own in enumerate(of_the_ranks) for it in own if it.moment == moment}
        if taken and moment == "OutOfMemory":
            captures.append(taken[failed if failed in taken else min(taken)])
        elif taken:
            captures.append(joined(taken))
    return captures


def joined(parts: dict[int, Capture]) -> Capture:
    """Device r is that of rank r. The keepers are numbered anew: all the ranks' roots, and then all their nodes."""
    first = parts[min(parts)]
    whole = replace(first, roots=[], devices=list(first.devices), edges=[], heap=[])
    callbacks: Counter[tuple[str, int, str]] = Counter()
    first_node = sum(len(part.roots) for part in parts.values())
    for rank, part in parts.items():
        first_root, roots = len(whole.roots), len(part.roots)
        keepers = max([roots, *(keeper + 1 for edge in part.edges for keeper in edge)])
        numbers = [*range(first_root, first_root + roots), *range(first_node, first_node + keepers - roots)]
        first_node += keepers - roots

        whole.roots += [replace(root, id=numbers[root.id]) for root in part.roots]
        whole.edges += [(numbers[keeper], numbers[kept]) for keeper, kept in part.edges]
        whole.devices[rank] = part.devices[rank]
        for segment in part.devices[rank].segments:
            for block in segment.blocks:
                block.root = None if block.root is None else numbers[block.root]
                block.kept_by = [numbers[keeper] for keeper in block.kept_by]
        whole.heap = [*(whole.heap or []), *(part.heap or [])]
        callbacks.update({astuple(origin): count for origin, count in part.callbacks or []})
    whole.callbacks = [(Origin(*origin), count) for origin, count in callbacks.items()]
    return whole
