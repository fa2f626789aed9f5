"""The linear systems of a QP's Newton steps: [[P, Aᵀ], [A, −diag(θ)]] (dx, dy) = (rx, ry).

θ is zero for a row that must hold exactly and huge for one that is ignored. The matrix is regularised
until it can be factored, and a Krylov method then takes the regularisation back out.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import qdldl
import scipy.sparse as sp
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from karush.problems.arrays import Array
from karush.problems.rounding import EPS
from karush.reference import qp_kernels as kernels
from karush.reference.qp_cholesky import Cholesky, Solve, failed
from karush.reference.qp_program import Program, row_numbers

IGNORED = 1e60
_SMALL = 120  # unknowns up to which pivoting costs nothing
_KRYLOV_STEPS = 25


class KKT:
    """`careful` asks for pivoting, which is slower and needs less regularisation."""

    def __init__(self, program: Program, careful: bool = False) -> None:
        self.program = program
        P, A = program.P, program.A
        self.n = len(program.q)
        # A row with one entry is a bound on a variable, and only adds to the diagonal.
        single = np.diff(A.indptr) == 1
        self.bounds, self.rows = np.flatnonzero(single), np.flatnonzero(~single)
        first = A.indptr[self.bounds]
        self.entry, self.variable = A.data[first], A.indices[first].astype(np.intp)
        kept = np.concatenate([np.arange(self.n), self.n + self.rows])
        self._layout = kept, self.n + self.bounds, self.variable, self.entry
        self._krylov = np.empty((2, _KRYLOV_STEPS, self.n + len(single)))
        size, filled = len(kept), P.nnz + 2 * (A.nnz - len(self.bounds))
        dense = size <= _SMALL or filled > 0.1 * self.n * size
        self.pivoted = careful or size <= _SMALL
        self.regularisation = 1e-13 if self.pivoted else 1e-10
        self._factor: Callable[[Array, Array], Solve]
        if dense and not self.pivoted:
            self._factor = Cholesky(P.toarray(), A[self.rows].toarray())
        elif dense and size <= max(_SMALL, 4 * self.n):
            self._factor = _DenseLU(P.toarray(), A.toarray()[self.rows])
        else:
            self._factor = _Sparse(P, A[self.rows], self.pivoted)

    def factor(self, theta: Array, balance: float = 1.0) -> None:
        """`balance` is the size of y over that of x, which shares the regularisation between them."""
        self._rho, self._delta = self.regularisation * balance, self.regularisation / balance
        self._weights = 1 / (theta[self.bounds] + 1e-6 * self._delta)
        diagonal = self._rho + np.bincount(self.variable, self._weights * self.entry**2, self.n)
        self._solve = self._factor(diagonal, theta[self.rows] + self._delta)
        self._diagonal = np.concatenate([np.full(self.n, 1e-16 * balance), -1e-17 / balance - theta])

    def solve(self, right: Array, allowed: Array, steps: int = _KRYLOV_STEPS) -> Array:
        """Refine until each equation's residual is within `allowed`, or gains no more.

        `steps` is the most that are worth taking, unless the care of pivoting was asked for.

        This is the generalised conjugate residual method (Eisenstat, Elman and Schultz, 1983). Plain
        refinement crawls wherever the regularisation exceeds an eigenvalue, as with huge multipliers.
        """
        step = self.approximate(right)
        if not (steps or self.pivoted):
            return step
        residual = (right - self._multiply(step)) / allowed
        directions, images = self._krylov
        squares, (steps, patience) = [], (_KRYLOV_STEPS, 8) if self.pivoted else (steps, 3)
        for k in range(steps):
            squares.append(kernels.dot(residual, residual))
            if not (squares[k] > 1 and np.abs(residual).max() > 1):
                break
            if k >= patience and squares[k] > 0.8 * squares[k - patience]:
                break
            directions[k] = self.approximate(residual * allowed)
            np.divide(self._multiply(directions[k]), allowed, out=images[k])
            if not kernels.conjugate(images, directions, k, step, residual):
                break
        return step

    def approximate(self, right: Array) -> Array:
        """The regularised system's solution."""
        reduced, step = np.empty(self.n + len(self.rows)), np.empty(len(right))
        kernels.eliminate_bounds(self._layout, self._weights, right, reduced)
        kernels.recover_bounds(self._layout, self._weights, right, self._solve(reduced), step)
        return step

    def _multiply(self, step: Array) -> Array:
        Px, Aty, Ax = self.program.products(step[: self.n], step[self.n :])
        return np.concatenate([Px + Aty, Ax]) + self._diagonal * step


class _DenseLU:
    def __init__(self, P: Array, A: Array) -> None:
        n = len(P)
        self.matrix = np.zeros((n + len(A), n + len(A)))
        self.matrix[:n, :n], self.matrix[:n, n:], self.matrix[n:, :n] = P, A.T, A

    def __call__(self, diagonal: Array, theta: Array) -> Solve:
        added = np.concatenate([diagonal + 4 * EPS * self.matrix.diagonal()[: len(diagonal)], -theta])
        # Huge diagonal entries would mislead the choice of pivots.
        scale = 1 / np.sqrt(np.maximum(np.abs(added), 1.0))
        factor, pivots, _ = lapack.dgetrf(scale[:, None] * (self.matrix + np.diag(added)) * scale)
        return lambda right: scale * lapack.dgetrs(factor, pivots, scale * right)[0]


class _Sparse:
    """LDLᵀ in one fixed order, which a quasi-definite matrix allows (Vanderbei, 1995), or LU with pivots."""

    def __init__(self, P: sp.csr_array, A: sp.csr_array, pivoted: bool) -> None:
        n, size = P.shape[0], sum(A.shape)
        self.curvature = P.diagonal() * (1 + 4 * EPS)
        row, every = row_numbers(P), np.arange(size, dtype=np.int32)
        above = P.indices < row
        positions = (
            np.concatenate([P.indices[above], A.indices, every]),
            np.concatenate([row[above], n + row_numbers(A), every]),
        )
        entries = np.concatenate([P.data[above], A.data, np.ones(size)])
        self.upper = sp.csc_matrix((entries, positions), shape=(size, size))
        self.squares = A.power(2)
        self.pivoted = pivoted
        self.ldl: qdldl.Solver | None = None

    def __call__(self, diagonal: Array, theta: Array) -> Solve:
        diagonal = diagonal + self.curvature
        if not self.pivoted:
            # A redundant row's pivot cancels to rounding, and must keep its sign.
            theta = theta + 30 * EPS * (self.squares @ (1 / diagonal))
        entries = np.concatenate([diagonal, -theta])
        self.upper.data[self.upper.indptr[1:] - 1] = entries
        try:
            return self._with_pivots(entries) if self.pivoted else self._in_order()
        except RuntimeError:  # a zero pivot
            return failed

    def _in_order(self) -> Solve:
        if self.ldl is None:
            self.ldl = qdldl.Solver(self.upper, upper=True)
        else:
            self.ldl.update(self.upper, upper=True)
        return self.ldl.solve

    def _with_pivots(self, entries: Array) -> Solve:
        scale = 1 / np.sqrt(np.maximum(np.abs(entries), 1.0))
        matrix = sp.diags_array(scale) @ (self.upper + sp.triu(self.upper, 1).T) @ sp.diags_array(scale)
        factor = splu(sp.csc_array(matrix), diag_pivot_thresh=0.1)
        return lambda right: scale * factor.solve(scale * right)
