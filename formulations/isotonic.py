"""Isotonic regression as written: least squares over monotone levels."""

from __future__ import annotations

import cvxpy as cp
import numpy as np

from karush.formulations.model import Model
from karush.problems.errors import NotApplicable
from karush.problems.isotonic import Isotonic

_MOST_ROWS = 300_000


def direct(problem: Isotonic) -> Model:
    if len(problem.y) > _MOST_ROWS:
        raise NotApplicable(f"the model takes up to {_MOST_ROWS:,} rows")
    offset = np.average(problem.y, weights=problem.weights)  # kept from the solver, which it would blind
    deviations = cp.Variable(problem.interpolation.shape[1], name="deviations")
    fit = problem.interpolation @ deviations
    loss = cp.sum_squares(cp.multiply(np.sqrt(problem.row_weights), problem.y - offset - fit)) / 2
    named = {
        "fitted": offset + fit,
        "levels": offset + cp.reshape(deviations, problem.level_shape, order="C"),
    }
    if problem.grid is not None:
        constraints = {"monotone": problem.grid.rises(problem.directions) @ deviations >= 0}
    else:
        constraints = (
            {"monotone": problem.directions[0] * cp.diff(deviations) >= 0} if deviations.size > 1 else {}
        )
    if problem.x.ndim == 1 and deviations.size > 1 and np.all(np.diff(problem.thresholds) > 0):
        named["slopes"] = cp.diff(deviations) / np.diff(problem.thresholds)
    return Model(cp.Minimize(loss), constraints, **named)
