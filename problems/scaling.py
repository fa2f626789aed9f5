"""Choose units for a program's variables, rows and objective in which its numbers are near one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from karush.problems.arrays import Array, Matrix


class Entries(NamedTuple):
    """A matrix by its coordinates, at less cost than SciPy's."""

    row: Array
    col: Array
    data: Array


def natural_units(
    diagonal: Array, cost: Array, A: Matrix | Entries, b: Array, groups: Array, precision: float = 1e-10
) -> tuple[Array, Array, float]:
    """Powers of two (d, e, k) that bring eᵢAᵢⱼdⱼ, eᵢbᵢ, k·costⱼdⱼ and k·diagonalⱼdⱼ² near one.

    The logarithms are fitted by least squares (Curtis and Reid, 1972), so the result is the same
    whatever units the program came in. Reweighting keeps a loose bound or a stray 1e-17 from counting.
    Rows with the same number in `groups` share a factor. A fit ends when a step would lower its sum of
    squares by about `precision` of it.
    """
    if not isinstance(A, Entries):
        A = A.tocoo() if sp.issparse(A) else sp.coo_array(A)
    n, objective = len(cost), len(cost) + groups.max(initial=-1) + 1
    variables, owners, size = np.arange(n), n + groups, objective + 1
    # Each number gives one equation: log|value| + logs[first] + power·logs[second] = 0.
    values = np.concatenate([A.data, b, cost, diagonal])
    used = (values != 0) & np.isfinite(values)
    first = np.concatenate([owners[A.row], owners, np.full(2 * n, objective)])[used]
    second = np.concatenate([A.col, owners, variables, variables])[used]
    power = np.array([1.0, 0.0, 1.0, 2.0]).repeat([len(A.data), len(b), n, n])[used]
    wanted, logs = -np.log2(np.abs(values[used])), np.zeros(size)
    misfit, weights = wanted, np.ones(len(wanted))
    # The normal equations keep their pattern from one weighting to the next.
    every = np.arange(size)
    positions = np.concatenate([first, second, every]), np.concatenate([second, first, every])
    normal = sp.coo_array((np.ones(len(positions[0])), positions), (size, size))

    def summed(at_first: Array, at_second: Array) -> Array:
        return np.bincount(first, at_first, size) + np.bincount(second, at_second, size)

    for _ in range(4 if len(wanted) else 0):
        pulls, links = weights * misfit, weights * power
        lengths = np.sqrt(summed(weights, links * power)) + 1e-9
        normal.data[: 2 * len(links)].reshape(2, -1)[:] = links / (lengths[first] * lengths[second])
        gradient = summed(pulls, pulls * power) / lengths
        logs += _conjugate_gradients(normal, gradient, _dot(pulls, misfit), precision) / lengths
        misfit = wanted - logs[first] - power * logs[second]
        before, weights = weights, 16 / np.maximum(misfit * misfit, 16)
        if (before == weights).all():
            break
    factors = np.exp2(np.rint(logs))
    return factors[:n], factors[owners], float(factors[-1])


def _conjugate_gradients(normal: Matrix, residual: Array, misfit: float, precision: float) -> Array:
    """Solve normal equations with a unit diagonal. `misfit` is the sum of squares that they lower."""
    solution, direction, square = np.zeros(len(residual)), residual.copy(), _dot(residual, residual)
    least = 1e-10 * misfit
    for k in range(200):
        if square <= precision * (k + 1) * misfit or misfit <= least:
            break
        image = normal @ direction
        length = square / _dot(direction, image)
        solution += length * direction
        residual -= length * image
        misfit, before, square = misfit - length * square, square, _dot(residual, residual)
        direction *= square / before
        direction += residual
    return solution


def _dot(a: Array, b: Array) -> float:
    """A long one in BLAS would wake threads, which cost more than the sum."""
    return float(a.dot(b) if len(a) < 10_000 else np.einsum("i,i", a, b))
