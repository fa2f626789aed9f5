"""L1 logistic regression by proximal Newton (Lee, Sun and Saunders, 2014).

Each step minimises the loss's quadratic model, which is a weighted lasso, and then backtracks.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from karush.problems.arrays import Array
from karush.problems.gram import gram_of
from karush.problems.logistic_lasso import LogisticLasso, Quadratic, expit
from karush.problems.rounding import ROUNDING, length
from karush.problems.solution import Solution
from karush.problems.threads import threads_in
from karush.reference.column_kernels import weighted_moments
from karush.reference.coordinate_epochs import Subproblem, descend
from karush.reference.lasso import minimise, violations_of, working_set
from karush.reference.run import Run
from karush.reference.screening import Screen

# Convergence is quadratic, so after a full step this short the error is at rounding level.
_LAST_STEP = 1e-6
_NEAR = 1e-5


@threads_in("slices")
def proximal_newton(problem: LogisticLasso, run: Run) -> Solution:
    design, penalty, y = problem.design, problem.penalty, problem.y
    coef = np.zeros(design.width) if run.start is None else np.where(design.norms > 0, run.start["coef"], 0.0)
    scores = design.centred_times(coef) + problem.best_level(coef)
    coarseness = 1e3 * ROUNDING * np.maximum(design.offset_ratios, 1)
    objective, moved, stalled = problem.loss(scores) + penalty.value(coef), np.inf, False
    screen, worst = Screen(design, penalty.lam), 0.0
    # Where rows can be fitted one by one, the model is too poor to be worth minimising well while steps gain much.
    is_far = may_separate = design.sparse or 2 * design.width > design.rows
    for _ in run.steps(200):
        misfit = expit(-y * scores)
        residual = design.root * y * misfit
        violation = violations_of(penalty, coef, screen.at(residual, coef), design.norms)
        last_worst, worst = worst, max(float(violation.max()), 0.0)
        run.record(objective=objective, residual=worst)
        entering = int(np.count_nonzero((coef == 0) & (violation > length(residual) * coarseness)))
        if not design.norms.any() or (moved <= _LAST_STEP and not entering):
            break
        if penalty.lam == 0 and np.all((y * scores > 0) | (design.weights == 0)):
            message = "the classes can be separated, so the loss falls for ever"
            return run.finish(problem, problem.with_best_intercept(coef), "inaccurate", message)

        working = working_set(violation, (coef != 0).nonzero()[0], entering, design)
        old, slopes = coef[working], design.root * residual
        # A few epochs do while the steps are long or the support is changing. The last steps are exact.
        # Steps shrink as the violation does, which foretells the last one.
        is_last = last_worst > 0 and 4 * moved * worst < _LAST_STEP * last_worst
        is_exact = stalled or moved <= _NEAR or is_last or not penalty.has_kinks
        if is_exact:
            step, change = _exact_step(problem, scores, working, old, run, is_near=not stalled)
        else:
            share = 0.1 if entering > len(old) // 50 else min(max(moved, 1e-3), 0.03)
            step, change, stalled = _rough_step(problem, misfit, slopes, screen, working, old, share, is_far)

        moved = np.abs(change[design.weights > 0] if design.weighted else change).max()
        along = partial(_objective_along, problem, scores, change, old, step)
        before, slope = objective, penalty.change(old, step) - slopes @ change
        part, objective = _line_search(along, before, slope, moved > 1)
        # Far off, the epochs are cut short on purpose, which is no stall unless they could not move.
        stalled &= is_exact or not is_far or moved == 0
        is_far = may_separate and before - objective > 1e-3 * before
        coef[working], scores = old + part * step, scores + part * change
        if not is_exact:
            moved = max(moved, 2 * _LAST_STEP)  # a rough step can be short without being near the optimum
    return run.finish(problem, problem.with_best_intercept(coef))


def _objective_along(
    problem: LogisticLasso, scores: Array, change: Array, coef: Array, step: Array, part: float
) -> float:
    return problem.loss(scores + part * change) + problem.penalty.value(coef + part * step)


def _line_search(
    along: Callable[[float], float], before: float, slope: float, is_long: bool
) -> tuple[float, float]:
    """The part of the step to take, and the objective there. The curvature fades along a long step, so try double."""
    part, after = 1.0, along(1.0)
    if is_long and (doubled := along(2.0)) < min(after, before + 2e-4 * slope):
        return 2.0, doubled
    while not after <= before * (1 + ROUNDING) + 1e-4 * part * slope and part >= 1e-12:
        part /= 2
        after = along(part)
    return part, after


def _exact_step(
    problem: LogisticLasso, scores: Array, working: Array, coef: Array, run: Run, is_near: bool
) -> tuple[Array, Array]:
    """The step to the model's minimum, and its change in the scores."""
    model, inner = Quadratic(problem, scores, working), Run(max_iter=20, time_limit=run.seconds_left)
    start = coef, model.residual, model.correlations
    step = minimise(model.design, problem.penalty, *start, inner, is_near=is_near)[0] - coef
    return step, model.score_change(step)


def _rough_step(
    problem: LogisticLasso,
    misfit: Array,
    slopes: Array,
    screen: Screen,
    working: Array,
    coef: Array,
    share: float,
    is_far: bool,
) -> tuple[Array, Array, bool]:
    """Coordinate descent until the model's KKT violation has shrunk to this share. Also says if it stalled."""
    design, penalty = problem.design, problem.penalty
    # A badly misclassified row has almost no curvature, and would ask for an endless step.
    weights = design.weights * (misfit * np.maximum(1 - misfit, 0.1 if is_far else 1e-10) + 1e-200)
    sums, raw = weighted_moments(screen.columns, working, weights)
    total, level, pulls = float(weights.sum()), 0.0, screen.exact(working)
    shift = sums * (design.intercept / total)
    squares = raw - sums * shift
    if not (squares > 1e-8 * raw).all():  # the rows that still count leave a column constant
        return np.zeros(len(coef)), np.zeros(design.rows), True
    if design.intercept:
        level = slopes.sum() / total
        pulls -= level * (sums - total * design.shift[working])

    gram = partial(gram_of, design.stored, weights, working, shift)
    if design.stored.size * len(working) < 50_000 * design.width:
        # The epochs cost less than the Python around them, so they may as well be thorough.
        share = min(share, 1e-3)
    tol = share * max(violations_of(penalty, coef, pulls, np.sqrt(squares)).max(), 0.0)
    part = Subproblem(
        design, screen.columns, working, weights, total, shift, squares, pulls, gram, len(working) // 12
    )
    step, stalled = descend(part, penalty, coef, tol, 2 if is_far else 50)
    return step, part.centred_times(step) + level, stalled
