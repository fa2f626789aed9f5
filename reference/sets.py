"""The exact Euclidean projection on each set."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, singledispatch
from typing import Any

import numpy as np
import scipy.linalg as la
from numpy.linalg import norm

from karush.problems import arrays
from karush.problems.arrays import Array
from karush.problems.cones import MonotoneCone, SecondOrderCone
from karush.problems.convex_set import ConvexSet, checked_set
from karush.problems.errors import InputError, NotApplicable
from karush.problems.faces import negligible_pivot
from karush.problems.polyhedra import Affine, Halfspace, Polyhedron
from karush.problems.rounding import EPS, ROUNDING
from karush.problems.sets import Ball, Box, L1Ball, Simplex
from karush.reference.run import Run

Projector = Callable[[Array], Array]


class EmptySet(InputError):
    """`ray` is a y with Aᵀy = 0 and b·y < 0."""

    def __init__(self, ray: Array) -> None:
        super().__init__(ray)
        self.ray = ray

    def __str__(self) -> str:
        return f"the set is empty: no x satisfies rows {', '.join(map(str, np.flatnonzero(self.ray)[:20]))}"


def project(point: Any, onto: ConvexSet) -> Array:
    """The point of the set nearest to `point`. An empty set raises InputError, with the proof as `.ray`."""
    point = arrays.vector("point", point)
    run = Run()
    nearest = projector(checked_set("onto", onto, len(point), "point"), run)(point)
    if run.stopped_by:
        raise NotApplicable("the active-set method did not finish: the rows are too nearly dependent")
    return nearest


@singledispatch
def projector(onto: ConvexSet, run: Run | None = None) -> Projector:
    """The projection as a function, with any factorisation done once. `run` limits an iterative one."""
    raise NotApplicable(f"no projection on a {type(onto).__name__} is known")


@projector.register
def _ball(onto: Ball, run: Run | None = None) -> Projector:
    def nearest(point: Array) -> Array:
        outward = point - onto.middle
        distance = math.sqrt(outward @ outward)
        return point.copy() if distance <= onto.radius else onto.middle + outward * (onto.radius / distance)

    return nearest


@projector.register
def _box(onto: Box, run: Run | None = None) -> Projector:
    return lambda point: np.minimum(np.maximum(point, onto.lower), onto.upper)


@projector.register
def _simplex(onto: Simplex, run: Run | None = None) -> Projector:
    return partial(_lowered, total=onto.total)


@projector.register
def _l1_ball(onto: L1Ball, run: Run | None = None) -> Projector:
    def nearest(point: Array) -> Array:
        sizes = np.abs(point)
        return point.copy() if sizes.sum() <= onto.radius else np.sign(point) * _lowered(sizes, onto.radius)

    return nearest


def _lowered(point: Array, total: float) -> Array:
    """max(point − level, 0), at the level where it sums to `total` (Held, Wolfe and Crowder, 1974)."""
    if not total:
        return np.zeros(len(point))
    point = point - point.max()  # so that a far point's offset does not swamp the total
    highest = np.sort(point[point > -total])[::-1]
    level = ((highest.cumsum() - total) / np.arange(1, len(highest) + 1)).max()
    x = np.maximum(point - level, 0.0)
    if abs(excess := x.sum() - total) > 4 * EPS * total:  # the level's rounding is in every entry
        x = np.maximum(x - excess / np.count_nonzero(x) * (x > 0), 0.0)
        x *= total / x.sum()
    return x


@projector.register
def _second_order_cone(onto: SecondOrderCone, run: Run | None = None) -> Projector:
    def nearest(point: Array) -> Array:
        height, spread = point[0], math.sqrt(point[1:] @ point[1:])
        if spread <= abs(height):
            return point.copy() if height > 0 else np.zeros(len(point))
        x = point * ((height + spread) / (2 * spread))
        x[0] = (height + spread) / 2
        return x

    return nearest


@projector.register
def _monotone_cone(onto: MonotoneCone, run: Run | None = None) -> Projector:
    from karush.reference.pava import pava  # Numba is slow to import, and no other set needs it

    def nearest(point: Array) -> Array:
        # Pools' sums would round away the variation of data that lie far from zero.
        offset = point[0] if np.ptp(point) < 0.25 * abs(point[0]) else 0.0
        return pava(point - offset) + offset if offset else pava(point)

    return nearest


@projector.register
def _halfspace(onto: Halfspace, run: Run | None = None) -> Projector:
    (normal,), (limit,) = onto.unit_rows

    def nearest(point: Array) -> Array:
        if (excess := normal @ point - limit) <= 0:
            return point.copy()
        x = point - excess * normal
        return x - (normal @ x - limit) * normal  # the first step rounds at the size of a far point

    return nearest


@projector.register
def _affine(onto: Affine, run: Run | None = None) -> Projector:
    rows, limits = onto.unit_rows
    q, r, order = la.qr(rows.T, mode="economic", pivoting=True)
    rank = int(np.sum(np.abs(r.diagonal()) > negligible_pivot(rows.shape)))
    basis, triangle, kept = q[:, :rank], r[:rank, :rank], order[:rank]
    for row, shares in zip(order[rank:], la.solve_triangular(triangle, r[:rank, rank:]).T, strict=True):
        ray = _dependence(len(rows), row, kept, shares)
        if abs(ray @ limits) > 16 * ROUNDING * norm(ray) * norm(limits[ray != 0]):
            raise EmptySet(-np.sign(ray @ limits) * ray / onto.row_lengths)
    inverse, rows, limits = la.solve_triangular(triangle, basis.T).T, rows[kept], limits[kept]

    def nearest(point: Array) -> Array:
        for _ in range(3):  # iterative refinement
            point = point - inverse @ (rows @ point - limits)
        return point

    return nearest


def _dependence(count: int, row: int, others: Any, shares: Array) -> Array:
    """The weights that cancel a row against the others which make it up."""
    ray = np.zeros(count)
    ray[others], ray[row] = -shares, 1.0
    return np.where(np.abs(ray) > 4 * ROUNDING * np.abs(ray).max(), ray, 0.0)


@projector.register
def _polyhedron(onto: Polyhedron, run: Run | None = None) -> Projector:
    return lambda point: _dual_active_set(onto, point, run or Run())


def _dual_active_set(onto: Polyhedron, point: Array, run: Run) -> Array:
    """Goldfarb and Idnani (1983): enforce the most violated row, and drop rows whose multipliers reach zero."""
    rows, limits = onto.unit_rows
    x, weights, entering, weight = point.copy(), np.empty(0), -1, 0.0
    active: list[int] = []
    q, r = np.empty((len(x), 0)), np.empty((0, 0))  # the QR factors of the active normals
    allowance = ROUNDING * np.abs(limits)
    for _ in run.steps(20 * sum(rows.shape) + 100):
        if entering < 0:
            if active:  # steps round at the size of a far point, so settle x on its rows again
                x -= q @ la.solve_triangular(r, rows[active] @ x - limits[active], "T", check_finite=False)
            excess = rows @ x - limits - allowance - ROUNDING * np.abs(x).max() * rows.any(axis=1)
            excess[active] = 0.0
            entering, weight = int(excess.argmax()), 0.0
            run.record(objective=0.5 * norm(x - point) ** 2, residual=max(excess[entering], 0.0))
            if excess[entering] <= 0:
                break
        normal = rows[entering]
        parts = normal @ q
        direction = normal - q @ parts
        direction -= q @ (direction @ q)
        shares = la.solve_triangular(r, parts, check_finite=False) if active else parts
        length, excess = norm(direction), normal @ x - limits[entering]
        independent = length > negligible_pivot(x.shape) * max(float(norm(shares)), 1.0)
        full = excess / length**2 if independent else math.inf
        falling = np.flatnonzero(shares > 4 * ROUNDING * np.abs(shares).max(initial=1.0))
        ratios = weights[falling] / shares[falling]
        step = float(ratios.min(initial=full))
        if step == math.inf:
            ray = _dependence(len(rows), entering, active, shares)
            if ray @ limits < -16 * ROUNDING * ray @ np.abs(limits):
                raise EmptySet(ray / onto.row_lengths)
            allowance[entering], entering = (
                2 * np.maximum(excess, allowance[entering]),
                -1,
            )  # it was only rounding
            continue
        x -= step * independent * direction
        weights, weight = np.maximum(weights - step * shares, 0.0), weight + step
        if step == full:
            q = np.column_stack([q, direction / length])
            r = np.block([[r, parts[:, None]], [np.zeros((1, len(active))), length]])
            active, weights, entering = [*active, entering], np.append(weights, weight), -1
        else:
            leaving = falling[ratios.argmin()]
            q, r = la.qr_delete(q, r, leaving, which="col", check_finite=False)
            del active[leaving]
            q, r, weights = q[:, : len(active)], r[: len(active)], np.delete(weights, leaving)
    return x
