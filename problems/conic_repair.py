"""Products of cones, and the repair of a point so that it lies in one and meets linear equations."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from karush.problems.arrays import Array, Matrix
from karush.problems.qp_correction import EXACT
from karush.problems.saddle import saddle_solver

Placed = tuple[Array, Matrix]  # a point in the cone, and directions in which a step below one stays near it


def place(dims: Any, z: Array, dual: bool) -> Placed:
    """Move z into the cone, or into its dual. `dims` lists the cones in CVXPY's order, after the zero rows.

    Along the boundary the directions are as long as the point; towards it, only as long as its margin.
    """
    parts = list(_blocks(dims, z, dual))
    points, directions = zip(*parts, strict=True)
    return np.concatenate(points), sp.block_diag(directions, format="csr")


def _blocks(dims: Any, z: Array, dual: bool) -> Iterator[Placed]:
    position = 0

    def take(count: int) -> Array:
        nonlocal position
        position += count
        return z[position - count : position]

    def runs(sizes: list[int]) -> Iterator[tuple[int, int]]:
        starts = np.flatnonzero(np.diff(sizes, prepend=-1))
        return zip(np.array(sizes, dtype=int)[starts], np.diff(starts, append=len(sizes)), strict=True)

    nonneg = np.maximum(take(dims.nonneg), 0.0)
    yield nonneg, sp.diags_array(nonneg, shape=(dims.nonneg, dims.nonneg))
    for size, count in runs(list(dims.soc)):
        yield _power(take(size * count).reshape(count, size), np.ones((count, 1)), dual)
    for order in dims.psd:
        yield _semidefinite(take(order * (order + 1) // 2), order)
    if dims.exp:
        yield _exponential(take(3 * dims.exp).reshape(-1, 3), dual)
    if len(dims.p3d):
        powers = np.array(dims.p3d, dtype=float)
        yield _power(take(3 * len(powers)).reshape(-1, 3), np.column_stack([powers, 1 - powers]), dual)
    for powers in dims.pnd:
        yield _power(take(len(powers) + 1)[None], np.array([powers], dtype=float), dual)


def _power(z: Array, powers: Array, dual: bool) -> Placed:
    """Rows (h, v) with Π hᵢ^powerᵢ ≥ ‖v‖; the dual divides each hᵢ by its power. One h is the second-order cone."""
    (count, size), heads = z.shape, powers.shape[1]
    h, v = np.maximum(z[:, :heads], 0.0), z[:, heads:]
    reach = np.prod((h / powers if dual else h) ** powers, axis=1, keepdims=True)
    length = np.linalg.norm(v, axis=1, keepdims=True)
    v = v * np.minimum(1.0, reach / np.where(length > 0, length, 1.0))
    margin = np.maximum(1 - length / np.where(reach > 0, reach, np.inf), 0.0)
    # Near the boundary, the heads grow with v. Well inside, they need not.
    lift = np.where(margin < 0.1, v / np.where(reach > 0, reach, np.inf), 0.0)
    index = np.arange(count * size).reshape(count, size)
    head, tail = index[:, :heads], index[:, heads:]
    entries = [(tail, tail, reach), (head[:, :, None], tail[:, None, :], h[:, :, None] * lift[:, None, :])]
    entries.append((head, head[:, :1], h * margin))
    if heads > 1:  # trade one head against the first, which keeps the product
        entries += [
            (head[:, 1:], head[:, 1:], h[:, 1:] * powers[:, :1]),
            (head[:, :1], head[:, 1:], -h[:, :1] * powers[:, 1:]),
        ]
    return np.hstack([h, v]).ravel(), _assembled(entries, count * size)


def _exponential(z: Array, dual: bool) -> Placed:
    """Rows (x, y, t) with y·exp(x/y) ≤ t. The dual's rows (u, v, w) are such a row as (−v, −u, e·w)."""
    order, factors = ([1, 0, 2], np.array([-1, -1, np.e])) if dual else ([0, 1, 2], np.ones(3))
    x, y, t = (z[:, order] * factors).T
    y, t = np.maximum(y, 0.0), np.maximum(t, 0.0)
    flat = (y == 0) | (t == 0)
    y = np.where(flat, 0.0, y)
    log_ratio = np.where(flat, 0.0, np.log(np.where(flat, 1.0, t) / np.where(flat, 1.0, y)))
    margin = np.maximum(y * log_ratio - x, 0.0)
    index = np.arange(z.size).reshape(-1, 3)
    ix, iy, it = index[:, order].T
    # x = y·log(t/y) − margin, so it follows any change in y or t.
    entries = [
        (ix, ix, margin / factors[0]),
        (iy, iy, y / factors[1]),
        (ix, iy, y * (log_ratio - 1) / factors[0]),
        (it, it, t / factors[2]),
        (ix, it, y / factors[0]),
    ]
    placed = np.column_stack([np.minimum(x, y * log_ratio), y, t]) / factors
    return placed[:, order].ravel(), _assembled(entries, z.size)


