"""Least squares over a set, by the squared misfit and by the misfit itself."""

from __future__ import annotations

import cvxpy as cp

from karush.formulations.model import Model
from karush.formulations.sets import constraints
from karush.problems.constrained_least_squares import ConstrainedLeastSquares


def direct(problem: ConstrainedLeastSquares) -> Model:
    x = cp.Variable(problem.size, name="x")
    return Model(
        cp.Minimize(cp.sum_squares(problem.A @ x - problem.b) / 2), constraints(problem.within, x), x=x
    )


def distance(problem: ConstrainedLeastSquares) -> Model:
    """The same minimisers, and a sharp minimum at an exact fit, where the square is flat."""
    x = cp.Variable(problem.size, name="x")
    return Model(cp.Minimize(cp.norm2(problem.A @ x - problem.b)), constraints(problem.within, x), x=x)
