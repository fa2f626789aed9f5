"""A QP as the interior-point solver stores it, and how far a point is from solving it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from karush.problems.arrays import Array, Matrix
from karush.reference import qp_kernels as kernels

Rows = tuple[Array, Array, Array]  # starts, indices, entries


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
    """Minimise ½xᵀPx + qᵀx subject to l ≤ Ax ≤ u. Every row has a finite bound."""

    K: Rows  # what is below the diagonal of [[P, Aᵀ], [A, 0]], without zeros
    curvature: Array  # P's diagonal
    q: Array
    l: Array
    u: Array

    @classmethod
    def linear(cls, q: Array, A: Matrix, l: Array, u: Array) -> Program:
        return cls(below_diagonal(None, A, np.arange(len(l))), np.zeros(len(q)), q, l, u)

    @cached_property
    def general(self) -> int:
        """The rows after this many have one entry each, so are bounds on a variable."""
        others = np.flatnonzero(np.diff(self.K[0][len(self.q) :]) != 1)
        return int(others[-1]) + 1 if len(others) else 0

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """The variable and the entry in each of those rows."""
        starts, indices, entries = self.K
        first = starts[len(self.q) + self.general]
        return indices[first:].astype(np.intp), entries[first:]

    @cached_property
    def diagonal(self) -> Array:
        return np.concatenate([self.curvature, np.zeros(len(self.l))])

    @property
    def couplings(self) -> int:
        """How many entries P has below its diagonal."""
        return int(self.K[0][len(self.q)])

    def block(self, first: int, last: int) -> sp.csr_array:
        """These rows of K."""
        starts, indices, entries = self.K
        part = slice(starts[first], starts[last])
        offsets = (starts[first : last + 1] - starts[first]).astype(np.int32)
        return sp.csr_array(
            (entries[part], indices[part].view(np.int32), offsets), (last - first, len(self.q))
        )

    def dense(self, first: int, last: int) -> Array:
        """The same as an array, which is a view if they have no gaps."""
        starts, _, entries = self.K
        part, shape = entries[starts[first] : starts[last]], (last - first, len(self.q))
        return part.reshape(shape) if len(part) == math.prod(shape) else self.block(first, last).toarray()

    @cached_property
    def A(self) -> sp.csr_array:
        return self.block(len(self.q), len(self.diagonal))

    @cached_property
    def P(self) -> sp.csr_array:
        below = self.block(0, len(self.q))
        return sp.csr_array(below + below.T + sp.diags_array(self.curvature))

    @cached_property
    def saddle(self) -> sp.coo_array:
        """[[P, Aᵀ], [A, 0]]."""
        starts, indices, entries = self.K
        rows, columns, every = (
            row_numbers(starts),
            indices.view(np.int32),
            np.arange(len(self.q), dtype=np.int32),
        )
        positions = np.concatenate([rows, columns, every]), np.concatenate([columns, rows, every])
        return sp.coo_array(
            (np.concatenate([entries, entries, self.curvature]), positions), self.diagonal.shape * 2
        )

    @cached_property
    def floors(self) -> tuple[float, float]:
        """Sizes of x and y that count as small, for conditions whose terms all vanish at the optimum."""
        primal, dual = _least(np.concatenate([self.l, self.u])), _least(self.q)
        most = float(self.curvature.max())
        primal = min(primal, dual / max(most, 1.0))
        return 1e-3 * primal, 1e-3 * min(dual, primal * most if most > 0 else 1.0)

    def pressed(self, y: Array) -> Array:
        """The bound that each multiplier presses on."""
        return np.where(y > 0, self.u, np.where(y < 0, self.l, 0.0))

    def point(self, x: Array, y: Array) -> Point:
        K, n, both = self.K, len(x), np.concatenate((x, y))
        product, terms = np.empty(len(both)), np.empty(len(both))
        kernels.multiply_with_terms(K, self.diagonal, both, 0, n, product, terms)
        Px, curved = product[:n].copy(), terms[:n].copy()
        kernels.multiply_with_terms(K, self.diagonal, both, n, len(both), product, terms)
        errors = Errors(
            *kernels.errors(K, self.q, self.l, self.u, self.floors, both, Px, curved, product, terms)
        )
        return Point(both[:n], both[n:], product[n:], product[:n], terms[:n], terms[n:], errors, errors.worst)


def below_diagonal(P: Matrix | None, A: Matrix, rows: Array) -> Rows:
    """K, with these rows of A."""
    n = A.shape[1]
    # P is symmetric, so its transpose serves if that is already stored by rows.
    sources = [(_by_rows(A), rows, n)]
    if P is not None:
        sources.insert(0, (_by_rows(P.T if sp.issparse(P) or P.flags.f_contiguous else P), np.arange(n), 0))
    room = A.size + (0 if P is None else P.size // 2)
    memory = np.empty(3 * room, np.uint32)  # in one piece, which is faster to touch
    K = np.zeros(n + len(rows) + 1, np.uint64), memory[2 * room :], memory[: 2 * room].view(float)
    for matrix, chosen, at in sources:
        kernels.append_rows(matrix, chosen, n, at, K)
    return K[0], K[1][: K[0][-1]], K[2][: K[0][-1]]


def row_numbers(starts: Array) -> Array:
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts).astype(np.intp))


def _by_rows(matrix: Matrix) -> Rows:
    """Read-only, like the problem's own arrays, so that one compiled kernel takes them all."""
    if sp.issparse(matrix):
        matrix = matrix.tocsr()
        matrix.sort_indices()
        starts, indices, entries = matrix.indptr, matrix.indices, matrix.data.view()
    else:
        starts, indices, entries = np.arange(len(matrix) + 1) * matrix.shape[1], np.empty(0), matrix.ravel()
    entries.flags.writeable = False
    return starts.astype(np.uint64), indices.astype(np.uint32), entries


def _least(values: Array) -> float:
    """The smallest magnitude, up to one, that is not a stray bit of rounding."""
    sizes = np.abs(values)
    return float(sizes[sizes > 1e-10 * min(sizes[np.isfinite(sizes)].max(initial=0.0), 1.0)].min(initial=1.0))
