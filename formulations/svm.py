"""The SVM's primal, over explicit features, and its dual."""

from __future__ import annotations

import cvxpy as cp
import numpy as np

from karush.formulations.model import Model
from karush.formulations.regression import require_size
from karush.problems.arrays import Array, Matrix
from karush.problems.errors import NotApplicable
from karush.problems.problem import Values
from karush.problems.svm import SVM

_LARGEST_GRAM = 1000


def primal(problem: SVM) -> Model:
    """`scores` are the decision values, and `level` is the one at the centre of the rows."""
    features, t, counted = _features(problem), problem.signs, problem.counted
    w = cp.Variable(features.shape[1], name="coef" if problem.is_linear else "w")
    level = cp.Variable(name="level")
    scores = features @ w + level
    objective, constraints = cp.sum_squares(w) / 2, {}
    if problem.is_hard:
        slack = cp.Constant(np.zeros(len(t)))
    else:
        slack = cp.Variable(len(t), name="slack")
        objective += problem.upper @ slack
        constraints["slack_sign"] = slack >= 0
    constraints["margins"] = (cp.multiply(t, scores) + slack)[counted] >= 1
    parts = (
        {"coef": w, "intercept": level - problem.space.centre @ w}
        if problem.is_linear
        else {"intercept": level, "alpha": _expansion(features, t) @ w}
    )

    def answer() -> Values:
        alpha = _spread(problem, constraints["margins"].dual_value)
        return {name: part.value for name, part in parts.items()} | {"alpha": alpha}

    model = Model(cp.Minimize(objective), constraints, answer=answer, slack=slack, scores=scores, **parts)
    if not problem.is_linear:
        model.canonical["alpha"] = lambda alpha: _expansion(features, t) @ (features.T @ (t * alpha))
    return model


def dual(problem: SVM) -> Model:
    counted = problem.counted
    alpha = cp.Variable(len(counted), name="alpha")
    signed = cp.multiply(problem.signs[counted], alpha)
    if problem.is_linear:
        squared_norm = cp.sum_squares(_features(problem)[counted].T @ signed)
    else:
        squared_norm = cp.quad_form(signed, cp.psd_wrap(_gram(problem)[np.ix_(counted, counted)]))
    constraints = {"balance": cp.sum(signed) == 0, "sign": alpha >= 0}
    if not problem.is_hard:
        constraints["box"] = alpha <= problem.upper[counted]
    return Model(
        cp.Maximize(cp.sum(alpha) - squared_norm / 2),
        constraints,
        answer=lambda: {"alpha": _spread(problem, alpha.value)},
        is_dual=True,
        alpha=alpha,
    )


def _features(problem: SVM) -> Matrix:
    """Rows whose inner products are the kernel."""
    if problem.is_linear:
        require_size(problem.space.rows.size)
        return problem.space.rows
    sizes, directions = np.linalg.eigh(_gram(problem))
    kept = sizes >= np.finfo(float).eps * sizes[-1]
    return directions[:, kept] * np.sqrt(sizes[kept])


def _expansion(features: Matrix, signs: Array) -> Array:
    """The map from w to the least alpha with the same scores, since the kernel's features are orthogonal."""
    norms = (features**2).sum(axis=0)
    return signs[:, None] * features / np.where(norms > 0, norms, np.inf)


def _gram(problem: SVM) -> Array:
    if (rows := len(problem.y)) > _LARGEST_GRAM:
        raise NotApplicable(f"the kernel of {rows} rows is dense, and a model takes at most {_LARGEST_GRAM}")
    gram = problem.space.gram(np.arange(rows))
    return (gram + gram.T) / 2


def _spread(problem: SVM, multipliers: Array | None) -> Array | None:
    if multipliers is None:
        return None
    alpha = np.zeros(len(problem.y))
    alpha[problem.counted] = multipliers
    return alpha
