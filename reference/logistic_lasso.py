"""L1 logistic regression by proximal Newton (Lee, Sun and Saunders, 2014).

Each step minimises the loss's quadratic model, which is a weighted lasso, and then backtracks.
"""

from __future__ import annotations

import numpy as np
from numpy.linalg import norm
from scipy.special import expit

from karush.problems.arrays import Array
from karush.problems.logistic_lasso import LogisticLasso, Quadratic
from karush.problems.penalty import Penalty
from karush.problems.rounding import ROUNDING
from karush.problems.solution import Solution
from karush.reference.coordinate_epochs import descend
from karush.reference.lasso import minimise, working_set
from karush.reference.run import Run

# Convergence is quadratic, so after a full step this short the error is at rounding level.
_LAST_STEP = 1e-6
_NEAR = 1e-3


def proximal_newton(problem: LogisticLasso, run: Run) -> Solution:
    design, penalty = problem.design, problem.penalty
    coef = np.zeros(design.width) if run.start is None else np.where(design.norms > 0, run.start["coef"], 0.0)
    scores = design.centred_times(coef) + problem.best_level(coef)
    lengths = np.where(design.norms > 0, design.norms, np.inf)
    objective, moved = problem.loss(scores) + penalty.value(coef), np.inf
    stalled = False
    for _ in run.steps(200):
        correlations = problem.correlations(scores)
        rounding = (
            1e3
            * ROUNDING
            * norm(design.root * expit(-problem.y * scores))
            * np.maximum(design.offset_ratios, 1)
        )
        violation = (
            np.abs(
                np.where(coef == 0, penalty.excess(correlations), correlations - penalty.lam * np.sign(coef))
            )
            / lengths
        )
        run.record(objective=objective, residual=violation.max())
        entering = int(np.sum((coef == 0) & (violation > rounding)))
        if not design.norms.any() or (moved <= _LAST_STEP and not entering):
            break
        if penalty.lam == 0 and np.all((problem.y * scores > 0) | (design.weights == 0)):
            message = "the classes can be separated, so the loss falls for ever"
            return run.finish(problem, problem.with_best_intercept(coef), "inaccurate", message)

        priority = np.where(coef != 0, np.inf, (np.abs(correlations) - penalty.lam) / lengths)
        working = working_set(
            np.where(design.norms > 0, priority, -np.inf), int(np.count_nonzero(coef)), entering
        )
        model = Quadratic(problem, scores, working)
        old = coef[working]
        # A few epochs do while the steps are long or the support is changing. The last steps are exact.
        is_exact = stalled or moved <= _NEAR or not penalty.has_kinks
        if is_exact:
            inner = Run(max_iter=20, time_limit=run.seconds_left)
            step = minimise(model.design, penalty, old, model.residual, model.correlations, inner)[0] - old
        else:
            step, stalled = _rough_step(model, penalty, old, 0.1 if entering else 0.01)
        change = model.score_change(step)

        slope = penalty.change(old, step) - design.weights @ (problem.y * model.misfit * change)
        length = 1.0
        while True:
            trial = problem.loss(scores + length * change) + penalty.value(old + length * step)
            if trial <= objective * (1 + ROUNDING) + 1e-4 * length * slope or length < 1e-12:
                break
            length /= 2
        coef[working], scores, objective = old + length * step, scores + length * change, trial
        moved = np.abs(change[design.weights > 0]).max()
        if not is_exact:
            moved = max(moved, 2 * _LAST_STEP)  # a rough step can be short without being near the optimum
    return run.finish(problem, problem.with_best_intercept(coef))


def _rough_step(model: Quadratic, penalty: Penalty, coef: Array, share: float) -> tuple[Array, bool]:
    """Coordinate descent until the model's KKT violation has shrunk to this share. Also says if it stalled."""
    design, step = model.design, np.zeros(len(coef))
    used = np.flatnonzero(design.norms)
    if not used.size:
        return step, True
    violation = penalty.imbalance(coef, model.correlations, design.norms**2)[used] / design.norms[used]
    tol = share * np.abs(violation).max()
    step[used], stalled = descend(design, penalty, used, coef, model.residual, model.correlations, tol)
    return step, stalled
