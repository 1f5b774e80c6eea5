"""The shape of a curve so far, which tells when to stop. The profiler gives the verdict, by the same thirds."""

from collections.abc import Sequence


def lows_of_thirds(levels: Sequence[int]) -> list[int]:
    """The lowest, so that a passing bump is no growth."""
    starts = [len(levels) * third // 3 for third in range(4)]
    return [min(levels[start:end], default=0) for start, end in zip(starts, starts[1:])]


def rises_twice(levels: Sequence[int]) -> bool:
    first, second, third = lows_of_thirds(levels)
    return len(levels) >= 3 and first < second < third


def has_risen_lately(levels: Sequence[int]) -> bool:
    """Once may be a warm-up, or the start of a leak that comes only now and then."""
    _, second, third = lows_of_thirds(levels)
    return max(third, min(levels[-3:], default=0)) > second
