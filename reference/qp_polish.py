"""Finish an interior point by solving exactly on the rows that it finds active."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from karush.problems.arrays import Array
from karush.problems.rounding import EPS, accurate_product
from karush.reference.qp_kernels import dot, multiply_with_terms
from karush.reference.qp_kkt import IGNORED, KKT
from karush.reference.qp_program import Point

EXACT = 1e-13
SOLVED = 1e-12
_NEAR = 1e-5
_UNDERFLOW = 1e-280


def polish(kkt: KKT, start: Point, side: Array, balance: float, rounds: int) -> Point:
    """The best point found, which may be `start`. `side` is +1 at u, −1 at l and 0 for a loose row.

    Each solve begins at the interior point, so what the active rows leave undetermined stays well inside.
    """
    program, best = kkt.program, start
    l, u = program.l, program.u
    equal = l == u
    fewest = 10 + 0.02 * len(l)  # a guess that needs more changes is not worth mending
    for _ in range(rounds):
        active = equal | (side != 0)
        target = np.where(active, np.where(side > 0, u, l), 0.0)
        kkt.factor(np.where(active, 0.0, IGNORED), balance)
        for solution in _solutions(kkt, start, target, active):
            x, y, is_second = solution
            x, y = _without_dust(x, program.floors[0]), _without_dust(y, program.floors[1])
            _hold_bounds(kkt, x, target, active)
            pulling = ~equal & (side * y < 0)
            candidate = _with_tails(kkt, program.point(x, np.where(pulling, 0.0, y)), target, active)
            if candidate.error < max(best.error, EXACT):
                best = candidate
            if candidate.error < EXACT:
                return best
            Ax, margin = candidate.Ax, EXACT * candidate.rows
            crossed = ~active * ((Ax > u + margin) * 1.0 - (Ax < l - margin))
            changes = np.count_nonzero(crossed) + np.count_nonzero(pulling)
            if changes:
                break
        if is_second and best.error < SOLVED:
            break
        if is_second and pulling.any():
            # The rows contradict each other slightly, so y ran along a ray. Release only the first to reach zero.
            reach = np.where(pulling, start.y / (start.y - y), np.inf)
            start = start._replace(y=start.y + max(reach.min(), 0.0) * (y - start.y))
            side = np.where(reach <= 1.01 * max(reach.min(), 0.0), 0.0, side)
            continue
        if not 0 < changes <= fewest:
            break
        fewest = fewest if kkt.pivoted else 2 + 0.7 * changes
        side = np.where(pulling, 0.0, side + crossed)
    return best


def _solutions(kkt: KKT, start: Point, target: Array, active: Array) -> Iterator[tuple[Array, Array, bool]]:
    """x and y on the active rows, and whether this is a second try, with the regularisation taken out.

    That is needed where rows are nearly dependent. Where they are exactly so, it chases rounding, and moves y
    far enough to change its signs. Pivoting needs so little regularisation that one try is enough.
    """
    program, n = kkt.program, kkt.n
    point = program.point(start.x, start.y * active)

    def moved(point: Point, refine: bool) -> tuple[Array, Array]:
        right, allowed = missing(point)
        step = kkt.solve(right, allowed) if refine else kkt.approximate(right)
        return point.x + step[:n], (point.y + step[n:]) * active

    def missing(point: Point) -> tuple[Array, Array]:
        right = np.concatenate((-point.stationarity, (target - point.Ax) * active))
        return right, 4 * EPS * np.concatenate((point.columns, point.rows))

    if kkt.pivoted:
        x, y = moved(program.point(*moved(point, True)), True)
        yield *(_sharpened(kkt, x, y, target, active) if program.curvature.any() else (x, y)), False
        return
    plain, error = point, np.inf
    for _ in range(4):
        plain = program.point(*moved(plain, False))
        before, error = error, np.abs(np.divide(*missing(plain))).max()
        if not 1 < error < 0.01 * before:
            break
    yield plain.x, plain.y, False
    point = program.point(*moved(point, True))
    # More digits cannot mend a wrong guess.
    yield *(moved(point, True) if _NEAR > point.errors.residual > 4 * EPS else (point.x, point.y)), True


def nearest_zero(kkt: KKT, point: Point) -> Point:
    """Where loose bounds have left x far out among equal optima, so that its terms cancel, a small one."""
    program, sizes = kkt.program, np.abs(point.x)
    uncancelled = abs(dot(program.q, point.x)) + np.abs(point.y * program.pressed(point.y)).sum()
    far = sizes.max() > 1e7 * program.floors[0] and dot(point.columns, sizes) > 1e4 * uncancelled
    if not (far and program.q.any() and point.error < 1e-8):
        return point
    small = polish(kkt, program.point(np.zeros(kkt.n), point.y), np.sign(point.y), 1.0, 8)
    return small if small.error < max(point.error, EXACT) else point


def _sharpened(kkt: KKT, x: Array, y: Array, target: Array, active: Array) -> tuple[Array, Array]:
    """Refine with residuals in twice the precision, which an ill-conditioned system needs for an accurate x.

    A singular system shows itself by steps that do not shrink, and is left as it was.
    """
    program, n = kkt.program, kkt.n
    point, first, constant = np.concatenate([x, y]), 0.0, np.concatenate([program.q, -target])
    for _ in range(4):
        right = -accurate_product(program.saddle, point, constant)
        right[n:] *= active
        step = kkt.solve(right, np.full(len(right), 1e-6 * np.abs(right).max() + 1e-300))
        step[n:] *= active
        point, size = point + step, np.abs(step[:n]).max()
        first = first or size
        if size <= max(1e-6 * first, EXACT * np.abs(x).max()):
            return point[:n], (point[n:] if first > EXACT * np.abs(x).max() else y)
    return x, y


def _hold_bounds(kkt: KKT, x: Array, target: Array, active: Array) -> None:
    general = kkt.program.general
    held = active[general:]
    x[kkt.variable[held]] = target[general:][held] / kkt.entry[held]


def _dust_level(sizes: Array, floor: float) -> float:
    return max(1e-12 * floor, 4 * EPS * min(sizes.sum() / max(len(sizes), 1), 10.0))


def _without_dust(values: Array, floor: float) -> Array:
    sizes = np.abs(values)
    return np.where(sizes < _dust_level(sizes, floor), 0.0, values)


def _with_tails(kkt: KKT, point: Point, target: Array, active: Array) -> Point:
    """A state that decays along a chain of equations is cut off as dust. Solving again from the cut regrows it.

    Real dust comes back too, but breaks its equations by all of their terms, and then the point stays as it was.
    """
    program, n, sizes = kkt.program, kkt.n, np.abs(point.x)
    if not (
        point.error < 1e-9 and np.any((sizes > 0) & (sizes < 1e3 * _dust_level(sizes, program.floors[0])))
    ):
        return point
    both, constants = np.concatenate([point.x, point.y]), np.concatenate([program.q, -target])
    counted, (product, terms) = np.concatenate([np.ones(n, bool), active]), np.empty((2, len(both)))
    for solves in range(6):
        multiply_with_terms(program.K, program.diagonal, both, 0, len(both), product, terms)
        missing = -(product + constants) * counted
        worst = np.max(np.abs(missing) / (terms + np.abs(constants) + _UNDERFLOW))
        if worst <= EXACT:
            regrown = program.point(both[:n], both[n:])
            return regrown if regrown.error < max(point.error, EXACT) else point
        if solves and not worst < 1e-3:
            break
        both += kkt.approximate(missing) * counted
        _hold_bounds(kkt, both, target, active)
    return point
