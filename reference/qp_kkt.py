"""The linear systems of a QP's Newton steps: [[P, Aᵀ], [A, −diag(θ)]] (dx, dy) = (rx, ry).

θ is zero for a row that must hold exactly and huge for one that is ignored. The matrix is regularised
until it can be factored, and a Krylov method then takes the regularisation back out.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import qdldl
import scipy.sparse as sp
from scipy.linalg import blas, lapack
from scipy.sparse.linalg import splu

from karush.problems.arrays import Array, Matrix
from karush.problems.rounding import EPS
from karush.reference.qp_program import Program, times

IGNORED = 1e60
Solve = Callable[[Array], Array]
_SMALL = 120  # unknowns up to which pivoting costs nothing
_KRYLOV_STEPS = 25


class KKT:
    """`careful` asks for pivoting, which is slower and needs less regularisation."""

    def __init__(self, program: Program, careful: bool = False) -> None:
        self.program = program
        P, A = program.P, program.A
        self.n = len(program.q)
        # A row with one entry is a bound on a variable, and only adds to the diagonal.
        counts = (A != 0).sum(axis=1)
        self.bounds, self.rows = np.flatnonzero(counts == 1), np.flatnonzero(counts != 1)
        single = A[self.bounds]
        self.entry = single.sum(axis=1)
        self.variable = ((single != 0) @ np.arange(self.n)).astype(np.intp)
        A = A[self.rows]
        size = self.n + len(self.rows)
        filled = sum(M.nnz if sp.issparse(M) else np.count_nonzero(M) for M in (P, A, A))
        dense = size <= _SMALL or filled > 0.1 * self.n * size
        self.pivoted = careful or size <= _SMALL
        self.regularisation = 1e-13 if self.pivoted else 1e-9
        self._factor: Callable[[Array, Array], Solve]
        if dense and not self.pivoted:
            self._factor = _Cholesky(_dense(P), _dense(A))
        elif dense and size <= max(_SMALL, 4 * self.n):
            self._factor = _DenseLU(_dense(P), _dense(A))
        else:
            self._factor = _Sparse(P, A, self.pivoted)

    def factor(self, theta: Array, balance: float = 1.0) -> None:
        """`balance` is the size of y over that of x, which shares the regularisation between them."""
        self.theta = theta
        self._rho, self._delta = self.regularisation * balance, self.regularisation / balance
        self._weights = 1 / (theta[self.bounds] + 1e-6 * self._delta)
        diagonal = self._rho + np.bincount(self.variable, self._weights * self.entry**2, self.n)
        self._solve = self._factor(diagonal, theta[self.rows] + self._delta)
        self._proximal = 1e-16 * balance, 1e-17 / balance

    def solve(self, right: Array, allowed: Array) -> Array:
        """Refine until each equation's residual is within `allowed`, or gains no more.

        This is the generalised conjugate residual method (Eisenstat, Elman and Schultz, 1983). Plain
        refinement crawls wherever the regularisation exceeds an eigenvalue, as with huge multipliers.
        """
        step = self._approximate(right)
        residual = (right - self._multiply(step)) / allowed
        directions, images = np.empty((2, _KRYLOV_STEPS, len(right)))
        lengths = []
        for k in range(_KRYLOV_STEPS):
            lengths.append(np.linalg.norm(residual))
            if not np.abs(residual).max() > 1 or (k >= 8 and lengths[k] > 0.9 * lengths[k - 8]):
                break
            direction = self._approximate(residual * allowed)
            image = self._multiply(direction) / allowed
            before = np.linalg.norm(image)
            overlap = images[:k] @ image
            image, direction = image - overlap @ images[:k], direction - overlap @ directions[:k]
            length = np.linalg.norm(image)
            if not length > 1e-10 * before:
                break
            images[k], directions[k] = image / length, direction / length
            amount = images[k] @ residual
            step, residual = step + amount * directions[k], residual - amount * images[k]
        return step

    def _multiply(self, step: Array) -> Array:
        program, dx, dy = self.program, step[: self.n], step[self.n :]
        rho, delta = self._proximal
        return np.concatenate(
            [
                times(program.P, dx) + rho * dx + times(program.At, dy),
                times(program.A, dx) - (self.theta + delta) * dy,
            ]
        )

    def _approximate(self, right: Array) -> Array:
        n, ry = self.n, right[self.n :]
        rx = right[:n] + np.bincount(self.variable, self._weights * self.entry * ry[self.bounds], n)
        reduced = self._solve(np.concatenate([rx, ry[self.rows]]))
        step = np.empty(len(right))
        step[:n], step[n + self.rows] = reduced[:n], reduced[n:]
        step[n + self.bounds] = self._weights * (self.entry * reduced[self.variable] - ry[self.bounds])
        return step


def _dense(matrix: Matrix) -> Array:
    return matrix.toarray() if sp.issparse(matrix) else np.ascontiguousarray(matrix)


class _Cholesky:
    """Eliminate dy, and factor P + Aᵀθ⁻¹A."""

    def __init__(self, P: Array, A: Array) -> None:
        self.P, self.A = P, A
        self.single = P.astype(np.float32), A.astype(np.float32)

    def __call__(self, diagonal: Array, theta: Array) -> Solve:
        A, n = self.A, len(diagonal)
        curvature = (self.P.diagonal() + diagonal).min()
        # Rows far from their bounds add next to nothing, and refinement makes up for them.
        felt = np.flatnonzero(theta * curvature < 1e5)
        factor = None
        if theta.min(initial=np.inf) * curvature > 1e-3 and diagonal.max() < 1e30:
            factor = _cholesky(self.single[0], self.single[1][felt], diagonal, theta[felt], [0.0])
        if factor is None:
            factor = _cholesky(self.P, A[felt], diagonal, theta[felt], [4 * EPS, 1e-13, 1e-10, 1e-7, 1e-4])
        if factor is None:
            return _failed
        substitute = blas.get_blas_funcs("trsv", [factor])

        def solve(right: Array) -> Array:
            reduced = right[:n] + times(A.T, right[n:] / theta)
            size = np.abs(reduced).max() + 1e-300
            half = substitute(factor, reduced / size, lower=1)
            dx = size * substitute(factor, half, lower=1, trans=1).astype(float)
            return np.concatenate([dx, (times(A, dx) - right[n:]) / theta])

        return solve


def _cholesky(P: Array, rows: Array, diagonal: Array, theta: Array, boosts: list[float]) -> Array | None:
    """The factor, in P's precision, at the first boost to the diagonal that gives one. Overwrites `rows`."""
    update, factorise = blas.get_blas_funcs("syrk", [P]), lapack.get_lapack_funcs("potrf", [P])
    rows *= (theta**-0.5).astype(P.dtype)[:, None]
    for boost in boosts:
        matrix = update(1.0, rows.T, 1.0, P.T, lower=1) if len(rows) else P.copy().T
        np.fill_diagonal(matrix, (matrix.diagonal() + diagonal) * (1 + boost))
        factor, failed = factorise(matrix, lower=1, clean=0, overwrite_a=1)
        if not failed:
            # A tiny pivot in single precision is mostly rounding.
            pivots = factor.diagonal() ** 2
            return factor if P.dtype == float or np.all(pivots > 1e-3 * P.diagonal()) else None
    return None


