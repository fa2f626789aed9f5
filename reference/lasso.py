"""The lasso by coordinate descent on working sets, finished by an exact solve on the support.

Working sets follow Massias, Gramfort and Salmon, "Celer" (2018).
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from karush.problems.arrays import Array
from karush.problems.correction import Correction, affordable_attempts
from karush.problems.design import Design
from karush.problems.lasso import Lasso
from karush.problems.penalty import Penalty
from karush.problems.rounding import EPS, ROUNDING, length
from karush.problems.solution import Solution
from karush.problems.threads import threads_in
from karush.reference.column_kernels import violations
from karush.reference.coordinate_epochs import Subproblem, descend, terms_of
from karush.reference.run import Run
from karush.reference.screening import Screen

_FIRST_WORKING_SET = 48


@threads_in("slices")
def coordinate_descent(problem: Lasso, run: Run) -> Solution:
    design, penalty = problem.design, problem.penalty
    if run.start is None:
        coef, residual, correlations = np.zeros(design.width), problem.target, problem.correlations
    else:
        coef = np.where(
            design.norms > 0, np.maximum(run.start["coef"], 0 if penalty.positive else -np.inf), 0.0
        )
        residual = problem.target - design.times(coef)
        correlations = design.correlations(residual)
    coef, condition = minimise(design, penalty, coef, residual, correlations, run)
    if condition > (1e3 if design.is_large else 30) and not run.stopped_by:
        # Nearly dependent columns magnify the rounding in the correlations: refine with accurate ones.
        for _ in range(2):
            signs = _support_signs(coef, design, penalty)
            newton = Correction(design, penalty, coef, design.accurate_residual(problem.y, coef)[1], signs)
            newton.to_optimum(length(problem.target - design.times(coef)), attempts=10)
            coef = coef + newton.step
    return run.finish(problem, problem.with_best_intercept(coef))


def minimise(
    design: Design,
    penalty: Penalty,
    coef: Array,
    residual: Array,
    correlations: Array,
    run: Run,
    *,
    is_near: bool = False,
) -> tuple[Array, float]:
    """Minimise ½‖residual − A·step‖² + penalty(coef + step). Also gives the support's condition number.

    From a `coef` that `is_near` the minimum, the exact solve comes first.
    """
    coef = np.where(design.norms > 0, coef, 0.0)
    screen = Screen(design, penalty.lam, (residual, correlations))
    negligible = EPS * length(residual)
    condition, last_step, exact, stalled = 1.0, 0.0, False, False
    for _ in run.steps(1000):
        violation = violations_of(penalty, coef, correlations, design.norms)
        worst, size = max(violation.max(), 0.0), length(residual)
        if run.history:
            run.record(
                objective=0.5 * size**2 + penalty.value(coef),
                residual=worst,
                gap=_gap(penalty, coef, residual, correlations),
            )
        outside = coef == 0
        support = (~outside).nonzero()[0]
        rounding = 4 * ROUNDING * (size + last_step) + EPS * negligible
        entering = int(np.count_nonzero(outside & (violation > rounding)))
        is_fitted = size <= negligible if penalty.l2 else size <= 16 * negligible
        if worst == 0 or (penalty.lam == 0 and is_fitted and (exact or not penalty.l2)):
            break
        if exact and not entering and (violation[support] <= rounding * design.offset_ratios[support]).all():
            break

        stage = _eased(penalty, correlations, outside, design)
        priority = violation if stage is penalty else violations_of(stage, coef, correlations, design.norms)
        working = working_set(priority, support, entering, design)
        # Solving the working set precisely is wasted while columns outside it still want to enter.
        exact = stage is penalty and (entering <= len(support) // 50 or len(working) == design.width)
        if entering or not is_near:
            part = Subproblem.of(design, screen.columns, working, screen.exact(working))
            if exact:
                part.gram_cost = 0  # the exact solve will need it anyway
            step, stalled = descend(part, stage, coef[working], (1e-3 if exact else 0.1) * worst)
            coef[working] += step
            residual = residual - design.root * part.centred_times(step)
            correlations = screen.at(residual, coef)
        is_near = False
        if exact or stalled or not penalty.has_kinks:
            signs, after = _support_signs(coef, design, penalty), partial(_after, screen, residual, coef)
            newton = Correction(design, stage, coef, correlations, signs, after, is_hasty=penalty.lam > 0)
            exact = newton.on_support(affordable_attempts(design, coef)) and stage is penalty
            coef, residual = coef + newton.step, residual - newton.fit_change
            correlations, condition = newton.correlations, newton.condition
            last_step = min(float(design.norms @ np.abs(newton.step)), condition**2 * size)
    return coef, condition


def _after(screen: Screen, residual: Array, coef: Array, fit_change: Array) -> Array:
    return screen.at(residual - fit_change, coef)


def violations_of(penalty: Penalty, coef: Array, correlations: Array, norms: Array) -> Array:
    return violations(coef, correlations, norms, *terms_of(penalty))


def working_set(priority: Array, support: Array, entering: int, design: Design) -> Array:
    """The support, and the columns nearest to entering it. It overwrites `priority`."""
    held = len(support)
    # An epoch should be well short of a pass over X.
    first = max(_FIRST_WORKING_SET, min(design.width // 16, design.rows // 8))
    size = held + min(max(first, held), 2 * entering + held // 10 + (8 if entering else 1))
    priority[support] = np.inf
    if size >= len(priority):
        return (priority > -np.inf).nonzero()[0]
    # Selecting among all is slow where there are many, so a sample sets a bar that usually leaves enough.
    sample = np.sort(priority[::32])
    among = (priority >= sample[-min(size // 16 + 16, len(sample))]).nonzero()[0]
    among = among if len(among) >= size else np.arange(len(priority))
    chosen = among[priority[among].argpartition(-size)[-size:]]
    return np.sort(chosen[priority[chosen] > -np.inf])


def _eased(penalty: Penalty, correlations: Array, outside: Array, design: Design) -> Penalty:
    """With more columns than rows a small lam is approached in stages, which keeps the support small."""
    if design.width <= design.rows or penalty.lam == 0:
        return penalty
    lam = 0.1 * ((correlations if penalty.positive else np.abs(correlations)) * outside).max()
    return replace(penalty, lam=lam) if lam > penalty.lam else penalty


def _support_signs(coef: Array, design: Design, penalty: Penalty) -> Array:
    return np.sign(coef) if penalty.has_kinks else (design.norms > 0).astype(float)


def _gap(penalty: Penalty, coef: Array, residual: Array, correlations: Array) -> float:
    options = penalty.dual_gaps(coef, coef, correlations, ROUNDING * np.abs(correlations))
    return min(0.5 * (1 - factor) ** 2 * float(residual @ residual) + gap for factor, gap in options)
