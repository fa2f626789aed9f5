"""Isotonic regression: pooling for a free value at each x, and an active-set method for thresholds."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.linalg import lapack

from karush.problems.arrays import Array
from karush.problems.errors import NotApplicable
from karush.problems.isotonic import Isotonic
from karush.problems.rounding import ROUNDING
from karush.problems.solution import Solution
from karush.reference import qp
from karush.reference.pava import pava
from karush.reference.run import Run

_MOST_THRESHOLDS = 2000  # each step frees one slope and costs O(K)


def pool_adjacent_violators(problem: Isotonic, run: Run) -> Solution:
    if problem.grid is not None:
        raise NotApplicable("pooling fits a free value to each distinct x, which is not the model with knots")
    # Sums are taken about a y of the data, so that an offset costs no digits.
    anchor = problem.y[0 if problem.weights is None else problem.weights.argmax()]
    early = anchor if problem.ties.count < len(problem.y) else 0.0  # tied rows are summed before pooling
    means, totals = problem.ties.means(problem.y - early if early else problem.y, problem.weights)
    pooled = partial(pava, direction=problem.directions[0], anchor=anchor - early)
    if totals is None or totals.all():
        levels = pooled(means, totals, out=None if means is problem.y else means)
    else:  # an x with no weight may take any monotone value: the one before it
        counted = totals > 0
        levels = pooled(means[counted], totals[counted])[np.maximum(np.cumsum(counted) - 1, 0)]
    if early:
        levels += early
    return run.finish(problem, problem.complete({"levels": levels}))


def active_set(problem: Isotonic, run: Run) -> Solution:
    """Lawson and Hanson's method on the slopes. Thresholds joined by zero slopes form a pool with one level.

    A slope is freed only if that lowers the loss, so the pools' equations are never singular, even
    where intervals hold no data.
    """
    if problem.grid is None or problem.x.ndim > 1 or problem.grid.shape[0] > _MOST_THRESHOLDS:
        raise NotApplicable(f"it takes one predictor with up to {_MOST_THRESHOLDS} knots")
    P, direction = problem.program.P, problem.directions[0]
    assert P is not None
    diagonal, beside, target = P.diagonal(), P.diagonal(1), -direction * problem.program.q
    free, barred = np.zeros(len(beside), dtype=bool), np.zeros(len(beside), dtype=bool)
    levels = _pooled_levels(diagonal, beside, target, free)
    for _ in run.steps(20 * len(diagonal)):
        # A slope's multiplier is the pull of all the levels before it.
        multipliers = np.where(free | barred, 0.0, np.cumsum(target - P @ levels)[:-1])
        if run.history:
            fit = problem.complete({"levels": problem.original(direction * levels)})
            run.record(objective=problem.objective(fit), residual=-multipliers.min())
        if multipliers.min() >= -ROUNDING:
            break
        freed = multipliers.argmin()
        free[freed] = True
        trial = _pooled_levels(diagonal, beside, target, free)
        if not trial[freed + 1] > trial[freed]:  # the multiplier was rounding
            free[freed], barred[freed] = False, True
            continue
        while (falling := np.flatnonzero(np.diff(trial) < 0)).size:
            now, then = np.diff(levels)[falling], np.diff(trial)[falling]
            reach = now / (now - then)
            levels = levels + reach.min() * (trial - levels)
            free[falling[reach.argmin()]] = False
            trial = _pooled_levels(diagonal, beside, target, free)
        levels, barred[:] = trial, False
    seen = diagonal > 0  # a threshold that no row touches lies on the line between its neighbours
    levels[~seen] = np.interp(problem.thresholds[~seen], problem.thresholds[seen], levels[seen])
    return run.finish(problem, problem.complete({"levels": problem.original(direction * levels)}))


def _pooled_levels(diagonal: Array, beside: Array, target: Array, free: Array) -> Array:
    """Least squares with one level for each pool. The equations stay tridiagonal. NaN if they are singular."""
    pool = np.concatenate([[0], np.cumsum(free)])
    masses = np.bincount(pool, diagonal + np.append(2 * beside * ~free, 0))
    if len(masses) == 1:
        return np.full(len(pool), target.sum() / masses[0])
    *_, levels, singular = lapack.dptsv(masses, beside[free], np.bincount(pool, target))
    return np.full(len(pool), np.nan) if singular else levels[pool]


def interior_point(problem: Isotonic, run: Run) -> Solution:
    """The general QP solver, for grids of several predictors."""
    if problem.grid is None:
        raise NotApplicable("it takes the model with knots")
    found = qp.interior_point(problem.program, run)
    levels = problem.original(found["x"]).reshape(problem.level_shape)
    return run.finish(problem, problem.complete({"levels": levels}), found.status, found.message)
