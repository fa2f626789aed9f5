"""What the penalty does: in the lasso, ridge, the elastic net and L1 logistic regression."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import lstsq, norm
from numpy.random import Generator as Random

from karush.comparisons.notes.checks import always, near, solved
from karush.problems.arrays import Array
from karush.problems.lasso import Lasso
from karush.problems.logistic_lasso import LogisticLasso
from karush.problems.ridge import Ridge

Data = tuple[Array, Array]


def sparse_truth(rng: Random) -> Data:
    X = rng.normal(size=(30, 8)) + rng.normal(size=8)
    return X, X[:, :2] @ [3, -2] + 5 + rng.normal(size=30)


def _threshold(X: Array, y: Array) -> float:
    return float(np.abs((X - X.mean(axis=0)).T @ (y - y.mean())).max())


def least_squares(data: Data) -> list[bool]:
    X, y = data
    truth = lstsq(np.column_stack([X, np.ones(len(y))]), y)[0]
    fits = solved(Lasso(X, y, 0)), solved(Ridge(X, y, 0))
    return [near(np.append(fit["coef"], fit["intercept"]), truth) for fit in fits]


def _vanishes_from(family: Callable[..., Any], X: Array, y: Array) -> bool:
    lam = _threshold(X, y)
    below, above, far = (solved(family(X, y, share * lam))["coef"] for share in (0.999, 1.000001, 10))
    return below.any() and not above.any() and not far.any() and near(family(X, y, 1).lam_max, lam)


def selection(data: Data) -> list[bool]:
    X, y = data
    lam = _threshold(X, y) / 2
    lasso, net, ridge = (
        int(np.count_nonzero(solved(p)["coef"]))
        for p in (Lasso(X, y, lam), Lasso(X, y, lam, l2=1), Ridge(X, y, lam))
    )
    return [0 < lasso < X.shape[1], 0 < net < X.shape[1], ridge == X.shape[1]]


def bias_and_variance(data: Data) -> bool:
    """Ridge is linear in y: its fits to the unit vectors give its exact moments under unit noise."""
    X, truth = data
    bias, variance = [], []
    for lam in (0.1, 1, 10, 100):
        gain = np.transpose([solved(Ridge(X, y, lam, intercept=False))["coef"] for y in np.eye(len(X))])
        bias.append(norm(gain @ X @ truth - truth))
        variance.append(np.sum(gain**2))
    return bool(np.all(np.diff(bias) > 0) and np.all(np.diff(variance) < 0))


CLAIMS = [
    always("lam = 0 is least squares", least_squares, sparse_truth),
    always(
        "all coefficients vanish from lam = ‖Xᵀy‖∞ on, for centred data, and not before",
        lambda data: _vanishes_from(Lasso, *data),
        sparse_truth,
    ),
    always(
        "so they do in L1 logistic regression, with labels 0 and 1",
        lambda data: _vanishes_from(LogisticLasso, data[0], 1.0 * (data[1] > np.median(data[1]))),
        sparse_truth,
        10,
    ),
    always("L1 selects, also in the elastic net, and L2 does not", selection, sparse_truth),
    always(
        "ridge's bias rises and its variance falls with lam",
        bias_and_variance,
        lambda rng: (rng.normal(size=(6, 3)), rng.normal(size=3)),
        5,
    ),
]