def _failed(right: Array) -> Array:
    """The caller stops at a step that is not finite."""
    return np.full(len(right), np.nan)


class _DenseLU:
    def __init__(self, P: Array, A: Array) -> None:
        self.matrix = np.block([[P, A.T], [A, np.zeros((len(A), len(A)))]])

    def __call__(self, diagonal: Array, theta: Array) -> Solve:
        added = np.concatenate([diagonal + 4 * EPS * self.matrix.diagonal()[: len(diagonal)], -theta])
        # Huge diagonal entries would mislead the choice of pivots.
        scale = 1 / np.sqrt(np.maximum(np.abs(added), 1.0))
        factor, pivots, _ = lapack.dgetrf(scale[:, None] * (self.matrix + np.diag(added)) * scale)
        return lambda right: scale * lapack.dgetrs(factor, pivots, scale * right)[0]


class _Sparse:
    """LDLᵀ in one fixed order, which a quasi-definite matrix allows (Vanderbei, 1995), or LU with pivots."""

    def __init__(self, P: Matrix, A: Matrix, pivoted: bool) -> None:
        P, A = sp.csc_array(P), sp.csc_array(A)
        self.curvature = P.diagonal() * (1 + 4 * EPS)
        upper = sp.triu(P, 1) + sp.eye_array(P.shape[0])
        self.upper = sp.block_array([[upper, A.T], [None, -sp.eye_array(A.shape[0])]], format="csc")
        self.upper.sort_indices()
        self.squares = sp.csr_array(A.power(2))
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
            return _failed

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
