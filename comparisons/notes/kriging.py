"""Kriging at one target. The field is written z = Lε with white ε, so a variance is a squared length."""

from __future__ import annotations

import numpy as np
from numpy.linalg import cholesky, eigvalsh, lstsq, norm
from numpy.random import Generator as Random

from karush.comparisons.notes.checks import ROOM, always, near, sides, solved
from karush.problems.arrays import Array
from karush.problems.covariance import Covariance
from karush.problems.kriging import Kriging
from karush.reference.kriging_baselines import equal_weights, inverse_distance


def simple(rng: Random) -> Kriging:
    """Six samples that are well apart, and a known mean of zero."""
    places = rng.permutation(16)[:7, None] // [4, 1] % 4 + rng.uniform(0, 0.5, (7, 2))
    model = str(rng.choice(["exponential", "spherical", "matern"]))
    covariance = Covariance(model, rng.uniform(0.5, 3), rng.uniform(2, 4), rng.choice([0, 0.2]))
    return Kriging(places[1:], rng.normal(size=6), places[:1], covariance, mean=0.0)


def _distances(p: Kriging) -> Array:
    places = np.vstack([p.targets, p.points])
    return norm(places[:, None] - places, axis=2)


def _covariances(p: Kriging) -> tuple[Array, Array]:
    """C between the samples, and c with the target."""
    joint = p.covariance(_distances(p))
    return joint[1:, 1:], joint[0, 1:]


def _field(p: Kriging) -> tuple[Array, Array]:
    """The target's row of L, and the samples' rows."""
    L = cholesky(p.covariance(_distances(p)))
    return L[0], L[1:]


def _error_variance(p: Kriging, weights: Array) -> float:
    target, samples = _field(p)
    return float(norm(target - weights @ samples) ** 2)


def _weights(p: Kriging) -> Array:
    return solved(p)["weights"][0]


def _variance(p: Kriging) -> float:
    return solved(p)["variance"][0]


def quadratic(p: Kriging, rng: Random) -> bool:
    (C, c), w = _covariances(p), rng.normal(size=len(p.values))
    return near(_error_variance(p, w), p.covariance.total - 2 * w @ c + w @ C @ w)


def normal_equations(p: Kriging) -> bool:
    """At the weights that CVXPY finds by minimising."""
    C, c = _covariances(p)
    return near(C @ solved(p, "clarabel")["weights"][0], c)


def none_better(p: Kriging, rng: Random) -> list[bool]:
    best = solved(p)
    rivals = [equal_weights(p)["weights"][0], inverse_distance(p)["weights"][0]]
    rivals += [best["weights"][0] + size * rng.normal(size=len(p.values)) for size in (1e-3, 0.1, 1)]
    return [_error_variance(p, w) > best["variance"][0] for w in rivals]


def unbiased(p: Kriging, rng: Random) -> bool:
    """The estimate is affine in the values, so its mean is its average over opposite residuals."""
    slope, level = rng.normal(size=p.points.shape[1]), rng.normal()
    cases = [
        (level, np.full(len(p.values), level), level),
        (lambda at: at @ slope, p.points @ slope, p.targets[0] @ slope),
        ("constant", np.full(len(p.values), level), level),
    ]
    return all(
        near(
            sum(solved(p.replace(mean=mean, values=m + r))["estimate"] for r in (p.values, -p.values)), 2 * m0
        )
        for mean, m, m0 in cases
    )


def exact_at_the_data(p: Kriging) -> bool:
    solution = solved(p.replace(targets=p.points))
    return near(solution["estimate"], p.values) and near(solution["variance"], 0)


def unique(p: Kriging, rng: Random) -> bool:
    """Any step from the weights costs at least C's least eigenvalue times its squared length."""
    step, least = rng.normal(size=len(p.values)), eigvalsh(_covariances(p)[0])[0]
    return bool(_error_variance(p, _weights(p) + step) - _variance(p) + ROOM >= least * (step @ step) > 0)


def orthogonal_projection(p: Kriging) -> bool:
    (target, samples), w = _field(p), _weights(p)
    return near(samples @ (target - w @ samples), 0) and near(w, lstsq(samples.T, target)[0])


def smooths(p: Kriging) -> bool:
    return near(norm(_weights(p) @ _field(p)[1]) ** 2, p.covariance.total - _variance(p))


CLAIMS = [
    always("the variance is C(0) − 2λ·c + λᵀCλ, for any weights", quadratic, simple),
    always("the best weights solve the normal equations Cλ = c", normal_equations, simple, 6),
    always("no other weights do better: equal, inverse-distance or nearby", none_better, simple),
    always("it is unbiased, with a constant, a varying or an unknown mean", unbiased, simple, 8),
    always(
        "with an unknown mean the weights sum to 1",
        lambda p: near(_weights(p.replace(mean="constant")).sum(), 1),
        simple,
    ),
    always("it is exact at the data", exact_at_the_data, simple),
    sides(
        "the kriging variance is C(0) − λ·c",
        lambda p: _error_variance(p, _weights(p)),
        "==",
        lambda p: p.covariance.total - _weights(p) @ _covariances(p)[1],
        simple,
    ),
    always("it lies within [0, C(0)]", lambda p: 0 <= _variance(p) <= p.covariance.total + ROOM, simple),
    sides(
        "it is independent of the values",
        _variance,
        "==",
        lambda p, rng: _variance(p.replace(values=100 * rng.normal(size=len(p.values)))),
        simple,
    ),
    always("the weights are unique if C is positive definite", unique, simple),
    always("simple kriging is an orthogonal projection", orthogonal_projection, simple),
    always("it smooths: Var(estimate) = C(0) − variance", smooths, simple),
    sides(
        "the variogram, half the variance of a difference, is C(0) − C(h)",
        lambda p: norm(_field(p)[1] - _field(p)[0], axis=1) ** 2 / 2,
        "==",
        lambda p: p.covariance.variogram(_distances(p)[0, 1:]),
        simple,
    ),
]
