"""A large dense Newton system, solved by eliminating dy and factoring P + Aᵀθ⁻¹A.

Every product is in SciPy's BLAS. NumPy has its own, and their threads would fight.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from karush.problems.arrays import Array
from karush.problems.rounding import EPS

Solve = Callable[[Array], Array]


def failed(right: Array) -> Array:
    """The caller stops at a step that is not finite."""
    return np.full(len(right), np.nan)


class Cholesky:
    def __init__(self, P: Array, A: Array) -> None:
        self.P, self.A, self.single = P, A, A.astype(np.float32)
        self.factor = np.empty(P.shape, order="F")
        self._light = np.zeros(P.shape, np.float32, order="F")
        self._rows = np.empty(A.size)

    def __call__(self, diagonal: Array, theta: Array) -> Solve:
        curvature = (self.P.diagonal() + diagonal).min()
        # Rows far from their bounds add next to nothing, and refinement makes up for them.
        felt = theta * curvature < 1e4
        # Single precision is twice as fast, and enough for the rows that do not swamp the curvature.
        light = felt & (theta * curvature > 1e-3) & (theta > 1e-20)
        if light.any() and self._factorise(diagonal, theta, light, felt & ~light, 4 * EPS):
            return lambda right: self._solve(theta, right)
        for boost in (4 * EPS, 1e-13, 1e-10, 1e-7, 1e-4):
            if self._factorise(diagonal, theta, np.zeros_like(light), felt, boost):
                return lambda right: self._solve(theta, right)
        return failed

    def _factorise(self, diagonal: Array, theta: Array, light: Array, heavy: Array, boost: float) -> bool:
        matrix, rounding = self.factor, np.zeros(len(diagonal))
        if light.any():
            blas.ssyrk(
                1.0, self._weighted(self.single, theta, light), 0.0, self._light, lower=1, overwrite_c=1
            )
            np.add(self.P.T, self._light, out=matrix)
            rounding += 1e-7 * self._light.diagonal()
        else:
            matrix[:] = self.P.T
        if heavy.any():
            blas.dsyrk(1.0, self._weighted(self.A, theta, heavy), 1.0, matrix, lower=1, overwrite_c=1)
        np.fill_diagonal(matrix, (matrix.diagonal() + diagonal) * (1 + boost))
        _, indefinite = lapack.dpotrf(matrix, lower=1, clean=0, overwrite_a=1)
        return not indefinite and bool(np.all(matrix.diagonal() ** 2 > 1e3 * rounding))

    def _weighted(self, A: Array, theta: Array, chosen: Array) -> Array:
        """The chosen rows of θ^(−½)A, as columns."""
        which = np.flatnonzero(chosen)
        rows = self._rows.view(A.dtype)[: len(which) * A.shape[1]].reshape(len(which), -1)
        A.take(which, axis=0, out=rows, mode="clip")  # the default mode would copy twice
        rows *= (theta[which] ** -0.5).astype(A.dtype)[:, None]
        return rows.T

    def _solve(self, theta: Array, right: Array) -> Array:
        At, (rx, ry) = self.A.T, (right[: len(self.P)], right[len(self.P) :])
        reduced = blas.dgemv(1.0, At, ry / theta, 1.0, rx) if len(ry) else rx
        dx = blas.dtrsv(self.factor, blas.dtrsv(self.factor, reduced, lower=1), lower=1, trans=1)
        return np.concatenate([dx, blas.dgemv(1.0, At, dx, -1.0, ry, trans=1) / theta]) if len(ry) else dx
