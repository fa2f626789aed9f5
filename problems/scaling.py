"""Choose units for a program's variables, rows and objective in which its numbers are near one."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from karush.problems.arrays import Array, Matrix


def natural_units(
    diagonal: Array, cost: Array, A: Matrix, b: Array, groups: Array
) -> tuple[Array, Array, float]:
    """Powers of two (d, e, k) that bring eᵢAᵢⱼdⱼ, eᵢbᵢ, k·costⱼdⱼ and k·diagonalⱼdⱼ² near one.

    The logarithms are fitted by least squares (Curtis and Reid, 1972), so the result is the same
    whatever units the program came in. Reweighting keeps a loose bound or a stray 1e-17 from counting.
    Rows with the same number in `groups` share a factor.
    """
    A = A.tocoo() if sp.issparse(A) else sp.coo_array(A)
    n, objective = len(cost), len(cost) + groups.max(initial=-1) + 1
    variables, size = np.arange(n), objective + 1
    # Each number gives one equation: log|value| + logs[first] + power·logs[second] = 0.
    values = np.concatenate([A.data, b, cost, diagonal])
    used = (values != 0) & np.isfinite(values)
    first = np.concatenate([n + groups[A.row], n + groups, np.full(2 * n, objective)])[used]
    second = np.concatenate([A.col, n + groups, variables, variables])[used]
    power = np.repeat([1.0, 0.0, 1.0, 2.0], [len(A.data), len(b), n, n])[used]
    wanted, logs = -np.log2(np.abs(values[used])), np.zeros(size)
    misfit, weights = wanted, np.ones(len(wanted))
    # The normal equations keep their pattern from one weighting to the next.
    rows = np.concatenate([first, second])
    order = np.argsort(rows, kind="stable")
    starts = np.searchsorted(rows[order], np.arange(size + 1))
    coupling = sp.csr_array(
        (np.empty(len(rows)), np.concatenate([second, first])[order], starts), (size, size)
    )
    for _ in range(4 if len(wanted) else 0):
        both = np.concatenate([weights, weights * power])
        lengths = np.sqrt(np.bincount(rows, np.concatenate([weights, weights * power**2]), size)) + 1e-9
        coupling.data[:] = np.tile(weights * power / (lengths[first] * lengths[second]), 2)[order]
        gradient = np.bincount(rows, both * np.tile(misfit, 2), size) / lengths
        logs += _conjugate_gradients(coupling, gradient, (weights * misfit**2).sum()) / lengths
        misfit = wanted - logs[first] - power * logs[second]
        if np.array_equal(weights, weights := np.maximum(np.abs(misfit) / 4, 1.0) ** -2):
            break
    factors = np.exp2(np.round(logs))
    return factors[:n], factors[n + groups], float(factors[-1])


def _conjugate_gradients(coupling: Matrix, residual: Array, misfit: float) -> Array:
    """Solve normal equations whose matrix is I + coupling. `misfit` is the sum of squares that they lower."""
    # A long dot product would wake BLAS threads, which cost more than the sum.
    dot = np.dot if len(residual) < 10_000 else lambda a, b: np.einsum("i,i", a, b)
    solution, direction, square = np.zeros(len(residual)), residual.copy(), dot(residual, residual)
    least = 1e-10 * misfit
    for k in range(200):
        if square <= 1e-10 * (k + 1) * misfit or misfit <= least:
            break
        image = coupling @ direction + direction
        length = square / dot(direction, image)
        solution += length * direction
        residual -= length * image
        misfit, before, square = misfit - length * square, square, dot(residual, residual)
        direction = residual + square / before * direction
    return solution
