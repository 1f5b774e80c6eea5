"""One fingerprint for all the ranks, which does not depend on how the weights are sharded, flattened or replicated.

A weight's place tells nothing once a model is cut up, so each is known by the value that it began with. Its
signs come from that, and weights that began alike and are still alike are replicas.
`crates/lab/inner_loops/src/by_value.rs` has the same idea.
"""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..schema import Fingerprint, finite
from ..witness import EARLY_UPDATE, PROJECTIONS, Projections
from .witness import EARLY, GRADIENT, LAST, START

# Replicas may have rounded differently, by up to this share of their change.
ALIKE = 1e-3

Floats: TypeAlias = NDArray[np.float32]


def fingerprints(parameters: list[tuple[int, Floats]]) -> list[Fingerprint]:
    """None if nothing was trained, and otherwise one. Each parameter has its updates, and the witness's rows."""
    if not parameters:
        return []
    updates = max(count for count, _ in parameters)
    parameters = without_exact_copies(parameters)
    start, gradient, last = (np.concatenate([rows[row] for _, rows in parameters]) for row in [START, GRADIENT, LAST])
    # A run that has diverged has infinities.
    with np.errstate(all="ignore"):
        _, gradient, shares = without_replicas(start, gradient)
        norm = finite(math.sqrt(np.sum(np.square(gradient, dtype=np.float64) * shares)))
        late = early = project(start, last - start)
        if updates > EARLY_UPDATE:
            values = np.concatenate([rows[EARLY if count >= EARLY_UPDATE else LAST] for count, rows in parameters])
            early = project(start, values - start)
    return [Fingerprint(updates, norm, early, late)]


def without_exact_copies(parameters: list[tuple[int, Floats]]) -> list[tuple[int, Floats]]:
    """Only to have less to sort."""
    kept: dict[tuple[int, int, bytes], list[Floats]] = {}
    for updates, rows in parameters:
        similar = kept.setdefault((updates, rows.size, rows[:, :16].tobytes()), [])
        if not any(np.array_equal(rows, other) for other in similar):
            similar.append(rows)
    return [(updates, rows) for (updates, _, _), similar in kept.items() for rows in similar]


def without_replicas(start: Floats, numbers: Floats) -> tuple[NDArray[np.uint32], Floats, Floats]:
    """The bits of each weight's first value, its number, and how much it counts: 0 for a replica, and otherwise 1.

    Two weights may begin alike by chance. The count rises gradually with their difference, or rounding could flip it.
    """
    keys = start.view(np.uint32).astype(np.uint64) << np.uint64(32) | numbers.view(np.uint32)
    keys.sort()
    bits, numbers = (keys >> np.uint64(32)).astype(np.uint32), keys.astype(np.uint32).view(np.float32)
    repeats = np.flatnonzero(bits[1:] == bits[:-1]) + 1
    differences = np.abs(numbers[repeats - 1] / numbers[repeats] - 1)
    shares = np.ones_like(numbers)
    shares[repeats] = np.nan_to_num(np.clip(differences / ALIKE - 1, 0, 1))
    return bits, numbers, shares


def project(start: Floats, changes: Floats) -> Projections:
    """Stored references hold projections, so the signs can never change."""
    bits, changes, shares = without_replicas(start, changes)
    # MurmurHash3's last step. Each of the upper bits is then the sign in one projection.
    for shift, factor in [(16, 0x85EBCA6B), (13, 0xC2B2AE35)]:
        bits = (bits ^ bits >> np.uint32(shift)) * np.uint32(factor)
    patterns = np.arange(1 << PROJECTIONS)
    sums = np.bincount(bits >> np.uint32(32 - PROJECTIONS), changes * shares, len(patterns))
    return [finite(float(np.where(patterns >> bit & 1, -sums, sums).sum())) for bit in range(PROJECTIONS)]
