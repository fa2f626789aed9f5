"""The lasso three ways: as written, as a QP in (θ⁺, θ⁻), and by its dual."""

from __future__ import annotations

import cvxpy as cp
import numpy as np

from karush.formulations.model import Model
from karush.formulations.regression import intercept_of, reduced_rows
from karush.problems.arrays import Array
from karush.problems.errors import NotApplicable
from karush.problems.lasso import Lasso

_WIDEST_SPLIT = 500


def direct(problem: Lasso) -> Model:
    coef, intercept = cp.Variable(problem.X.shape[1], name="coef"), intercept_of(problem)
    objective = cp.sum_squares(reduced_rows(problem).residual(coef, intercept)) / 2
    if problem.lam:
        objective += problem.lam * cp.norm1(coef)
    if problem.l2:
        objective += problem.l2 / 2 * cp.sum_squares(coef)
    constraints = {"positive": coef >= 0} if problem.positive else {}
    return Model(cp.Minimize(objective), constraints, coef=coef, intercept=intercept)


def split_terms(problem: Lasso) -> tuple[Array, Array]:
    """H and f, with Φ = Xᵀ after weighting and centring. The elastic net adds l2·I to ΦΦᵀ."""
    if (p := problem.X.shape[1]) > _WIDEST_SPLIT:
        raise NotApplicable(f"H would be dense and {2 * p} × {2 * p}; the limit is {_WIDEST_SPLIT} features")
    rows = reduced_rows(problem).centred()
    Phi = rows.X.T
    gram = Phi @ Phi.T + problem.l2 * np.eye(p)
    H = np.block([[gram, -gram], [-gram, gram]])
    f = problem.lam - np.concatenate([Phi @ rows.y, -Phi @ rows.y])
    return H, f


def split_qp(problem: Lasso) -> Model:
    """Minimise ½xᵀHx + fᵀx over x = (θ⁺, θ⁻) ≥ 0. Its optimum is the lasso's less ½yᵀy."""
    H, f = split_terms(problem)
    p = len(f) // 2
    x = cp.Variable(2 * p, name="x")
    coef = x[:p] - x[p:]
    constraints = {"nonnegative": x >= 0} | ({"positive": x[p:] == 0} if problem.positive else {})
    objective = cp.quad_form(x, cp.psd_wrap(H)) / 2 + f @ x
    return Model(cp.Minimize(objective), constraints, answer=lambda: {"coef": coef.value}, x=x, coef=coef)


def dual(problem: Lasso) -> Model:
    """Maximise yᵀθ − ½‖θ‖² with |Xᵀθ| ≤ lam. The multipliers of the two sides are θ⁺ and θ⁻."""
    rows = reduced_rows(problem).centred()
    theta = cp.Variable(len(rows.y), name="theta")
    objective, pull = rows.y @ theta - cp.sum_squares(theta) / 2, rows.X.T @ theta
    if problem.l2:  # the elastic net is a lasso with the extra rows √l2·I, and these are their residuals
        extra = cp.Variable(problem.X.shape[1], name="theta_ridge")
        objective, pull = objective - cp.sum_squares(extra) / 2, pull + np.sqrt(problem.l2) * extra
    constraints = {"above": pull <= problem.lam}
    if not problem.positive:
        constraints["below"] = -pull <= problem.lam
    if rows.ones is not None:
        constraints["centred"] = rows.ones @ theta == 0

    def answer() -> dict[str, Array]:
        return {
            "coef": constraints["above"].dual_value
            - (0 if problem.positive else constraints["below"].dual_value)
        }

    return Model(cp.Maximize(objective), constraints, answer=answer, is_dual=True, theta=theta)
