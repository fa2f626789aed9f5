"""Weighted pool-adjacent-violators, in linear time (Busing, "Monotone regression", 2022)."""

from __future__ import annotations

import numpy as np
from numba import njit

from karush.problems.arrays import Array


def pava(y: Array, weights: Array | None = None) -> Array:
    """The nondecreasing sequence nearest to y. Weights must be positive. A pool's entries are exactly equal."""
    fitted = np.array(y, dtype=np.float64)
    masses = np.ones(len(fitted)) if weights is None else np.array(weights, dtype=np.float64)
    _pool(fitted, masses, np.empty(len(fitted) + 1, dtype=np.int64))
    return fitted


@njit(cache=True, error_model="numpy")
def _pool(levels: Array, masses: Array, starts: Array) -> None:
    """The stack of finished pools overwrites the entries that have been read."""
    size, pools, row = len(levels), 0, 0
    while row < size:
        level, mass, start = levels[row], masses[row], row
        total = level * mass
        row += 1
        if pools and levels[pools - 1] > level:
            while pools and levels[pools - 1] > level:
                pools -= 1
                total += levels[pools] * masses[pools]
                mass += masses[pools]
                start = starts[pools]
                while row < size and levels[row] * mass < total:
                    total += levels[row] * masses[row]
                    mass += masses[row]
                    row += 1
                level = total / mass
        levels[pools], masses[pools], starts[pools] = level, mass, start
        pools += 1
    for pool in range(pools - 1, -1, -1):
        level = levels[pool]
        for entry in range(starts[pool], size):
            levels[entry] = level
        size = starts[pool]
