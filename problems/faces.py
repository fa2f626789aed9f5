"""Least squares along a face of a set, whatever the columns' units."""

from __future__ import annotations

import math

import numpy as np
import scipy.linalg as la
from numpy.linalg import norm

from karush.problems.arrays import Array
from karush.problems.convex_set import Face
from karush.problems.rounding import ROUNDING


def column_lengths(A: Array) -> Array:
    """A zero column gets the least of the others' lengths."""
    lengths = norm(A, axis=0)
    return np.where(lengths > 0, lengths, lengths[lengths > 0].min() if lengths.any() else 1.0)


def negligible_pivot(shape: tuple[int, ...]) -> float:
    """Unit columns that come this close to dependence are dependent up to their rounding."""
    return ROUNDING * math.sqrt(max(shape))


def newton_step(A: Array, residual: Array, face: Face) -> tuple[Array, Array]:
    """The step along the face that minimises ‖residual − A·step‖² + ‖bend·step‖², and the stacked change.

    The change is a projection of the residual, so it stays accurate when the step does not.
    """
    if face.bend is not None:
        A, residual = np.vstack([A, face.bend]), np.append(residual, np.zeros(len(face.bend)))
    free = np.flatnonzero(~face.fixed)
    lengths = column_lengths(A)[free]
    columns = A[:, free] / lengths
    bound, loose, coupling = _eliminate(face.rows[:, free], lengths)
    step = np.zeros(A.shape[1])
    if not loose.size:
        return step, np.zeros(len(residual))
    along = columns[:, loose] - columns[:, bound] @ coupling
    q, r, order = la.qr(along, mode="economic", pivoting=True, check_finite=False)
    rank = int(np.sum(np.abs(r.diagonal()) > negligible_pivot(A.shape)))
    parts, moves = residual @ q[:, :rank], np.zeros(len(loose))
    moves[order[:rank]] = la.solve_triangular(r[:rank, :rank], parts, check_finite=False)
    step[free[loose]], step[free[bound]] = moves / lengths[loose], -(coupling @ moves) / lengths[bound]
    return step, q[:, :rank] @ parts


def _eliminate(rows: Array, lengths: Array) -> tuple[Array, Array, Array]:
    """Solve rows·x = 0 for some scaled variables: bound = −coupling·loose."""
    rows = rows[rows.any(axis=1)]
    if not len(rows):
        return np.arange(0), np.arange(len(lengths)), np.zeros((0, len(lengths)))
    if len(rows) > 1:
        balanced = rows / column_lengths(rows)
        r, order = la.qr(balanced.T / norm(balanced, axis=1), mode="r", pivoting=True, check_finite=False)
        rows = rows[order[: np.sum(np.abs(r.diagonal()) > negligible_pivot(rows.shape))]]
    scaled = rows / lengths
    scaled /= np.abs(scaled).max(axis=1, keepdims=True)
    order = la.qr(scaled, mode="r", pivoting=True, check_finite=False)[1]
    bound, loose = order[: len(rows)], order[len(rows) :]
    return bound, loose, la.lu_solve(la.lu_factor(scaled[:, bound]), scaled[:, loose])
