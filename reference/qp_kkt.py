"""The linear systems of a QP's Newton steps: [[P, Aᵀ], [A, −diag(θ)]] (dx, dy) = (rx, ry).

θ is zero for a row that must hold exactly and huge for one that is ignored. The matrix is regularised
until it can be factored, and a Krylov method then takes the regularisation back out.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import cached_property

import numpy as np
import qdldl
import scipy.sparse as sp
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from karush.problems.arrays import Array
from karush.problems.rounding import EPS
from karush.reference import qp_kernels as kernels
from karush.reference.qp_cholesky import Cholesky, Solve, Wide, failed
from karush.reference.qp_program import Program, row_numbers

IGNORED = 1e60
_SMALL = 120  # unknowns up to which pivoting costs nothing
_KRYLOV_STEPS = 25
_SPARSE_REGULARISATION = 1e-10, 1e-11  # of x and of y
_DENSE_SPEED, _LARGEST_DENSE = 20, 8000  # beside qdldl's; and the order of a matrix


class KKT:
    """`careful` asks for pivoting, which is slower and needs less regularisation."""

    def __init__(self, program: Program, careful: bool = False) -> None:
        self.program = program
        self.n = n = len(program.q)
        # The bounds on single variables only add to the diagonal.
        self.size = size = n + program.general
        filled = int(program.K[0][size])
        self.variable, self.entry = self._bounds = program.bounds
        self._squares = self.entry**2
        self._krylov = np.empty((2, _KRYLOV_STEPS, len(program.diagonal)))
        self.pivoted = careful or size <= _SMALL
        is_dense = size <= _SMALL or 2 * filled + np.count_nonzero(program.curvature) > 0.1 * n * size
        self._is_wide = not program.couplings and n < size < 2 * n
        self._factor: Callable[[Array, Array], Solve]
        self._regularisation = (1e-13, 1e-13) if self.pivoted else _SPARSE_REGULARISATION
        self._sparse: _Sparse | None = None  # one that a dense factor stands in for
        self._is_unmet = False  # whether a refinement has ended short
        if not self.pivoted and (is_dense or (self._is_wide and filled > 0.05 * n * (size - n))):
            self._go_dense()
        elif is_dense and size <= max(_SMALL, 4 * n):
            self._factor = _DenseLU(program, size)
        else:
            self._factor = _Sparse(program, size, self.pivoted)

    @cached_property
    def _products(self) -> tuple[float, float]:
        """The cost of forming the dense matrix from dense rows and from sparse ones, in dense operations."""
        starts, indices, _ = self.program.K
        rows = starts[self.n : self.size + 1]
        counts = np.bincount(indices[rows[0] : rows[-1]]) if self._is_wide else np.diff(rows)
        order = self.size - self.n if self._is_wide else self.n
        return order**2 * (self.size - order), 3000 * float(np.sum(counts.astype(float) ** 2)) + 5e7

    def _go_dense(self) -> None:
        program, (as_dense, as_sparse) = self.program, self._products
        A = (program.dense if as_dense < as_sparse else program.block)(self.n, self.size)
        self._factor = (
            Wide(program.curvature, A) if self._is_wide else Cholesky(program.curvature, program.K, A)
        )
        self._regularisation = 1e-8, 1e-8  # eliminating a whole block loses the most digits

    def _has_filled_in(self, operations: float) -> bool:
        """Whether the sparse factor turned out so full that dense products, at many times the speed, are sooner."""
        order = self.size - self.n if self._is_wide else self.n
        if not operations or order > _LARGEST_DENSE:
            return False
        return _DENSE_SPEED * operations > min(self._products) + order**3 / 3 + 500 * order**2

    def factor(self, theta: Array, balance: float = 1.0) -> None:
        """`balance` is the size of y over that of x, which shares the regularisation between them."""
        program, general = self.program, self.size - self.n
        if (
            self._is_unmet and self._sparse
        ):  # it needs less regularisation, so it finishes what the dense one cannot
            self._factor, self._regularisation = self._sparse, _SPARSE_REGULARISATION
        elif isinstance(self._factor, _Sparse) and self._has_filled_in(self._factor.operations):
            self._sparse, self._is_unmet = self._factor, False
            self._go_dense()
        rho, delta = self._regularisation[0] * balance, self._regularisation[1] / balance
        self._weights = 1 / (theta[general:] + 1e-6 * delta)
        added = rho + np.bincount(self.variable, self._weights * self._squares, self.n)
        self._solve = self._factor(added, theta[:general] + delta)
        self._diagonal = np.concatenate((program.curvature + 1e-16 * balance, -1e-17 / balance - theta))

    def solve(self, right: Array, allowed: Array, steps: int = _KRYLOV_STEPS) -> Array:
        """Refine until each equation's residual is within `allowed`, or gains no more.

        `steps` is the most that are worth taking, unless the care of pivoting was asked for.

        This is the generalised conjugate residual method (Eisenstat, Elman and Schultz, 1983). Plain
        refinement crawls wherever the regularisation exceeds an eigenvalue, as with huge multipliers.
        """
        K, step = self.program.K, self.approximate(right)
        if not (steps or self.pivoted):
            return step
        directions, images = self._krylov[0], self._krylov[1]
        kernels.multiply(K, self._diagonal, step, images[0])
        residual = (right - images[0]) / allowed
        squares, (steps, patience) = [], (_KRYLOV_STEPS, 8) if self.pivoted else (steps, 3)
        for k in range(steps):
            squares.append(kernels.excess(residual))
            if not squares[k] > 0 or (k >= patience and squares[k] > 0.8 * squares[k - patience]):
                break
            direction, image = self.approximate(residual * allowed, directions[k]), images[k]
            kernels.multiply(K, self._diagonal, direction, image)
            image /= allowed
            if not kernels.conjugate(images, directions, k, step, residual):
                break
        if self._sparse and kernels.excess(residual):
            self._is_unmet = True
        return step

    def approximate(self, right: Array, out: Array | None = None) -> Array:
        """The regularised system's solution."""
        step = np.empty(len(right)) if out is None else out
        reduced = step[: self.size]
        kernels.eliminate_bounds(self._bounds, self._weights, right, reduced)
        kernels.recover_bounds(self._bounds, self._weights, right, self._solve(reduced), step)
        return step


