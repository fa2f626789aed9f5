"""What to hold kriging against: simpler weights, and its own errors on samples that it has not seen."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from karush.problems import arrays
from karush.problems.arrays import Array
from karush.problems.errors import InputError
from karush.problems.kriging import Kriging
from karush.problems.kriging_certificate import ILL_CONDITIONED
from karush.problems.kriging_evidence import Equations
from karush.problems.kriging_samples import blocks
from karush.problems.problem import Values


def equal_weights(problem: Kriging) -> Values:
    """The neighbourhood's average: its `estimate`, estimation `variance` and `weights`."""
    return _baseline(problem, np.ones_like)


def inverse_distance(problem: Kriging, power: float = 2.0) -> Values:
    """Weights in proportion to distance⁻ᵖᵒʷᵉʳ: their `estimate`, estimation `variance` and `weights`."""
    power = arrays.number("power", power, minimum=0)

    def closeness(distance: Array) -> Array:
        least = distance.min(axis=1, keepdims=True)
        return np.divide(least, distance, out=np.ones_like(distance), where=distance > 0) ** power

    return _baseline(problem, closeness)


def _baseline(problem: Kriging, closeness: Callable[[Array], Array]) -> Values:
    samples, targets = problem.samples, problem.targets
    weights = samples.empty_weights(len(targets))
    for block in blocks(len(targets), problem.points.size):
        near = samples.nearest(targets[block])
        shares = closeness(np.linalg.norm(samples.sites[near] - targets[block, None], axis=2))
        weights[block] = samples.shared(near, shares / shares.sum(axis=1, keepdims=True))
    return problem.complete({"weights": weights})


def leave_one_out(problem: Kriging) -> Values:
    """For each sample, the `estimate` from the other points, its `variance`, and `error` = value − estimate.

    With all samples in use this needs one inverse (Dubrule, 1983). Coincident samples are left out together.
    """
    samples = problem.samples
    sites, count = samples.sites, len(samples.sites)
    if count <= max(samples.terms, 1):
        raise InputError(f"points has {count} distinct rows, which is too few to leave one out")
    with np.errstate(all="ignore"):
        if samples.local:
            centred, variance, doubt = np.empty((3, count))
            for block in blocks(count, (samples.size + samples.terms) ** 2):
                others = samples.tree.query(sites[block], samples.size + 1)[1][:, 1:]
                found = Equations(samples, others).careful(sites[block, None])
                centred[block], variance[block] = found["estimate"], found["variance"]
                doubt[block] = found["variance_doubt"]
        else:
            equations = Equations(samples, samples.nearest(sites[:1]))
            variance = 1 / equations.M[0].diagonal()[:count]
            centred = samples.residuals - equations.dual[0, 0, :count] * variance
            doubt = samples.noise * (equations.rows[0, :count] * variance) ** 2
            doubt[equations.unsound.repeat(count)] = np.inf
    if not np.all(doubt < 1e-4 * variance):
        raise InputError(f"with a sample left out, the mean cannot be fitted or {ILL_CONDITIONED}")
    error = samples.row_residuals - centred[samples.site_of]
    return {
        "estimate": problem.values - error,
        "variance": samples.covariance.total * variance[samples.site_of],
        "error": error,
    }
