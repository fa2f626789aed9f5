"""The SVM's margin, its dual and its KKT conditions."""

from __future__ import annotations

import math

import cvxpy as cp
import numpy as np
from numpy.linalg import norm
from numpy.random import Generator as Random

from karush.comparisons.derivations.models import check_dual
from karush.comparisons.notes.checks import ROOM, always, near, solved
from karush.comparisons.notes.claim import Claim
from karush.formulations.svm import dual, primal
from karush.problems.arrays import Array
from karush.problems.svm import SVM

_SIGNS = np.tile([1.0, -1.0], 6)


def separable(rng: Random) -> SVM:
    X = rng.normal(size=(len(_SIGNS), 2))
    X[:, 0] = _SIGNS * (0.5 + np.abs(X[:, 0]))
    return SVM(X @ np.linalg.qr(rng.normal(size=(2, 2)))[0] + rng.normal(size=2), _SIGNS, C=math.inf)


def overlapping(rng: Random) -> SVM:
    return SVM(rng.normal(size=(len(_SIGNS), 2)) + 0.7 * _SIGNS[:, None], _SIGNS, C=rng.uniform(2, 8))


def either(rng: Random) -> SVM:
    return separable(rng) if rng.random() < 0.4 else overlapping(rng)


def widest_margin(p: SVM) -> bool:
    w, b = cp.Variable(p.X.shape[1]), cp.Variable()
    widest = cp.Problem(cp.Maximize(cp.min(cp.multiply(p.signs, p.X @ w + b))), [cp.norm(w) <= 1])
    return near(solved(widest).objective, 1 / norm(solved(p)["coef"]))


def _features(X: Array) -> Array:
    """φ of the kernel (x·z)²."""
    return np.array([np.outer(x, x).ravel() for x in X])


def expansion(p: SVM) -> bool:
    """w from the primal over φ(x), and λ from the dual, which sees only the kernel."""
    w = solved(p.replace(X=_features(p.X)), "primal/clarabel")["coef"]
    lam = solved(p.replace(kernel="poly", degree=2, gamma=1.0))["alpha"]
    return near(w, (lam * p.signs) @ _features(p.X))


def balance(p: SVM) -> bool:
    """Of the primal's multipliers, on which nothing imposes it."""
    lam = solved(p, "primal/clarabel")["alpha"]
    return near(lam[p.signs > 0].sum(), lam[p.signs < 0].sum())


def intercept(p: SVM) -> bool | None:
    lam = solved(p)["alpha"]
    free = (lam > ROOM) & (lam < p.C - ROOM)
    each = p.signs - p.X @ p.X.T @ (lam * p.signs)
    return near(each[free], solved(p, "primal/clarabel")["intercept"]) if free.any() else None


def dropping_rows(p: SVM) -> bool:
    whole = solved(p)
    kept = whole["alpha"] > 0
    fewer = solved(SVM(p.X[kept], p.signs[kept], C=p.C))
    return near(fewer["coef"], whole["coef"]) and near(fewer.objective, whole.objective)


CLAIMS = [
    always("the max-min margin equals 1/‖w‖", widest_margin, separable, 8),
    always("w = Σλᵢtᵢφ(xᵢ)", expansion, overlapping, 8),
    always("Σλᵢtᵢ = 0", balance, either, 8),
    Claim(
        "the primal and dual optima agree, with a hard or a soft margin",
        lambda seed: check_dual(primal, dual, either, instances=8, seed=seed),
    ),
    always("complementary slackness gives b, from any row with 0 < λ < C", intercept, either, 15),
    always("rows with λ = 0 can be dropped", dropping_rows, either),
]
