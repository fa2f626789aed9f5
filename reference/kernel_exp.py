"""The exponential that the solvers' kernels and covariances use. The certificates keep NumPy's."""

from __future__ import annotations

import math

import numpy as np
from numba import njit

from karush.problems.arrays import Array

_TAYLOR = tuple(1 / math.factorial(k) for k in range(13, -1, -1))


def fast_exp(exponents: Array) -> Array:
    """exp of exponents that are at most about zero, to a rounding or two, and in place if they are contiguous."""
    exponents = np.ascontiguousarray(exponents)
    _exponentiate(exponents.reshape(-1))
    return exponents


@njit(cache=True, nogil=True, fastmath={"contract"})
def _exponentiate(values: Array) -> None:
    """2ⁿ·exp(r) with |r| ≤ log(2)/2, in arithmetic that vectorises, as calls to exp do not."""
    for k in range(len(values)):
        x = max(values[k], -300.0)  # far below rounding, and no product of it is subnormal
        n = np.floor(x * 1.4426950408889634 + 0.5)
        r = (x - n * 6.93147180369123816490e-01) - n * 1.90821492927058770002e-10
        series = 0.0
        for coefficient in _TAYLOR:
            series = series * r + coefficient
        exponent_bits = np.float64(n + (2.0**52 + 1023)).view(np.int64) << 52
        values[k] = series * np.int64(exponent_bits).view(np.float64)