class _DenseLU:
    def __init__(self, program: Program, size: int) -> None:
        starts, indices, entries = program.K
        self.curvature = program.curvature * (1 + 4 * EPS)
        self.matrix = np.zeros((size, size))
        rows, columns = row_numbers(starts[: size + 1]), indices[: starts[size]]
        self.matrix[rows, columns] = self.matrix[columns, rows] = entries[: starts[size]]

    def __call__(self, added: Array, theta: Array) -> Solve:
        diagonal = np.concatenate((self.curvature + added, -theta))
        # Huge diagonal entries would mislead the choice of pivots.
        scale = np.maximum(np.concatenate((added, theta)), 1.0) ** -0.5
        self.matrix.ravel()[:: len(scale) + 1] = diagonal
        factor, pivots, _ = lapack.dgetrf((scale[:, None] * self.matrix * scale).T, overwrite_a=True)
        return lambda right: scale * lapack.dgetrs(factor, pivots, scale * right)[0]


class _Sparse:
    """LDLᵀ in one fixed order, which a quasi-definite matrix allows (Vanderbei, 1995), or LU with pivots."""

    def __init__(self, program: Program, size: int, pivoted: bool) -> None:
        self.K = starts, indices, entries = program.K
        self.curvature = program.curvature * (1 + 4 * EPS)
        # K's rows are the upper triangle's columns, and each gets its diagonal entry at the end.
        ends = starts[: size + 1].view(np.int64) + np.arange(size + 1)
        self.pivots = ends[1:] - 1
        above = np.ones(ends[-1], bool)
        above[self.pivots] = False
        values, rows = np.ones(len(above)), np.empty(len(above), np.int32)
        values[above], rows[above] = entries[: starts[size]], indices[: starts[size]]
        rows[self.pivots] = np.arange(size)
        self.upper = sp.csc_matrix((values, rows, ends.astype(np.int32)), shape=(size, size))
        self.pivoted = pivoted
        self.ldl: qdldl.Solver | None = None
        self.operations = 0.0  # in a factorisation, if they are many

    def __call__(self, added: Array, theta: Array) -> Solve:
        entries = np.concatenate((self.curvature + added, -theta))
        if not self.pivoted:
            # A redundant row's pivot cancels to rounding, and must keep its sign.
            kernels.cancellation(self.K, len(added), entries)
        self.upper.data[self.pivots] = entries
        try:
            return self._with_pivots(entries) if self.pivoted else self._in_order()
        except RuntimeError:  # a zero pivot
            return failed

    def _in_order(self) -> Solve:
        if self.ldl is None:
            began = time.perf_counter()
            self.ldl = qdldl.Solver(self.upper, upper=True)
            # Counting copies the factor. The clock only spares that where the count must be small.
            if time.perf_counter() - began > 1e-3:
                counts = np.diff(self.ldl.factors()[0].indptr).astype(float)
                self.operations = total if (total := float(np.sum(counts**2))) > 4e7 else 0.0
        else:
            self.ldl.update(self.upper, upper=True)
        return self.ldl.solve

    def _with_pivots(self, entries: Array) -> Solve:
        scale = 1 / np.sqrt(np.maximum(np.abs(entries), 1.0))
        matrix = sp.diags_array(scale) @ (self.upper + sp.triu(self.upper, 1).T) @ sp.diags_array(scale)
        factor = splu(sp.csc_array(matrix), diag_pivot_thresh=0.1)
        return lambda right: scale * factor.solve(scale * right)
