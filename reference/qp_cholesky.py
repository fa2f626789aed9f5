"""A large dense Newton system, solved by eliminating dy and factoring P + Aᵀθ⁻¹A.

Every dense product is in SciPy's BLAS. NumPy has its own, and their threads would fight.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.linalg import blas, lapack

from karush.problems.arrays import Array, Matrix
from karush.problems.rounding import EPS
from karush.problems.saddle import scaled_by
from karush.reference import qp_kernels as kernels
from karush.reference.qp_program import Rows

Solve = Callable[[Array], Array]
# A row's load is what it adds to the matrix, beside the least curvature that is there already.
_UNFELT = 1e-5  # a load that refinement makes up for
_LIGHT = 1e6  # one that leaves some of the curvature's digits in single precision


def failed(right: Array) -> Array:
    """The caller stops at a step that is not finite."""
    return np.full(len(right), np.nan)


class Cholesky:
    """Works in single precision, at twice the speed, for as long as refinement can make up for it."""

    def __init__(self, curvature: Array, K: Rows, A: Matrix) -> None:
        """P has this diagonal, and K's first rows below it."""
        self.curvature, self.K = curvature, K
        n, room = len(curvature), 0 if sp.issparse(A) else A.size
        # Fresh memory is slow to touch, and far less so in one large piece.
        memory = np.zeros(3 * (n * n + room), np.float32)
        double, rows, single, rounded = np.split(memory, np.cumsum([2 * n * n, 2 * room, n * n]))
        self._double: _Precision
        self._single: _Precision
        if sp.issparse(A):
            self._double, self._single = _SparseRows(A, double.view(float)), _SparseRows(A, single)
            self._lengths = (A * A).sum(axis=1)
        else:
            rounded = rounded.reshape(A.shape)
            rounded[:] = A
            self._double, self._single = _DenseRows(A, double, rows), _DenseRows(rounded, single, rows)
            self._lengths = np.einsum("ij,ij->i", rounded, rounded)

    def __call__(self, added: Array, theta: Array) -> Solve:
        diagonal, weights = self.curvature + added, 1 / theta
        single, double, least = self._single, self._double, diagonal.min()
        load = weights * self._lengths / least
        felt, light = load > _UNFELT, load < _LIGHT
        is_in_range = 1e-20 < least < 1e20  # of single precision, with room for the loads
        if is_in_range and light.all() and diagonal.max() < 1e30:
            kernels.unpack(self.K, diagonal, single.matrix.T)
            single.add(weights, felt)
            if single.factor(1e-7 * single.matrix.diagonal()):
                return partial(single.solve, weights)
        elif is_in_range and np.count_nonzero(felt & light) > len(diagonal) / 4:
            single.add(weights, felt & light, kept=0.0)
            kernels.unpack(self.K, diagonal * (1 + 4 * EPS), double.matrix.T)
            double.add(weights, ~light)
            double.matrix += single.matrix
            if double.factor(1e-7 * single.matrix.diagonal()):
                return partial(double.solve, weights)
        for boost in (4 * EPS, 1e-13, 1e-10, 1e-7, 1e-4):
            kernels.unpack(self.K, diagonal, double.matrix.T)
            double.add(weights, felt)
            np.fill_diagonal(double.matrix, double.matrix.diagonal() * (1 + boost))
            if double.factor(0.0):
                return partial(double.solve, weights)
        return failed


class Wide:
    """Where P is diagonal and A has few rows, eliminating dx leaves less. That is the same system in (dy, −dx)."""

    def __init__(self, curvature: Array, A: Matrix) -> None:
        self.curvature = curvature
        nothing = np.zeros(A.shape[0] + 1, np.uint64), np.empty(0, np.uint32), np.empty(0)
        turned = A.T.tocsr() if sp.issparse(A) else np.ascontiguousarray(A.T)
        self._exchanged = Cholesky(np.zeros(A.shape[0]), nothing, turned)

    def __call__(self, added: Array, theta: Array) -> Solve:
        solve, n, m = self._exchanged(theta, self.curvature + added), len(added), len(theta)

        def exchanged(right: Array) -> Array:
            step = solve(np.concatenate((-right[n:], right[:n])))
            return np.concatenate((-step[m:], step[:m]))

        return exchanged


class _Precision(ABC):
    """The matrix and its factor in one precision. Only the upper triangle is used."""

    def __init__(self, n: int, memory: Array) -> None:
        self.matrix = memory.reshape(n, n).T
        self._trsv = blas.get_blas_funcs("trsv", dtype=memory.dtype)
        self._potrf = lapack.get_lapack_funcs("potrf", dtype=memory.dtype)

    @abstractmethod
    def add(self, weights: Array, chosen: Array, kept: float = 1.0) -> None:
        """Add Aᵀ·diag(weights)·A, over the chosen rows, to `kept` times the matrix."""

    @abstractmethod
    def _times(self, vector: Array, transposed: bool = False) -> Array:
        """A @ vector."""

    def factor(self, rounding: Array | float) -> bool:
        """Whether every pivot is far above the rounding in its diagonal entry."""
        indefinite = self._potrf(self.matrix, clean=0, overwrite_a=1)[1]
        return not indefinite and bool(np.all(self.matrix.diagonal() ** 2 > 1e3 * rounding))

    def solve(self, weights: Array, right: Array) -> Array:
        n = len(self.matrix)
        ry = right[n:]
        forces = np.concatenate((right[:n], ry * weights))
        size = np.abs(forces).max() or 1.0  # single precision has little range
        forces = (forces / size).astype(self.matrix.dtype)
        reduced = forces[:n] + self._times(forces[n:], transposed=True) if len(ry) else forces
        dx = self._trsv(self.matrix, self._trsv(self.matrix, reduced, trans=1), overwrite_x=1)
        step = size * np.concatenate((dx, self._times(dx) if len(ry) else ry), dtype=float)
        step[n:] = (step[n:] - ry) * weights
        return step


class _DenseRows(_Precision):
    def __init__(self, A: Array, for_matrix: Array, for_rows: Array) -> None:
        super().__init__(A.shape[1], for_matrix.view(A.dtype))
        self.A, self._rows = A, for_rows.view(A.dtype)[: A.size].reshape(A.shape)
        self._syrk, self._gemv = blas.get_blas_funcs(("syrk", "gemv"), dtype=A.dtype)

    def add(self, weights: Array, chosen: Array, kept: float = 1.0) -> None:
        if len(which := np.flatnonzero(chosen)):
            rows, roots = self._rows[: len(which)], np.sqrt(weights[which]).astype(self.A.dtype)
            # The mode "raise" would copy twice.
            source = self.A if chosen.all() else self.A.take(which, 0, rows, "clip")
            np.multiply(source, roots[:, None], out=rows)
            self._syrk(1.0, rows.T, kept, self.matrix, overwrite_c=1)

    def _times(self, vector: Array, transposed: bool = False) -> Array:
        return self._gemv(1.0, self.A.T, vector, trans=not transposed)


class _SparseRows(_Precision):
    def __init__(self, A: Matrix, for_matrix: Array) -> None:
        super().__init__(A.shape[1], for_matrix)
        self.A, self._transposed = A, A.T.tocsr()

    def add(self, weights: Array, chosen: Array, kept: float = 1.0) -> None:
        if not kept:
            self.matrix[:] = 0.0
        product = (self._transposed @ scaled_by(self.A, weights * chosen, np.ones(len(self.matrix)))).tocoo()
        self.matrix[product.col, product.row] += product.data

    def _times(self, vector: Array, transposed: bool = False) -> Array:
        return (self._transposed if transposed else self.A) @ vector
