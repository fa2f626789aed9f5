"""Accept a matrix as symmetric and positive semidefinite, by tests that no choice of units can change."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from karush.problems import arrays
from karush.problems.arrays import Matrix
from karush.problems.errors import InputError

# With a unit diagonal, asymmetry and negative eigenvalues up to this size count as rounding.
SLACK = 1e-9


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
    scaled = given * units * units[:, None]
    asymmetry = abs(scaled - scaled.T)
    if (worst := asymmetry.max()) > slack:
        i, j = divmod(int(asymmetry.argmax()), size)
        raise InputError(
            f"{name} must be symmetric, but [{i}, {j}] is {given[i, j]:.10g} and [{j}, {i}] is {given[j, i]:.10g}"
        )
    if not is_definite(scaled, slack):
        raise InputError(f"{nonconvex}: it has a negative eigenvalue")
    return arrays.matrix(name, (given + given.T) / 2) if worst else given


def is_definite(matrix: Matrix, shift: float) -> bool:
    """Whether matrix + shift·I factors with positive pivots. Overwrites a dense matrix."""
    size = matrix.shape[0]
    try:
        if not sp.issparse(matrix):
            matrix.flat[:: size + 1] += shift
            return bool(lapack.dpotrf(matrix.T, lower=1, clean=0, overwrite_a=1)[1] == 0)
        if np.all(abs(matrix).sum(axis=0) <= 2 * matrix.diagonal() + shift):
            return True  # diagonally dominant
        if matrix.diagonal().min() + shift <= 0:
            return False
        shifted = sp.csc_array(matrix + shift * sp.eye_array(size))
        factors = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:
        return False
    return bool(np.array_equal(factors.perm_r, factors.perm_c) and factors.U.diagonal().min() > 0)
