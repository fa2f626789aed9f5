"""Least squares over a set: an exact method for each set, and the first-order methods."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import singledispatch, wraps

import numpy as np

from karush.problems.arrays import Array
from karush.problems.cones import MonotoneCone, SecondOrderCone
from karush.problems.constrained_least_squares import ConstrainedLeastSquares
from karush.problems.convex_set import ConvexSet
from karush.problems.errors import NotApplicable
from karush.problems.polyhedra import LinearRows, Polyhedron
from karush.problems.rounding import ROUNDING
from karush.problems.sets import Ball, Box, L1Ball, Simplex
from karush.problems.solution import Solution
from karush.reference.active_set import active_set
from karush.reference.first_order import SOLVER_STEPS, Composite, proximal_descent, subgradient_descent
from karush.reference.run import Run
from karush.reference.secular import BallFit, in_cone
from karush.reference.sets import EmptySet, projector

_WORTH_A_GUESS = 30  # columns, beyond which gradient steps find most of the active set more cheaply


def _solver(
    method: Callable[[ConstrainedLeastSquares, Run], Array],
) -> Callable[[ConstrainedLeastSquares, Run], Solution]:
    @wraps(method)
    def solve(problem: ConstrainedLeastSquares, run: Run) -> Solution:
        try:
            return run.finish(problem, {"x": method(problem, run)})
        except EmptySet as empty:
            return run.finish(problem, {"y": empty.ray}, "infeasible")

    return solve


@_solver
def exact(problem: ConstrainedLeastSquares, run: Run) -> Array:
    return _exact(problem.within, problem, run)


@_solver
def projected_gradient(problem: ConstrainedLeastSquares, run: Run) -> Array:
    composite, start, step = _composite(problem, run)
    return proximal_descent(composite, start, run, step=step, limit=run.patience(_limit(problem)))


@_solver
def accelerated(problem: ConstrainedLeastSquares, run: Run) -> Array:
    composite, start, step = _composite(problem, run)
    return proximal_descent(
        composite, start, run, step=step, limit=run.patience(_limit(problem)), accelerated=True
    )


@_solver
def subgradient(problem: ConstrainedLeastSquares, run: Run) -> Array:
    composite, start, _ = _composite(problem, run)
    return subgradient_descent(composite, start, run, limit=_limit(problem))


def _limit(problem: ConstrainedLeastSquares) -> int:
    """Each projection on a polyhedron is a solve of its own."""
    return SOLVER_STEPS // 10 if isinstance(problem.within, Polyhedron) else SOLVER_STEPS


def _composite(problem: ConstrainedLeastSquares, run: Run) -> tuple[Composite, Array, float]:
    """The problem, a feasible start, and the step 1/‖A‖²."""
    (A, b), nearest = problem.reduced, projector(problem.within)

    def loss(x: Array) -> float:
        residual = A @ x - b
        return float(0.5 * residual @ residual)

    composite = Composite(loss, lambda x: (A @ x - b) @ A, lambda point, step: nearest(point))
    curvature = np.linalg.eigvalsh(A @ A.T)[-1]
    return composite, _start(problem, run), 1 / float(curvature or 1.0)


def _start(problem: ConstrainedLeastSquares, run: Run) -> Array:
    return projector(problem.within)(np.zeros(problem.size) if run.start is None else run.start["x"])


def _guess(problem: ConstrainedLeastSquares, run: Run) -> Array:
    if problem.size <= _WORTH_A_GUESS or run.max_iter is not None:
        return _start(problem, run)
    composite, start, step = _composite(problem, run)
    return proximal_descent(
        composite, start, Run(time_limit=run.seconds_left, brief=True), step=step, accelerated=True
    )


@singledispatch
def _exact(within: ConvexSet, problem: ConstrainedLeastSquares, run: Run) -> Array:
    raise NotApplicable(f"no exact method for a {type(within).__name__} is known")


@_exact.register
def _ball(within: Ball, problem: ConstrainedLeastSquares, run: Run) -> Array:
    (A, b), middle = problem.reduced, np.broadcast_to(within.middle, problem.size)
    return middle + BallFit(A).solve(b - A @ middle, within.radius, run)[0]


@_exact.register
def _cone(within: SecondOrderCone, problem: ConstrainedLeastSquares, run: Run) -> Array:
    return in_cone(*problem.reduced, run)


@_exact.register
def _box(within: Box, problem: ConstrainedLeastSquares, run: Run) -> Array:
    return active_set(*problem.reduced, _guess(problem, run), run, lower=within.lower, upper=within.upper)


@_exact.register
def _rows(within: LinearRows, problem: ConstrainedLeastSquares, run: Run) -> Array:
    rows, limits = within.unit_rows
    return active_set(
        *problem.reduced, _start(problem, run), run, rows=rows, limits=limits, equal=within.equal
    )


@_exact.register
def _simplex(within: Simplex, problem: ConstrainedLeastSquares, run: Run) -> Array:
    x = _guess(problem, run)
    ones = np.ones((1, len(x)))
    return active_set(*problem.reduced, x, run, lower=0.0, rows=ones, limits=[within.total], equal=True)


@_exact.register
def _l1_ball(within: L1Ball, problem: ConstrainedLeastSquares, run: Run) -> Array:
    """In the positive and negative parts of x, the ball has one row."""
    (A, b), x = problem.reduced, _guess(problem, run)
    parts = np.maximum(np.append(x, -x), 0.0)
    ones = np.ones((1, len(parts)))
    parts = active_set(np.hstack([A, -A]), b, parts, run, lower=0.0, rows=ones, limits=[within.radius])
    return parts[: len(x)] - parts[len(x) :]


@_exact.register
def _monotone(within: MonotoneCone, problem: ConstrainedLeastSquares, run: Run) -> Array:
    """In the rises between neighbours, the cone is a box. They start from the most sensitive entry."""
    (A, b), x = problem.reduced, _guess(problem, run)
    anchor = int(problem.lengths.argmax())
    before, after = -A[:, :anchor].cumsum(axis=1), A[:, :anchor:-1].cumsum(axis=1)[:, ::-1]
    columns = np.column_stack([before, A.sum(axis=1), after])
    terms = (
        problem.lengths[:anchor].cumsum(),
        [problem.lengths.sum()],
        problem.lengths[:anchor:-1].cumsum()[::-1],
    )
    columns[:, np.linalg.norm(columns, axis=0) <= ROUNDING * np.concatenate(terms)] = 0.0  # they cancelled
    lower = np.insert(np.zeros(len(x) - 1), anchor, -math.inf)
    rises = active_set(columns, b, np.insert(np.diff(x), anchor, x[anchor]), run, lower=lower)
    below = -rises[:anchor][::-1].cumsum()[::-1]
    return rises[anchor] + np.concatenate([below, [0.0], rises[anchor + 1 :].cumsum()])
