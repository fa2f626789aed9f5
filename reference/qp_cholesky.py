"""A large dense Newton system, solved by eliminating dy and factoring P + Aᵀθ⁻¹A.

Every product is in SciPy's BLAS. NumPy has its own, and their threads would fight.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import blas, lapack

from karush.problems.arrays import Array
from karush.problems.rounding import EPS

Solve = Callable[[Array], Array]


def failed(right: Array) -> Array:
    """The caller stops at a step that is not finite."""
    return np.full(len(right), np.nan)


class Cholesky:
    """Works in single precision, at twice the speed, for as long as refinement can make up for it."""

    def __init__(self, curvature: Array, below: Array, A: Array) -> None:
        """P is given by its diagonal and what is below it."""
        self.curvature, self.A = curvature, A
        self._double = _Precision(below, A, np.float64)
        self._single = _Precision(self._double.P, self.A, np.float32)
        self._lengths = np.einsum("ij,ij->i", self._single.A, self._single.A)

    def __call__(self, added: Array, theta: Array) -> Solve:
        diagonal, weights = self.curvature + added, 1 / theta
        # What each row adds, beside the curvature that is there already.
        load = weights * self._lengths / diagonal.min()
        felt = load > 1e-5  # refinement makes up for the rest
        light = (load < 1e6) & (weights < 1e20)
        single, double = self._single, self._double
        if light.all() and diagonal.min() > 1e-20 and diagonal.max() < 1e30:
            single.form(diagonal, weights, felt)
            if single.factor(1e-7 * single.matrix.diagonal()):
                return partial(self._solve, single, weights)
        elif np.count_nonzero(felt & light) > 0.25 * len(diagonal):
            single.form(0.0, weights, felt & light, with_P=False)
            double.form(diagonal * (1 + 4 * EPS), weights, ~light)
            double.matrix += single.matrix
            if double.factor(1e-7 * single.matrix.diagonal()):
                return partial(self._solve, double, weights)
        for boost in (4 * EPS, 1e-13, 1e-10, 1e-7, 1e-4):
            double.form(diagonal, weights, felt)
            np.fill_diagonal(double.matrix, double.matrix.diagonal() * (1 + boost))
            if double.factor(0.0):
                return partial(self._solve, double, weights)
        return failed

    def _solve(self, factored: _Precision, weights: Array, right: Array) -> Array:
        At, (rx, ry) = self.A.T, (right[: len(self.curvature)], right[len(self.curvature) :])
        if not len(ry):
            return factored.solve(rx)
        dx = factored.solve(blas.dgemv(1.0, At, ry * weights, 1.0, rx))
        return np.concatenate((dx, blas.dgemv(1.0, At, dx, -1.0, ry, trans=1) * weights))


class Wide:
    """Where P is diagonal and A has few rows, eliminating dx leaves less. That is the same system in (dy, −dx)."""

    def __init__(self, curvature: Array, A: Array) -> None:
        self.curvature = curvature
        self._exchanged = Cholesky(np.zeros(len(A)), np.zeros((len(A), len(A))), np.ascontiguousarray(A.T))

    def __call__(self, added: Array, theta: Array) -> Solve:
        solve, n, m = self._exchanged(theta, self.curvature + added), len(added), len(theta)

        def exchanged(right: Array) -> Array:
            step = solve(np.concatenate((-right[n:], right[:n])))
            return np.concatenate((-step[m:], step[:m]))

        return exchanged


class _Precision:
    """The matrix and its factor in one precision. Only the upper triangle is used."""

    def __init__(self, P: Array, A: Array, dtype: type[np.floating]) -> None:
        self.P, self.A = P.astype(dtype, copy=False), A.astype(dtype, copy=False)
        self.matrix, self._rows = np.empty(P.shape, dtype, "F"), np.empty(A.shape, dtype)
        self._syrk, self._trsv = blas.get_blas_funcs(("syrk", "trsv"), dtype=dtype)
        self._potrf = lapack.get_lapack_funcs("potrf", dtype=dtype)

    def form(self, diagonal: Array | float, weights: Array, chosen: Array, with_P: bool = True) -> None:
        self.matrix[:] = self.P.T if with_P else 0.0
        np.fill_diagonal(self.matrix, diagonal)
        if len(which := np.flatnonzero(chosen)):
            rows, roots = self._rows[: len(which)], np.sqrt(weights[which]).astype(self.A.dtype)
            # take's default mode would copy twice.
            np.multiply(
                self.A if chosen.all() else self.A.take(which, 0, rows, "clip"), roots[:, None], out=rows
            )
            self._syrk(1.0, rows.T, 1.0, self.matrix, overwrite_c=1)

    def factor(self, rounding: Array | float) -> bool:
        """Whether every pivot is far above the rounding in its diagonal entry."""
        indefinite = self._potrf(self.matrix, clean=0, overwrite_a=1)[1]
        return not indefinite and bool(np.all(self.matrix.diagonal() ** 2 > 1e3 * rounding))

    def solve(self, right: Array) -> Array:
        size = np.abs(right).max() or 1.0  # single precision has little range
        half = self._trsv(self.matrix, (right / size).astype(self.matrix.dtype), trans=1, overwrite_x=1)
        return np.multiply(self._trsv(self.matrix, half, overwrite_x=1), size, dtype=float)
