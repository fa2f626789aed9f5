"""Least squares over a polyhedron by a primal active-set method, as in Lawson and Hanson (1974)."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.linalg import norm

from karush.problems.arrays import Array
from karush.problems.convex_set import Face
from karush.problems.faces import column_lengths, newton_step
from karush.problems.rounding import EPS, ROUNDING
from karush.problems.svd import least_squares
from karush.reference.run import Run


def active_set(
    A: Array,
    b: Array,
    x: Array,
    run: Run,
    *,
    lower: Any = -math.inf,
    upper: Any = math.inf,
    rows: Array | None = None,
    limits: Any = (),
    equal: bool = False,
) -> Array:
    """From a feasible x, keep lower ≤ x ≤ upper and rows·x ≤ limits, or = limits if `equal`."""
    size, lengths = len(x), column_lengths(A)
    rows, limits = np.empty((0, size)) if rows is None else rows, np.asarray(limits, dtype=float)
    lower, upper = np.broadcast_to(lower, size), np.broadcast_to(upper, size)
    # Constraints are numbered with the coordinates first, and `held` is the working set.
    held = np.append((x <= lower) | (x >= upper), np.full(len(rows), equal))
    fixed, working = held[:size], held[size:]
    permanent = np.append(lower == upper, np.full(len(rows), equal))
    tried = permanent.copy()  # released since the last progress: ties and rounding must not make it cycle
    best, refined = math.inf, False
    for _ in run.steps(30 * len(held) + 100):
        x = np.clip(_settled(x, ~fixed, rows[working], limits[working], lengths), lower, upper)
        residual = b - A @ x
        step, change = newton_step(A, residual, Face(fixed, rows[working]))
        run.record(objective=0.5 * residual @ residual, residual=float(norm(change)))
        rates = np.append(np.abs(step), rows @ step)
        room = np.append(np.where(step > 0, upper - x, x - lower), np.maximum(limits - rows @ x, 0.0))
        closing = ~held & (rates > np.append(np.zeros(size), ROUNDING * np.abs(rows) @ np.abs(step)))
        shares = np.where(closing, room / np.where(closing, rates, 1.0), math.inf)
        if shares[blocking := int(shares.argmin())] < 1:
            x = x + shares[blocking] * step
            if blocking < size:
                x[blocking] = (upper if step[blocking] > 0 else lower)[blocking]
            held[blocking], refined = True, False
            continue
        x, residual = np.clip(x + step, lower, upper), residual - change
        if norm(residual) < best * (1 - 4 * EPS):
            best, tried = float(norm(residual)), permanent.copy()
        pull = residual @ A / lengths
        normals = rows[working] / lengths
        sizes = column_lengths(normals[:, ~fixed].T)
        weights = least_squares(normals[:, ~fixed].T / sizes, pull[~fixed])
        pull -= weights / sizes @ normals
        urge = np.append(np.where(x <= lower, pull, -pull), np.zeros(len(rows)))
        urge[size:][working] = -weights
        urge[tried | ~held] = 0.0
        if urge.max() > 4 * EPS * norm(residual) and norm(residual) > EPS * norm(b):
            held[urge.argmax()], tried[urge.argmax()], refined = False, True, False
        elif refined:
            break
        else:
            refined = True  # one more step on this face removes the rounding of a long one
    return np.clip(_settled(x, ~fixed, rows[working], limits[working], lengths), lower, upper)


def _settled(x: Array, free: Array, rows: Array, limits: Array, lengths: Array) -> Array:
    """x back on its rows, from which long steps drift by their rounding."""
    x = x.copy()
    for units in (
        lengths[free],
        np.ones(free.sum()),
    ):  # the first disturbs the fit least, the second is surer
        drift = rows @ x - limits
        if np.all(np.abs(drift) <= ROUNDING * (np.abs(rows) @ np.abs(x) + np.abs(limits))):
            break
        scaled = rows[:, free] / units
        sizes = column_lengths(scaled.T)
        x[free] -= least_squares(scaled / sizes[:, None], drift / sizes, rcond=1e-10) / units
    return x
