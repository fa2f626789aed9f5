"""Accept a matrix as symmetric and positive semidefinite, by tests that no choice of units can change."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from karush.problems import arrays
from karush.problems.arrays import Array, Matrix
from karush.problems.errors import InputError
from karush.problems.saddle import scaled_by
from karush.problems.threads import threads_in

# With a unit diagonal, asymmetry and negative eigenvalues up to this size count as rounding.
SLACK = 1e-9
_SPARSE_PARTS = ("indptr", "indices", "data")


def psd_matrix(name: str, value: Any, size: int, slack: float = SLACK) -> Matrix:
    """The validated, exactly symmetric matrix."""
    given = arrays.matrix(name, value)
    if given.shape != (size, size):
        raise InputError(f"{name} has shape {given.shape}, but must be {size} × {size}")
    diagonal = given.diagonal()
    nonconvex = f"{name} is not positive semidefinite, so the problem is not convex"
    # A row of rounding errors has no units of its own, and is measured against the largest.
    floor = np.finfo(float).eps * np.abs(diagonal).max()
    if diagonal.min() < -floor or (floor == 0 and abs(given).max() > 0):
        raise InputError(f"{nonconvex}: its diagonal has {diagonal.min():g} at row {diagonal.argmin()}")
    if floor == 0:
        return given
    units = np.where(diagonal > 0, diagonal, floor / slack) ** -0.5
    is_symmetric = _is_symmetric(given)
    if not is_symmetric and (asymmetry := abs(given - given.T) * units * units[:, None]).max() > slack:
        i, j = divmod(int(asymmetry.argmax()), size)
        raise InputError(
            f"{name} must be symmetric, but [{i}, {j}] is {given[i, j]:.10g} and [{j}, {i}] is {given[j, i]:.10g}"
        )
    matrix = given if is_symmetric else arrays.matrix(name, (given + given.T) / 2)
    if not is_definite(matrix, units, slack):
        raise InputError(f"{nonconvex}: it has a negative eigenvalue")
    return matrix


def is_definite(matrix: Matrix, units: Array, shift: float) -> bool:
    """Whether U·matrix·U + shift·I factors with positive pivots. The matrix is symmetric, and U is diag(units)."""
    size = len(units)
    if not sp.issparse(matrix):
        scaled = scaled_by(matrix, units, units)
        np.fill_diagonal(scaled, scaled.diagonal() + shift)
        with threads_in("scipy"):
            factor, indefinite = lapack.dpotrf(
                scaled if scaled.flags.f_contiguous else scaled.T, clean=0, overwrite_a=1
            )
        return not indefinite and bool(np.isfinite(factor.diagonal()).all())
    diagonal = matrix.diagonal() * units * units
    if np.all(abs(matrix) @ units * units <= 2 * diagonal + shift):
        return True  # diagonally dominant
    if diagonal.min() + shift <= 0:
        return False
    shifted = sp.csc_array(scaled_by(matrix, units, units) + shift * sp.eye_array(size, format="csc"))
    try:
        factors = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:
        return False
    return bool(np.array_equal(factors.perm_r, factors.perm_c) and factors.U.diagonal().min() > 0)


def _is_symmetric(matrix: Matrix) -> bool:
    if sp.issparse(matrix):
        rows = matrix.tocsr()  # both are sorted, with no duplicates or stored zeros
        return all(np.array_equal(getattr(matrix, part), getattr(rows, part)) for part in _SPARSE_PARTS)
    # A band at a time, so that reading across the rows stays in the cache.
    bands = (slice(first, first + 128) for first in range(0, len(matrix), 128))
    return all(np.array_equal(matrix[band.start :, band], matrix[band, band.start :].T) for band in bands)
