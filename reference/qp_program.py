"""A QP in units that put its numbers near one, and how far a point is from solving it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import blas

from karush.problems.arrays import Array, Matrix
from karush.problems.qp import QP
from karush.problems.scaling import natural_units

_SAMPLED_PER_LINE = 4  # entries of each row and column that suffice to tell its units
_ALWAYS_DENSE = 20_000  # entries of P and A together


def times(matrix: Matrix, vector: Array) -> Array:
    """matrix @ vector, in the BLAS that factors too. NumPy has its own, and their threads would fight."""
    if not isinstance(matrix, np.ndarray) or matrix.size <= _ALWAYS_DENSE:
        return matrix @ vector
    if matrix.flags.f_contiguous:
        return blas.dgemv(1.0, matrix, vector)
    return blas.dgemv(1.0, matrix.T, vector, trans=1)


class Errors(NamedTuple):
    """Each is relative to the magnitudes of its own terms."""

    residual: float
    gap: float
    complementarity: float

    @property
    def worst(self) -> float:
        # Degenerate rows leave complementarity near the root of the gap, so less is asked of it.
        worst = max(self.residual, self.gap, 1e-2 * self.complementarity)
        return worst if math.isfinite(sum(self)) else math.inf


class Point(NamedTuple):
    x: Array
    y: Array
    error: float


@dataclass(frozen=True)
class Program:
    """Minimise ½xᵀPx + qᵀx subject to l ≤ Ax ≤ u. Every row has a finite bound."""

    P: Matrix
    q: Array
    A: Matrix
    l: Array
    u: Array

    @cached_property
    def At(self) -> Matrix:
        return self.A.T

    @cached_property
    def magnitudes(self) -> tuple[Matrix, Matrix, Matrix]:
        A = abs(self.A)
        return abs(self.P), A, A.T

    @cached_property
    def floors(self) -> tuple[float, float]:
        """Sizes of x and y that count as small, for conditions whose terms all vanish at the optimum."""
        primal, dual = _least(np.concatenate([self.l, self.u])), _least(self.q)
        curvature = self.P.diagonal()
        primal = min(primal, dual / curvature.max(initial=1.0))
        return 1e-3 * primal, 1e-3 * min(dual, primal * curvature.max() if curvature.any() else 1.0)

    def terms(self, x: Array, y: Array) -> tuple[Array, Array]:
        """The summed magnitudes in each entry of Px + q + Aᵀy, and in each entry of Ax."""
        P, A, At = self.magnitudes
        columns, rows = times(P, np.abs(x)) + np.abs(self.q) + times(At, np.abs(y)), times(A, np.abs(x))
        # Rounding spreads from the large entries to the rest. The cap keeps runaway iterates from hiding in it.
        primal, dual = (
            max(floor, 1e-3 * min(sizes.mean(), 10.0))
            for floor, sizes in zip(self.floors, (np.abs(x), columns), strict=True)
        )
        return columns + dual, rows + primal

    def pressed(self, y: Array) -> Array:
        """The bound that each multiplier presses on."""
        return np.where(y > 0, self.u, np.where(y < 0, self.l, 0.0))

    def errors(self, x: Array, y: Array) -> Errors:
        Ax, Px = times(self.A, x), times(self.P, x)
        columns, rows = self.terms(x, y)
        stationarity = Px + self.q + times(self.At, y)
        violation = np.maximum(np.maximum(self.l - Ax, Ax - self.u), 0.0)
        slack = self.pressed(y) - Ax
        # Signed sums: rounding cancels in them, and iterates that run away along a ray do not.
        gap = abs(y @ slack) + abs(x @ stationarity)
        size = abs(x @ Px) + np.abs(self.q) @ np.abs(x) + self.floors[0] * self.floors[1]
        size += 1e-4 * np.minimum(np.abs(x), 1e3) @ (times(self.magnitudes[0], np.abs(x)))  # xᵀPx may cancel
        influence = np.abs(y) * (times(self.magnitudes[1], 1 / columns))
        return Errors(
            max(np.max(np.abs(stationarity) / columns), np.max(violation / rows, initial=0.0)),
            gap / size,
            np.max(np.minimum(np.abs(slack) / rows, influence), initial=0.0),
        )

    def point(self, x: Array, y: Array) -> Point:
        return Point(x, y, self.errors(x, y).worst)


@dataclass(frozen=True)
class Units:
    """The way back from a `Program` to the problem that it came from."""

    variables: Array
    rows: Array
    objective: float
    kept: Array  # a mask of the problem's rows

    def x(self, x: Array) -> Array:
        return self.variables * x

    def y(self, y: Array) -> Array:
        full = np.zeros(len(self.kept))
        full[self.kept] = self.rows * y / self.objective
        return full


def equilibrate(problem: QP) -> tuple[Program, Units]:
    """Drop the free rows, take out the user's units, and level what is left (Ruiz, 2001)."""
    n = len(problem.q)
    kept = np.isfinite(problem.l) | np.isfinite(problem.u)
    l, u = problem.l[kept], problem.u[kept]
    A = _stored(problem.A if kept.all() else problem.A[np.flatnonzero(kept)])
    P = _stored(sp.csr_array((n, n)) if problem.P is None else problem.P)
    hints = _telling_bounds(l, u, needed=not (P.diagonal().any() and problem.q.any()))
    d, e, k = natural_units(P.diagonal(), problem.q, _sample(A), hints, np.arange(len(l)))
    entries = abs(A)
    bounds = (A != 0).sum(axis=1) == 1
    for _ in range(3):
        # Bounds can take any scale, and no entry of a convex P exceeds its diagonal's.
        columns = np.maximum(d * _largest(entries.T, e * ~bounds), k * d * d * P.diagonal())
        d, e = d / _power_of_two(np.sqrt(columns)), e / _power_of_two(np.sqrt(e * _largest(entries, d)))
    e = e / _power_of_two(e * _largest(entries, d))
    program = Program(_scaled(P, k * d, d), k * d * problem.q, _scaled(A, e, d), e * l, e * u)
    return program, Units(d, e, k, kept)


