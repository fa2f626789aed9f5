"""Ridge regression as written, and by its dual."""

from __future__ import annotations

import cvxpy as cp

from karush.formulations.model import Model
from karush.formulations.regression import intercept_of, reduced_rows
from karush.problems.ridge import Ridge


def direct(problem: Ridge) -> Model:
    coef, intercept = cp.Variable(problem.X.shape[1], name="coef"), intercept_of(problem)
    loss = cp.sum_squares(reduced_rows(problem).residual(coef, intercept)) / 2
    return Model(cp.Minimize(loss + problem.lam / 2 * cp.sum_squares(coef)), coef=coef, intercept=intercept)


def dual(problem: Ridge) -> Model:
    """Maximise yᵀθ − ½‖θ‖² − ½‖u‖² with Xᵀθ = √lam·u. That constraint's multipliers are the coefficients."""
    rows = reduced_rows(problem).centred()
    theta, u = cp.Variable(len(rows.y), name="theta"), cp.Variable(problem.X.shape[1], name="u")
    constraints = {"stationary": rows.X.T @ theta - problem.lam**0.5 * u == 0}
    if rows.ones is not None:
        constraints["centred"] = rows.ones @ theta == 0
    objective = cp.Maximize(rows.y @ theta - cp.sum_squares(theta) / 2 - cp.sum_squares(u) / 2)
    return Model(
        objective,
        constraints,
        answer=lambda: {"coef": constraints["stationary"].dual_value},
        is_dual=True,
        theta=theta,
    )
