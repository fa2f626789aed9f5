"""A QP in units that put its numbers near one, and how far a point is from solving it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from karush.problems.arrays import Array, Matrix
from karush.problems.qp import QP
from karush.problems.scaling import natural_units
from karush.reference import qp_kernels as kernels

_SAMPLED_PER_LINE = 4  # entries of each row and column that suffice to tell its units
_ALWAYS_READ = 20_000  # entries of A
Raw = tuple[Array, Array, Array]


def raw(matrix: sp.csr_array) -> Raw:
    """The kernels' form of a matrix. Unsigned indices spare them a test for negative ones."""
    matrix.sort_indices()
    return matrix.indptr.astype(np.uint64), np.asarray(matrix.indices, np.int32).view(np.uint32), matrix.data


def _products(P: Raw, A: Raw, x: Array, y: Array) -> tuple[Array, Array, Array]:
    Px, Aty, Ax = np.empty(len(x)), np.zeros(len(x)), np.empty(len(y))
    kernels.multiply(P, x, x, Px, np.zeros(len(x)))
    kernels.multiply(A, x, y, Ax, Aty)
    return Px, Aty, Ax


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
    Ax: Array
    stationarity: Array  # Px + q + Aᵀy
    columns: Array  # the summed magnitudes in each entry of stationarity
    rows: Array  # and in each entry of Ax
    errors: Errors
    error: float


@dataclass(frozen=True)
class Program:
    """Minimise ½xᵀPx + qᵀx subject to l ≤ Ax ≤ u. Every row has a finite bound, and no zero is stored."""

    P: sp.csr_array
    q: Array
    A: sp.csr_array
    l: Array
    u: Array

    @cached_property
    def matrices(self) -> tuple[Raw, Raw]:
        return raw(self.P), raw(self.A)

    @cached_property
    def _magnitudes(self) -> tuple[Raw, Raw]:
        P, A = self.matrices
        return (*P[:2], np.abs(P[2])), (*A[:2], np.abs(A[2]))

    @cached_property
    def curvature(self) -> Array:
        return self.P.diagonal()

    @cached_property
    def saddle(self) -> sp.coo_array:
        """[[P, Aᵀ], [A, 0]]."""
        (m, n), P, A = self.A.shape, self.P, self.A
        row = n + row_numbers(A)
        positions = (
            np.concatenate([row_numbers(P), row, A.indices]),
            np.concatenate([P.indices, A.indices, row]),
        )
        return sp.coo_array((np.concatenate([P.data, A.data, A.data]), positions), shape=(n + m, n + m))

    @cached_property
    def floors(self) -> tuple[float, float]:
        """Sizes of x and y that count as small, for conditions whose terms all vanish at the optimum."""
        primal, dual = _least(np.concatenate([self.l, self.u])), _least(self.q)
        curvature = self.curvature
        primal = min(primal, dual / curvature.max(initial=1.0))
        return 1e-3 * primal, 1e-3 * min(dual, primal * curvature.max() if curvature.any() else 1.0)

    def products(self, x: Array, y: Array) -> tuple[Array, Array, Array]:
        """Px, Aᵀy and Ax."""
        return _products(*self.matrices, x, y)

    def pressed(self, y: Array) -> Array:
        """The bound that each multiplier presses on."""
        return np.where(y > 0, self.u, np.where(y < 0, self.l, 0.0))

    def point(self, x: Array, y: Array) -> Point:
        l, u = self.l, self.u
        Px, stationarity, Ax = self.products(x, y)
        curved, columns, rows = _products(*self._magnitudes, np.abs(x), np.abs(y))
        residual, gap = kernels.errors(
            self.q, l, u, self.floors, x, y, Px, Ax, stationarity, curved, columns, rows
        )
        errors = Errors(residual, gap, kernels.complementarity(self.matrices[1], l, u, y, Ax, columns, rows))
        return Point(x, y, Ax, stationarity, columns, rows, errors, errors.worst)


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
    A = _by_rows(problem.A if kept.all() else problem.A[np.flatnonzero(kept)])
    P = sp.csr_array((n, n)) if problem.P is None else _by_rows(problem.P)
    curvature, entries = P.diagonal(), raw(A)
    hints = _telling_bounds(l, u, needed=not (curvature.any() and problem.q.any()))
    d, e, k = natural_units(curvature, problem.q, _sample(A), hints, np.arange(len(l)))
    general, rows = np.diff(A.indptr) != 1, np.empty(len(l))
    for _ in range(3):
        # Bounds can take any scale, and no entry of a convex P exceeds its diagonal's.
        columns = k * d * curvature
        kernels.largest(entries, e * general, d, rows, columns)
        d, e = d / _power_of_two(np.sqrt(d * columns)), e / _power_of_two(np.sqrt(e * rows))
    kernels.largest(entries, e, d, rows, columns)
    e = e / _power_of_two(e * rows)
    kernels.rescale(raw(P), k * d, d)
    kernels.rescale(entries, e, d)
    return Program(P, k * d * problem.q, A, e * l, e * u), Units(d, e, k, kept)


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


def row_numbers(matrix: sp.csr_array) -> Array:
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def _by_rows(matrix: Matrix) -> sp.csr_array:
    """A copy without zeros."""
    if sp.issparse(matrix):
        copy = matrix.tocsr(copy=True)
        copy.eliminate_zeros()
        return copy
    # SciPy's own conversion goes through coordinates, at several times the cost.
    present, starts = matrix != 0, np.zeros(len(matrix) + 1, np.int32)
    np.cumsum(present.sum(axis=1, dtype=np.int32), out=starts[1:])
    indices = np.broadcast_to(np.arange(matrix.shape[1], dtype=np.int32), matrix.shape)[present]
    return sp.csr_array((matrix[present], indices, starts), shape=matrix.shape)


def _sample(A: sp.csr_array) -> Matrix:
    """A large dense matrix, thinned at random but alike on every call."""
    m, n = A.shape
    if A.nnz <= max(_ALWAYS_READ, 0.15 * m * n):
        return A
    lengths, rng = np.diff(A.indptr), np.random.default_rng(0)
    in_rows = (A.indptr[:-1] + lengths * rng.random((_SAMPLED_PER_LINE, m))).astype(np.intp)[:, lengths > 0]
    anywhere = rng.integers(A.nnz, size=_SAMPLED_PER_LINE * n)
    chosen = np.concatenate([in_rows.ravel(), anywhere])
    # A column that the draw has all but missed gives every entry.
    missed = np.bincount(A.indices[chosen], minlength=n) < 2
    chosen = np.union1d(chosen, np.flatnonzero(missed.take(A.indices)) if missed.any() else chosen)
    rows = np.searchsorted(A.indptr, chosen, "right") - 1
    return sp.coo_array((A.data[chosen], (rows, A.indices[chosen])), shape=A.shape)
