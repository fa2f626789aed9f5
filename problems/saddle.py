"""Regularised saddle-point systems, and the repair of a nearly null vector that rests on them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from karush.problems.arrays import Array, Matrix, dense
from karush.problems.rounding import ROUNDING

NULL = 4 * ROUNDING  # a sum this small beside its terms is zero
_LARGE = 400  # unknowns, past which a smaller factorisation is worth looking for


def stacked(upper: Matrix, lower: Matrix) -> Matrix:
    if sp.issparse(upper) or sp.issparse(lower):
        return sp.vstack([sp.csr_array(upper), sp.csr_array(lower)], format="csr")
    return np.vstack([upper, lower])


def scaled_by(matrix: Matrix, rows: Array, columns: Array) -> Matrix:
    """diag(rows)·matrix·diag(columns)."""
    if not sp.issparse(matrix):
        scaled = matrix * columns
        scaled *= rows[:, None]
        return scaled
    matrix = matrix.tocsc()
    entries = matrix.data * columns.repeat(np.diff(matrix.indptr)) * rows[matrix.indices]
    return sp.csc_array((entries, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)


def saddle_solver(H: Matrix, B: Matrix, primal: float, dual: float) -> Callable[[Array], Array]:
    """Factor [H + primal·I, Bᵀ; B, −dual·I], whose blocks should be scaled to about one."""
    n, m = H.shape[0], B.shape[0]
    if n + m > 150 and sp.issparse(B) and H.size + 2 * B.size < 0.2 * (n + m) ** 2:
        shifts = np.concatenate([np.full(n, primal), np.full(m, -dual)])
        whole = sp.block_array([[sp.csc_array(H), B.T], [B, None]]) + sp.diags_array(shifts)
        try:
            return splu(sp.csc_array(whole), diag_pivot_thresh=0.1).solve
        except RuntimeError:  # an exactly zero pivot
            return np.zeros_like
    return (_without_bounds if n + m > _LARGE else _dense_solver)(dense(H), dense(B), primal, dual)


def _dense_solver(H: Array, B: Array, primal: float, dual: float) -> Callable[[Array], Array]:
    n, m = len(H), len(B)
    whole = np.zeros((n + m, n + m))
    whole[:n, :n], whole[n:, :n], whole[:n, n:] = H, B, B.T
    whole.flat[:: n + m + 1] += np.concatenate([np.full(n, primal), np.full(m, -dual)])
    factors, pivots, singular = la.lapack.dgetrf(whole.T, overwrite_a=True)
    return np.zeros_like if singular else lambda right: la.lapack.dgetrs(factors, pivots, right)[0]


def _without_bounds(H: Array, B: Array, primal: float, dual: float) -> Callable[[Array], Array]:
    """A row with one entry fixes its variable, so both leave the system. Such a row needs no regularisation."""
    n, filled = len(H), B != 0
    rows = np.flatnonzero(filled.sum(axis=1) == 1)
    rows = rows[np.abs(B[rows, filled[rows].argmax(axis=1)]) > 1e-3]
    fixed, first = np.unique(filled[rows].argmax(axis=1), return_index=True)
    if 10 * len(fixed) < n:
        return _dense_solver(H, B, primal, dual)
    rows, free, others = (
        rows[first],
        np.delete(np.arange(n), fixed),
        np.delete(np.arange(len(B)), rows[first]),
    )
    entries, general, kept = B[rows, fixed], B[others], np.concatenate([free, n + others])
    rest = _dense_solver(H[free][:, free], general[:, free], primal, dual) if len(kept) else np.copy

    def solve(right: Array) -> Array:
        step = np.zeros(len(right))
        x, y = step[:n], step[n:]
        x[fixed] = right[n + rows] / entries
        step[kept] = rest(np.concatenate([(right[:n] - H @ x)[free], right[n + others] - general @ x]))
        y[rows] = (right[:n] - H @ x - primal * x - y[others] @ general)[fixed] / entries
        return step

    return solve


def nullified(M: Matrix, vector: Array) -> Array:
    """Bring M @ vector to zero by the least relative change of each entry. Signs never flip: an entry
    that has to vanish is set to zero. The caller checks the result."""
    vector, magnitudes = vector.copy(), abs(M)
    for attempt in range(30):
        terms = magnitudes @ np.abs(vector)
        if np.all(np.abs(M @ vector) <= NULL * terms):
            break
        rows, columns = np.flatnonzero(terms), np.flatnonzero(vector)
        block = M[rows][:, columns] * vector[columns] / terms[rows, None]
        solve = saddle_solver(sp.eye_array(len(columns)), block, 0.0, 1e-11 if attempt % 3 < 2 else 1e-15)
        factors = np.ones(len(columns))
        for _ in range(4):
            factors -= solve(np.concatenate([np.zeros(len(columns)), block @ factors]))[: len(columns)]
        vector[columns] *= np.where(factors > 1e-4, factors, 0.0)
    return vector