def _telling_bounds(l: Array, u: Array, needed: bool) -> Array:
    """For each row, a bound that hints at the size of x, or inf.

    Huge bounds often stand for infinity and tiny ones for zero. They count only if nothing else does.
    """
    nearer = np.minimum(np.where(l == 0, np.inf, np.abs(l)), np.where(u == 0, np.inf, np.abs(u)))
    plausible = (nearer > 1e-12) & ((nearer < 1e7) | (l > 0) | (u < 0))
    return np.where(plausible, nearer, np.inf) if plausible.any() or not needed else nearer


def _least(values: Array) -> float:
    """The smallest magnitude, up to one, that is not a stray bit of rounding."""
    sizes = np.abs(values)
    return float(sizes[sizes > 1e-10 * min(sizes[np.isfinite(sizes)].max(initial=0.0), 1.0)].min(initial=1.0))


def _power_of_two(sizes: Array) -> Array:
    return np.exp2(np.round(np.log2(np.where(sizes > 0, sizes, 1.0))))


def _stored(matrix: Matrix) -> Matrix:
    """Dense or by rows, whichever multiplies faster."""
    size = matrix.shape[0] * matrix.shape[1]
    filled = matrix.nnz if sp.issparse(matrix) else np.count_nonzero(matrix)
    if size > _ALWAYS_DENSE and filled < 0.15 * size:
        return sp.csr_array(matrix)
    return matrix.toarray() if sp.issparse(matrix) else matrix


def _sample(A: Matrix) -> Matrix:
    """A large dense matrix, thinned at random but alike on every call."""
    if sp.issparse(A) or A.size <= _ALWAYS_DENSE:
        return A
    present = A != 0
    counts = np.maximum(np.minimum.outer(present.sum(axis=1), present.sum(axis=0)), 1)
    rows, columns = np.nonzero(
        present & (np.random.default_rng(0).random(A.shape) * counts < _SAMPLED_PER_LINE)
    )
    return sp.coo_array((A[rows, columns], (rows, columns)), shape=A.shape)


def _largest(entries: Matrix, weights: Array) -> Array:
    """Each row's largest weighted entry."""
    if not sp.issparse(entries):
        return (entries * weights).max(axis=1, initial=0.0)
    entries, largest = entries.tocoo(), np.zeros(entries.shape[0])
    np.maximum.at(largest, entries.row, entries.data * weights[entries.col])
    return largest


def _scaled(matrix: Matrix, left: Array, right: Array) -> Matrix:
    if sp.issparse(matrix):
        return sp.csr_array(sp.diags_array(left) @ matrix @ sp.diags_array(right))
    return left[:, None] * matrix * right
