"""L1 logistic regression, which CVXPY compiles to exponential cones."""

from __future__ import annotations

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from karush.formulations.model import Model
from karush.formulations.regression import require_size
from karush.problems.logistic_lasso import LogisticLasso


def direct(problem: LogisticLasso) -> Model:
    X, (n, p) = problem.X, problem.X.shape
    require_size(X.size)
    weights = np.ones(n) if problem.weights is None else problem.weights
    coef = cp.Variable(p, name="coef")
    # The solver works with the score at the mean row, which offsets in X leave well scaled.
    level = cp.Variable(name="level") if problem.intercept else cp.Constant(0.0)
    mean = X.mean(axis=0) if problem.intercept and not sp.issparse(X) else np.zeros(p)
    scores = (X - mean if mean.any() else X) @ coef + level
    counted = np.flatnonzero(weights)
    objective = weights[counted] @ cp.logistic(-cp.multiply(problem.y, scores)[counted])
    if problem.lam:
        objective += problem.lam * cp.norm1(coef)
    return Model(cp.Minimize(objective), coef=coef, intercept=level - mean @ coef)