def _semidefinite(z: Array, order: int) -> Placed:
    """The upper triangle by columns, with the entries off the diagonal times √2."""
    columns, rows = np.tril_indices(order)
    weights = np.where(rows == columns, 1.0, np.sqrt(2))
    matrix = np.zeros((order, order))
    matrix[rows, columns] = matrix[columns, rows] = z / weights
    units = np.sqrt(np.maximum(matrix.diagonal(), 1e-8 * abs(matrix.diagonal().max()))) + 1e-150
    values, vectors = np.linalg.eigh(matrix / np.outer(units, units))
    values, vectors = np.maximum(values, 0.0), units[:, None] * vectors
    # Eigenvectors i and j may mix by as much as the larger eigenvalue.
    first, second = vectors[rows], vectors[columns]
    mixes = first[:, rows] * second[:, columns] + first[:, columns] * second[:, rows]
    directions = weights[:, None] * mixes * np.maximum(values[rows], values[columns]) / 2
    return ((vectors * values) @ vectors.T)[rows, columns] * weights, sp.csr_array(directions)


def _assembled(entries: list[tuple[Array, Array, Array]], size: int) -> Matrix:
    flat = [[part.ravel() for part in np.broadcast_arrays(*entry)] for entry in entries]
    rows, columns, values = map(np.concatenate, zip(*flat, strict=True))
    return sp.csr_array((values, (rows, columns)), shape=(size, size))


def repaired(
    free: Matrix,
    coned: Matrix,
    constant: Array,
    w: Array,
    z: Array,
    sizes: Array,
    floors: Array,
    dims: Any,
    dual: bool,
) -> tuple[Array, Array] | None:
    """The nearest (w, z) with z in the cone and free·w + coned·z + constant = 0 up to rounding, if Newton's
    method finds one. Entries of w may move by their `sizes`; `floors` size the equations whose terms vanish."""
    least, stalls = np.inf, 0
    for _ in range(25):
        z, directions = place(dims, z, dual)
        residual = free @ w + coned @ z + constant
        terms = np.maximum(abs(free) @ np.abs(w) + abs(coned) @ np.abs(z) + np.abs(constant), floors)
        terms[terms == 0] = 1.0
        error = np.max(np.abs(residual) / terms, initial=0.0)
        if error <= EXACT:
            return w, z
        stalls += not error < 0.5 * least
        if stalls > 4 or not np.isfinite(error):
            return None
        least = min(least, error)
        jacobian = sp.csr_array(sp.hstack([free * sizes, coned @ directions]) / terms[:, None])
        width = jacobian.shape[1]
        # Damping keeps the first steps from being spent on directions that are nearly blocked.
        solve = saddle_solver(
            sp.eye_array(width), jacobian, 0.0, max(error * 10.0 ** (-2 - 3 * stalls), 1e-22)
        )
        step = solve(np.concatenate([np.zeros(width), residual / terms]))[:width]
        w, z = w - sizes * step[: len(w)], z - directions @ step[len(w) :]
    return None
