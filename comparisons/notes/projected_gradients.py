"""Projections, on every kind of convex set in the library, and the projected gradient method."""

from __future__ import annotations

import numpy as np
from numpy.linalg import norm
from numpy.random import Generator as Random

from karush.comparisons.derivations.prox import check_prox
from karush.comparisons.notes.checks import always, near
from karush.comparisons.notes.claim import Claim
from karush.comparisons.sets import SETS
from karush.problems.arrays import Array
from karush.problems.projection import Projection
from karush.problems.sets import Ball
from karush.reference.descent import projected_gradient, proximal_gradient
from karush.reference.sets import project

_ROUNDING = 1e-11


def scene(rng: Random) -> Projection:
    return Projection(3 * rng.normal(size=4), SETS[rng.choice(list(SETS))](rng, 4, 1.0))


def _members(p: Projection, rng: Random) -> Array:
    return np.array([project(point, p.onto) for point in 3 * rng.normal(size=(8, len(p.point)))])


def unique(p: Projection, rng: Random) -> Array:
    """Every other member is farther, by at least its squared distance from the projection."""
    nearest, members = project(p.point, p.onto), _members(p, rng)
    farther = norm(members - p.point, axis=1) ** 2 - norm(nearest - p.point) ** 2
    return farther >= norm(members - nearest, axis=1) ** 2 - _ROUNDING


def fixes_inside_points(p: Projection, rng: Random) -> bool:
    inside = _members(p, rng).mean(axis=0)
    return near(project(inside, p.onto), inside, _ROUNDING)


def lands_on_the_boundary(p: Projection) -> bool | None:
    nearest, room = project(p.point, p.onto), np.full(len(p.point), _ROUNDING)
    if near(nearest, p.point):
        return None
    outward = (p.point - nearest) / norm(p.point - nearest)
    return p.onto.holds(nearest, room) and not p.onto.holds(nearest + 1e-6 * outward, room)


def supporting_hyperplane(p: Projection, rng: Random) -> Array:
    nearest = project(p.point, p.onto)
    return (_members(p, rng) - nearest) @ (p.point - nearest) <= _ROUNDING


def one_nearest_in_two_discs(point: Array) -> bool:
    left, right = (project(point, Ball(1, [side, 0])) for side in (-2, 2))
    return not near(norm(left - point), norm(right - point)) or near(left, right)


def _indicator_prox(point: Array, step: float = 1.0) -> Array:
    return point / max(float(norm(point)), 1.0)


def same_iterates(data: tuple[Array, Array]) -> bool:
    """Of least squares in the unit ball."""
    A, b = data
    parts = (lambda x: norm(A @ x - b) ** 2 / 2, lambda x: (A @ x - b) @ A)
    x, step = np.zeros(A.shape[1]), float(1 / norm(A, 2) ** 2)
    projected = projected_gradient(*parts, Ball(), x, step=step, max_iter=5, iterates=True)
    proximal = proximal_gradient(*parts, _indicator_prox, x, step=step, max_iter=5, iterates=True)
    by_hand = [x := _indicator_prox(x - step * (A @ x - b) @ A) for _ in range(5)]
    return all(near(result.history["x"], by_hand, _ROUNDING) for result in (projected, proximal))


CLAIMS = [
    always("the projection on a closed convex set is unique", unique, scene, 60),
    always("it fixes inside points", fixes_inside_points, scene, 60),
    always("it puts outside points on the boundary", lands_on_the_boundary, scene, 60),
    always("it is orthogonal to a supporting hyperplane", supporting_hyperplane, scene, 60),
    always(
        "False: the projection on a union of two discs is unique",
        one_nearest_in_two_discs,
        lambda rng: rng.integers(-1, 2, 2).astype(float),
        100,
        holds=False,
    ),
    Claim(
        "x/max(‖x‖, 1) is the proximal map of the unit ball's indicator",
        lambda seed: check_prox(_indicator_prox, Ball(), seed=seed),
    ),
    always(
        "projected gradient is proximal gradient with an indicator",
        same_iterates,
        lambda rng: (rng.normal(size=(10, 5)), 5 * rng.normal(size=10)),
    ),
]
