"""Makes the run's samples, and its evidence of training, from those of the ranks."""

from collections import defaultdict
from dataclasses import astuple

from leaklings.counters import merged
from leaklings.schema import Place, Sample

from ..schema import Cost, Fingerprint, LineCost, Spending, Training, Work, Written
from .messages import Share


def sample(of_the_ranks: list[Sample]) -> Sample:
    return Sample(
        devices=[own.devices[rank] for rank, own in enumerate(of_the_ranks)],
        nodes=sum(own.nodes for own in of_the_ranks),
        host_heap=sum(own.host_heap for own in of_the_ranks),
        hooks=sum(own.hooks or 0 for own in of_the_ranks),
    )


def with_the_peaks_of(earlier: list[Sample], last: Sample) -> Sample:
    """For a rank that has gone on for some steps after another has failed."""
    devices = merged([it.devices for it in [*earlier, last]], len(last.devices))
    return Sample(devices, last.nodes, last.host_heap, last.hooks)


def training(shares: list[Share], fingerprints: list[Fingerprint]) -> Training:
    multiplied = sum(line.cost.multiplications for share in shares for line in share.spending.lines)
    return Training(
        steps=min(share.training.steps for share in shares),
        bytes_in_steps=sum(share.training.bytes_in_steps for share in shares),
        share_elsewhere=sum(share.multiplied_on_the_host for share in shares) / max(1, multiplied),
        # The lowest rank that reports a name wins.
        results={name: value for share in reversed(shares) for name, value in share.training.results.items()},
        optimizers=fingerprints,
    )


def work(shares: list[Share], fingerprints: list[Fingerprint], files: dict[str, Written]) -> Work:
    # By name and position, so that a stream that two ranks draw counts once.
    drawn: defaultdict[str, dict[int, int]] = defaultdict(dict)
    for share in shares:
        for name, counts in share.drawn.items():
            drawn[name] |= {at: max(count, drawn[name].get(at, 0)) for at, count in counts.items()}
    return Work(
        uncached=any(share.work.uncached for share in shares),
        segments_taken=sum(share.work.segments_taken for share in shares),
        segments_given_back=sum(share.work.segments_given_back for share in shares),
        drawn={name: sum(counts.values()) for name, counts in drawn.items()},
        files=files,
        parameters=fingerprints,
    )


def spending(shares: list[Share]) -> Spending:
    by_lines: defaultdict[tuple[tuple[str, int], ...], list[Cost]] = defaultdict(list)
    for share in shares:
        for line in share.spending.lines:
            by_lines[tuple((place.file, place.line) for place in line.places)].append(line.cost)
    return Spending(
        [
            LineCost([Place(*place) for place in lines], Cost(*map(sum, zip(*map(astuple, costs)))))
            for lines, costs in by_lines.items()
        ]
    )
