"""Projection, by the squared distance and by the distance itself."""

from __future__ import annotations

import cvxpy as cp

from karush.formulations.model import Model
from karush.formulations.sets import constraints
from karush.problems.projection import Projection


def direct(problem: Projection) -> Model:
    x = cp.Variable(problem.size, name="x")
    return Model(cp.Minimize(cp.sum_squares(x - problem.point) / 2), constraints(problem.onto, x), x=x)


def distance(problem: Projection) -> Model:
    """The same minimiser, and a sharp minimum where the point is on the boundary and the square is flat."""
    x = cp.Variable(problem.size, name="x")
    return Model(cp.Minimize(cp.norm2(x - problem.point)), constraints(problem.onto, x), x=x)
