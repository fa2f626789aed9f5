"""The lasso by coordinate descent on working sets, finished by an exact solve on the support.

Working sets follow Massias, Gramfort and Salmon, "Celer" (2018).
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.linalg import norm
from scipy.linalg import lapack

from karush.problems.arrays import Array
from karush.problems.correction import Correction, affordable_attempts
from karush.problems.design import Design
from karush.problems.lasso import Lasso
from karush.problems.penalty import Penalty
from karush.problems.rounding import EPS, ROUNDING
from karush.problems.solution import Solution
from karush.reference.coordinate_epochs import descend
from karush.reference.run import Run

_FIRST_WORKING_SET = 48


def coordinate_descent(problem: Lasso, run: Run) -> Solution:
    design, penalty = problem.design, problem.penalty
    inner = design
    if run.start is None:
        coef, residual, correlations = np.zeros(design.width), problem.target, problem.correlations
    else:
        # A warm start is one of many on the same data, so it pays to compress tall data once.
        target = problem.target
        if not run.history and design.square is not None:
            inner, target = design.square, lapack.dtrtrs(design.square.X, problem.correlations, trans=1)[0]
        coef = np.array(run.start["coef"])
        residual = target - inner.times(coef)
        correlations = inner.correlations(residual)
    coef, condition = minimise(inner, penalty, coef, residual, correlations, run)
    if condition > (30 if design.X.size < 100_000 else 1e3) and not run.stopped_by:
        # Nearly dependent columns magnify the rounding in the correlations: refine with accurate ones.
        for _ in range(2):
            signs = _support_signs(coef, design, penalty)
            newton = Correction(design, penalty, coef, design.accurate_residual(problem.y, coef)[1], signs)
            newton.to_optimum(float(norm(problem.target - design.times(coef))), attempts=10)
            coef = coef + newton.step
    return run.finish(problem, problem.with_best_intercept(coef))


def minimise(
    design: Design, penalty: Penalty, coef: Array, residual: Array, correlations: Array, run: Run
) -> tuple[Array, float]:
    """Minimise ½‖residual − A·step‖² + penalty(coef + step). Also gives the support's condition number."""
    lengths = np.sqrt(design.norms**2 + penalty.l2)
    lengths[lengths == 0] = np.inf
    coef = np.where(design.norms > 0, np.maximum(coef, 0) if penalty.positive else coef, 0.0)
    negligible = EPS * norm(residual)
    condition, last_step, exact = 1.0, 0.0, False
    for _ in run.steps(1000):
        pull = correlations - penalty.l2 * coef
        violation = np.abs(penalty.imbalance(coef, pull, design.norms**2)) / lengths
        worst, size = violation.max(), norm(residual)
        if run.history:
            run.record(
                objective=0.5 * size**2 + penalty.value(coef),
                residual=worst,
                gap=_gap(penalty, coef, residual, correlations),
            )
        rounding = (
            4 * ROUNDING * (size + last_step) * np.maximum(design.offset_ratios * (coef != 0), 1)
            + EPS * negligible
        )
        if worst == 0 or (
            exact and (np.all(violation <= rounding) or (penalty.lam == 0 and size <= negligible))
        ):
            break

        support = int(np.count_nonzero(coef))
        entering = int(np.sum((coef == 0) & (violation > rounding)))
        stage = _eased(penalty, pull, coef, design)
        priority = np.where(
            coef != 0, np.inf, ((pull if penalty.positive else np.abs(pull)) - stage.lam) / lengths
        )
        working = working_set(np.where(design.norms > 0, priority, -np.inf), support, entering)
        # Solving the working set precisely is wasted while columns outside it still want to enter.
        exact = stage.lam == penalty.lam and entering <= support // 50
        step = np.zeros(design.width)
        step[working], stalled = descend(
            design, stage, working, coef, residual, correlations, (1e-3 if exact else 0.1) * worst
        )
        change = design.times(step)
        coef, residual = coef + step, residual - change
        correlations = design.correlations(residual)
        if exact or stalled or not penalty.has_kinks:
            newton = Correction(design, stage, coef, correlations, _support_signs(coef, design, penalty))
            exact = newton.on_support(affordable_attempts(design, coef)) and stage.lam == penalty.lam
            coef, residual, correlations = (
                coef + newton.step,
                residual - newton.fit_change,
                newton.correlations,
            )
            condition, last_step = (
                newton.condition,
                min(design.norms @ np.abs(newton.step), newton.condition**2 * size),
            )
    return coef, condition


def working_set(priority: Array, support: int, entering: int) -> Array:
    """The support, whose priority is infinite, and the columns nearest to entering it."""
    size = support + min(max(_FIRST_WORKING_SET, support), 2 * entering + support // 10 + 8)
    chosen = np.argpartition(-priority, size)[:size] if size < len(priority) else np.arange(len(priority))
    return np.sort(chosen[priority[chosen] > -np.inf])


def _eased(penalty: Penalty, pull: Array, coef: Array, design: Design) -> Penalty:
    """With more columns than rows a small lam is approached in stages, which keeps the support small."""
    if design.width <= design.rows or penalty.lam == 0:
        return penalty
    outside = (pull if penalty.positive else np.abs(pull))[coef == 0].max(initial=0.0)
    return replace(penalty, lam=max(penalty.lam, 0.1 * outside))


def _support_signs(coef: Array, design: Design, penalty: Penalty) -> Array:
    return np.sign(coef) if penalty.has_kinks else (design.norms > 0).astype(float)


def _gap(penalty: Penalty, coef: Array, residual: Array, correlations: Array) -> float:
    options = penalty.dual_gaps(coef, coef, correlations, ROUNDING * np.abs(correlations))
    return min(0.5 * (1 - factor) ** 2 * float(residual @ residual) + gap for factor, gap in options)
