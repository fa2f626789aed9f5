"""Weighted pool-adjacent-violators, in linear time.

Violators may be pooled in any order. On noisy data a stack spends its time on branches that the processor
cannot predict, so each batch of rows is first thinned by sweeps that have none.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from karush.problems.arrays import Array

_BATCH = 1024  # rows that stay in the fastest cache


def pava(
    y: Array,
    weights: Array | None = None,
    direction: float = 1.0,
    anchor: float = 0.0,
    out: Array | None = None,
) -> Array:
    """The monotone sequence nearest to y: rising, or falling if `direction` is −1. Weights must be positive.

    A pool's entries are exactly equal. Sums are taken about `anchor`, so that an offset costs no digits.
    `out` may be y itself.
    """
    size, weights = len(y), _read_only(np.empty(0) if weights is None else weights)
    levels, masses, ends = np.empty(size) if out is None else out, np.empty(size), np.empty(size, np.int64)
    _pool(_read_only(y), weights, direction, anchor, levels, masses, ends)
    return levels


def _read_only(values: Array) -> Array:
    """One type of argument, so that Numba compiles once."""
    view = np.ascontiguousarray(values, dtype=np.float64).view()
    view.flags.writeable = False
    return view


@njit(cache=True, error_model="numpy")
def _pool(
    y: Array, weights: Array, direction: float, anchor: float, levels: Array, masses: Array, ends: Array
) -> None:
    """The last three arrays hold a stack of pools, with the batch above it. The fit then overwrites `levels`."""
    pools = 0
    for first in range(0, len(y), _BATCH):
        rows, row_weights = y[first : first + _BATCH], weights[first : first + _BATCH]
        new_levels, new_masses, new_ends = levels[pools:], masses[pools:], ends[pools:]
        count = len(rows)
        for k in range(count):
            new_levels[k] = direction * (rows[k] - anchor)
            new_masses[k] = row_weights[k] if len(weights) else 1.0
            new_ends[k] = first + k + 1
        before = 2 * count
        while 8 < count < 0.8 * before:
            before, count = count, _sweep(new_levels, new_masses, new_ends, count)
        for k in range(count):
            level, mass, end = new_levels[k], new_masses[k], new_ends[k]
            total = level * mass
            while pools and levels[pools - 1] > level:
                pools -= 1
                total += levels[pools] * masses[pools]
                mass += masses[pools]
                level = total / mass
            levels[pools], masses[pools], ends[pools] = level, mass, end
            pools += 1
    for pool in range(pools - 1, -1, -1):
        level, entries = direction * levels[pool] + anchor, levels[ends[pool - 1] if pool else 0 : ends[pool]]
        for k in range(len(entries)):
            entries[k] = level


@njit(cache=True, error_model="numpy", fastmath={"contract"})
def _sweep(levels: Array, masses: Array, ends: Array, count: int) -> int:
    """Pool each falling run, in place, and count what is left."""
    pools, previous, total, mass = np.uint64(0), np.inf, 0.0, 0.0
    for k in range(count):
        level, weight = levels[k], masses[k]
        joins = level < previous
        pools += np.uint64(not joins)  # unsigned, which spares the test for a negative index
        total, mass = joins * total + level * weight, joins * mass + weight
        levels[pools], masses[pools], ends[pools], previous = total, mass, ends[k], level
    count = int(np.int64(pools)) + 1
    for k in range(count):
        levels[k] /= masses[k]
    return count
