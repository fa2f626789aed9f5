"""A smooth program as written."""

from __future__ import annotations

import cvxpy as cp
import numpy as np

from karush.formulations.model import Model
from karush.problems.errors import NotApplicable
from karush.problems.problem import Values
from karush.problems.smooth import LogSumExp, NegativeEntropy, NegativeLogSum, Quadratic, Smooth
from karush.problems.smooth_program import ConvexProgram


def direct(problem: ConvexProgram) -> Model:
    form = problem.form
    x = cp.Variable(form.objective.dim, name="x")
    linear = [i for i in range(len(form.h)) if i not in form.curved]
    constraints = {f"constraint_{i}": expression(f, x) <= 0 for i, f in form.curved.items()}
    if linear:
        constraints["linear"] = form.G[linear] @ x <= form.h[linear]
    if len(form.b):
        constraints["equalities"] = form.A @ x - form.b == 0

    def answer() -> Values:
        lam = np.zeros(len(form.h))
        for i in form.curved:
            lam[i] = np.ravel(constraints[f"constraint_{i}"].dual_value)[0]
        if linear:
            lam[linear] = constraints["linear"].dual_value
        nu = constraints["equalities"].dual_value if len(form.b) else np.zeros(0)
        return {"x": x.value, "lam": lam, "nu": nu}

    return Model(cp.Minimize(expression(form.objective, x)), constraints, answer=answer, x=x)


def expression(f: Smooth, x: cp.Variable) -> cp.Expression:
    match f:
        case Quadratic(P=None):
            return f.q @ x + f.r
        case Quadratic():
            return cp.sum_squares(_root(f.hessian(f.q)) @ x) / 2 + f.q @ x + f.r
        case NegativeEntropy():
            return f.r - cp.sum(cp.entr(x))
        case LogSumExp():
            return cp.log_sum_exp(f.A @ x + f.b)
        case NegativeLogSum():
            return f.r - cp.sum(cp.log(f.b - f.A @ x))
    if f.cvxpy is None:
        raise NotApplicable("a Smooth function was given no CVXPY form")
    return f.cvxpy(x)


def _root(P: np.ndarray) -> np.ndarray:
    """R with RᵀR = P. CVXPY's own factorisation drops pivots that are small only because of their units."""
    units = np.sqrt(np.where(P.diagonal() > 0, P.diagonal(), 1.0))
    eigenvalues, vectors = np.linalg.eigh(P / units / units[:, None])
    kept = eigenvalues > 1e-15 * eigenvalues.max()
    return (vectors[:, kept] * np.sqrt(eigenvalues[kept])).T * units * (P.diagonal() > 0)
