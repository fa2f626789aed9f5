"""The exponential that the solvers' kernels and covariances use. The certificates keep NumPy's."""

from __future__ import annotations

import numpy as np
from numba import njit

from karush.problems.arrays import Array

_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it rounds to a whole n, with the exponent of 2ⁿ in the last bits


def fast_exp(exponents: Array) -> Array:
    """exp of exponents that are at most about zero, to a rounding or two, and in place if they are contiguous."""
    exponents = np.ascontiguousarray(exponents)
    _exponentiate(exponents.reshape(-1))
    return exponents


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _exponentiate(values: Array) -> None:
    """2ⁿ·exp(r) with |r| ≤ log(2)/2, in arithmetic that vectorises, as calls to exp do not."""
    for k in range(len(values)):
        x = max(values[k], -300.0)  # far below rounding, and no product of it is subnormal
        rounded = x * 1.4426950408889634 + _ROUNDER
        n = rounded - _ROUNDER
        r = (x - n * 6.93147180369123816490e-01) - n * 1.90821492927058770002e-10
        # Padé's approximant of degree 6, (even + odd) / (even − odd), is within 2e-19 of exp(r).
        square = r * r
        even = 665280 + square * (75600 + square * (840 + square))
        odd = r * (332640 + square * (10080 + square * 42))
        power = np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
        values[k] = (1 + 2 * odd / (even - odd)) * power
