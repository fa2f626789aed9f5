"""A linear or quadratic program as written."""

from __future__ import annotations

import cvxpy as cp
import numpy as np

from karush.formulations.model import Model
from karush.problems.problem import Values
from karush.problems.qp import QP


def direct(problem: QP) -> Model:
    A, l, u = problem.A, problem.l, problem.u
    x = cp.Variable(len(problem.q), name="x")
    objective = problem.q @ x + problem.r
    if problem.curvatures.any():
        objective += cp.quad_form(x, cp.psd_wrap(problem.P)) / 2
    equal, upper, lower = map(np.flatnonzero, (l == u, (l < u) & (u < np.inf), (l < u) & (l > -np.inf)))
    sides = {
        "equal": (equal, 1, lambda: A[equal] @ x == u[equal]),
        "upper": (upper, 1, lambda: A[upper] @ x <= u[upper]),
        "lower": (lower, -1, lambda: A[lower] @ x >= l[lower]),
    }
    constraints = {name: constraint() for name, (rows, _, constraint) in sides.items() if rows.size}

    def answer() -> Values:
        y = np.zeros(len(l))
        for name, constraint in constraints.items():
            rows, sign, _ = sides[name]
            y[rows] += sign * constraint.dual_value
        return {"x": x.value, "y": y}

    goal = cp.Maximize(-objective) if problem.negated else cp.Minimize(objective)
    return Model(goal, constraints, answer=answer, x=x)
