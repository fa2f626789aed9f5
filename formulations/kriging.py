"""Kriging as the quadratic program that defines it."""

from __future__ import annotations

import cvxpy as cp
import numpy as np

from karush.formulations.model import Model
from karush.problems.errors import NotApplicable
from karush.problems.kriging import Kriging

_MOST_ENTRIES, _MOST_TARGETS = 2e7, 2000


def least_variance(problem: Kriging) -> Model:
    samples, points, targets = problem.samples, problem.points, problem.targets
    if len(targets) * len(points) ** 2 > _MOST_ENTRIES or len(targets) > _MOST_TARGETS:
        raise NotApplicable(
            f"{len(targets)} targets × {len(points)} samples are too many for one model: take fewer at a time"
        )
    C = cp.psd_wrap(problem.covariance.correlations(points, points))
    c = problem.covariance.correlations(targets, points)

    weights = cp.Variable(c.shape, name="weights")
    spread = cp.hstack([cp.quad_form(weights[t], C) for t in range(len(targets))])
    variance = problem.covariance.total * (1 - 2 * cp.sum(cp.multiply(weights, c), axis=1) + spread)
    estimate = samples.base(targets) + weights @ samples.row_residuals

    constraints = {}
    if samples.terms:
        F, f = samples.drift(samples.sites, points), samples.drift(samples.sites, targets)
        constraints["unbiased"] = weights @ F == f
    original = samples.first_row[samples.site_of]
    if (copies := np.flatnonzero(original != np.arange(len(points)))).size:
        constraints["coincident"] = weights[:, copies] == weights[:, original[copies]]
    if samples.local:
        near = samples.nearest(targets)
        constraints["nearest"] = weights[samples.shared(near, np.ones(near.shape)) == 0] == 0
    return Model(
        cp.Minimize(cp.sum(variance)),
        constraints,
        answer=lambda: {"weights": weights.value},
        weights=weights,
        estimate=estimate,
        variance=variance,
    )
