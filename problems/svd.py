"""The SVD and least squares, for matrices with many tiny singular values close together.

Nearly repeated columns give such matrices, and LAPACK's divide-and-conquer method fails to converge on a few of
them. Its slower QR iteration does not.
"""

from __future__ import annotations

import numpy as np
import scipy.linalg as la

from karush.problems.arrays import Array
from karush.problems.rounding import EPS
from karush.problems.threads import factor_threads


def svd(matrix: Array, full: bool = False) -> tuple[Array, Array, Array]:
    with factor_threads(matrix.size * min(matrix.shape)):
        try:
            return la.svd(matrix, full, check_finite=False)
        except la.LinAlgError:
            return la.svd(matrix, full, check_finite=False, lapack_driver="gesvd")


def least_squares(matrix: Array, target: Array, rcond: float | None = None) -> Array:
    """The shortest solution."""
    try:
        return np.linalg.lstsq(matrix, target, rcond)[0]
    except la.LinAlgError:
        if not np.isfinite(matrix).all():
            raise
        return la.lstsq(
            matrix, target, rcond or EPS * max(matrix.shape), check_finite=False, lapack_driver="gelss"
        )[0]
