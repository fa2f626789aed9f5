"""Prove that a QP has no optimum. Each proof solves a linear program that always has one."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from karush.problems.arrays import Array
from karush.problems.rounding import EPS
from karush.reference.qp_path import follow_path
from karush.reference.qp_program import Point, Program
from karush.reference.run import Run

_TOL = 1e-12  # any looser, and weak curvature or nearly parallel rows would pass for a ray


def surely_feasible(program: Program, point: Point) -> bool:
    """Whether the violations are small beside the data, and not only beside a point far along a ray."""
    Ax = point.Ax
    violation = np.maximum(program.l - Ax, Ax - program.u) + EPS * point.rows
    # A point that has converged is on no ray, and may have the rounding that its own size brings.
    rounding = (1e-3 if point.error < 1e-11 else 1e-6) * program.floors[0]
    return bool(np.all(violation <= 1e-9 * np.abs(Ax) + rounding))


def surely_bounded(program: Program, point: Point) -> bool:
    """The same for stationarity, which leaves no room for a descent ray."""
    curved = program.curvature > 0
    if not program.couplings and not program.q[~curved].any():
        return True  # a sum of squares
    imbalance = np.abs(point.stationarity) + EPS * point.columns
    # No ray moves a variable that has both bounds, and a bound's multiplier absorbs a smaller imbalance.
    bounds, rows = program.bounds, slice(program.general, None)
    boxed = np.isfinite(program.u[rows] - program.l[rows])
    absorbed = np.bincount(bounds[0], np.where(boxed, np.inf, np.abs(bounds[1] * point.y[rows])), len(curved))
    imbalance[imbalance < absorbed] = 0.0
    return bool(not program.q.any() or imbalance.max() <= 1e-10 * np.abs(program.q).max())


def least_violation(program: Program, run: Run, careful: bool) -> tuple[Array | None, Array | None]:
    """(a feasible point, a Farkas ray), of which at most one is found, by minimising the summed violations."""
    m, n = program.A.shape
    if m == 0:
        return np.zeros(n), None
    identity = sp.eye_array(m)
    elastic = Program.linear(
        np.concatenate([np.zeros(n), np.ones(2 * m)]),
        sp.block_array(
            [[program.A, identity, -identity], [None, identity, None], [None, None, identity]],
            format="csr",
        ),
        np.concatenate([program.l, np.zeros(2 * m)]),
        np.concatenate([program.u, np.full(2 * m, np.inf)]),
    )
    point = follow_path(elastic, run, careful)
    x, y = point.x[:n], point.y[:m]
    for ray in _cleaned(y):
        bounds = program.pressed(ray)
        balanced = np.abs(ray @ program.A) <= _TOL * (np.abs(ray) @ abs(program.A))
        if balanced.all() and bounds @ ray < -1e-11 * (np.abs(bounds) + program.floors[0]) @ np.abs(ray):
            return None, ray
    nearest = program.point(x, y)
    Ax, margin = nearest.Ax, 1e-9 * nearest.rows
    return (x if np.all((program.l - margin <= Ax) & (Ax <= program.u + margin)) else None), None


def descent_ray(program: Program, run: Run, careful: bool) -> Array | None:
    """A direction with Pd = 0 and qᵀd < 0 that no bound blocks: the steepest in the unit box."""
    n = len(program.q)
    curved = program.P[np.flatnonzero(program.curvature)]
    rows = sp.vstack([program.A, sp.diags_array(1 / abs(curved).sum(axis=1)) @ curved], format="csr")
    l, u = (
        np.concatenate([np.where(np.isfinite(bound), 0.0, bound), np.zeros(curved.shape[0])])
        for bound in (program.l, program.u)
    )
    cone = Program.linear(
        program.q,
        sp.vstack([rows, sp.eye_array(n)], format="csr"),
        np.concatenate([l, -np.ones(n)]),
        np.concatenate([u, np.ones(n)]),
    )
    for ray in _cleaned(follow_path(cone, run, careful).x):
        drift, margin = rows @ ray, _TOL * (abs(rows) @ np.abs(ray))
        free = np.all((l - margin <= drift) & (drift <= u + margin))
        if free and program.q @ ray < -10 * _TOL * (np.abs(program.q) @ np.abs(ray)):
            return ray
    return None


def _cleaned(ray: Array) -> list[Array]:
    """The ray with less and less of its smallest entries taken for rounding."""
    return [np.where(np.abs(ray) > cut * np.abs(ray).max(), ray, 0.0) for cut in (1e-7, 1e-10, 1e-13, 0.0)]
