"""The exercise, step by step: ½‖y − Φᵀθ‖² + lam‖θ‖₁ as a QP in x = (θ⁺, θ⁻) ≥ 0, where Φ = Xᵀ."""

from __future__ import annotations

import numpy as np
from numpy.linalg import eigvalsh, matrix_rank, norm
from numpy.random import Generator as Random

from karush.comparisons.derivations.finding import Finding
from karush.comparisons.derivations.models import check_equivalent
from karush.comparisons.notes.checks import ROOM, always, near, sides, solved
from karush.comparisons.notes.claim import Claim
from karush.formulations.lasso import direct, split_qp, split_terms
from karush.problems.arrays import Array
from karush.problems.lasso import Lasso
from karush.problems.qp import QP


def exercise(rng: Random) -> Lasso:
    """Tall or wide, with no intercept."""
    X = rng.normal(size=rng.integers(2, 8, 2))
    y = rng.normal(size=len(X))
    return Lasso(X, y, rng.uniform(0.05, 0.8) * np.abs(y @ X).max(), intercept=False)


def H(p: Lasso) -> Array:
    Phi = p.X.T
    return np.block([[Phi @ Phi.T, -Phi @ Phi.T], [-Phi @ Phi.T, Phi @ Phi.T]])


def f(p: Lasso) -> Array:
    Phi = p.X.T
    return p.lam - np.concatenate([Phi @ p.y, -Phi @ p.y])


def _theta(p: Lasso, rng: Random) -> Array:
    return rng.normal(size=p.X.shape[1])


def _split_objective(p: Lasso, x: Array) -> float:
    plus, minus = np.split(x, 2)
    return float(norm(p.y - p.X @ (plus - minus)) ** 2 / 2 + p.lam * x.sum())


def expanded(p: Lasso, rng: Random) -> float:
    Phi, theta = p.X.T, _theta(p, rng)
    return theta @ Phi @ Phi.T @ theta / 2 - (Phi @ p.y) @ theta + p.y @ p.y / 2


def at_the_parts(p: Lasso, rng: Random) -> float:
    theta = _theta(p, rng)
    return _split_objective(p, np.maximum(np.concatenate([theta, -theta]), 0))


def second_differences(p: Lasso) -> Array:
    """Exactly the Hessian, since the objective is quadratic."""
    axes = np.eye(2 * p.X.shape[1])
    single = np.array([_split_objective(p, a) for a in axes])
    double = np.array([[_split_objective(p, a + b) for a in axes] for b in axes])
    return double - single - single[:, None] + _split_objective(p, 0 * single)


def first_differences(p: Lasso) -> list[float]:
    return [(_split_objective(p, a) - _split_objective(p, -a)) / 2 for a in np.eye(2 * p.X.shape[1])]


def left_over(p: Lasso, rng: Random) -> float:
    x = rng.uniform(0, 1, 2 * p.X.shape[1])
    return _split_objective(p, x) - x @ H(p) @ x / 2 - f(p) @ x


def _minimiser(p: Lasso) -> list[Array]:
    size = 2 * p.X.shape[1]
    return np.split(solved(QP(H(p), f(p), np.eye(size), np.zeros(size), None))["x"], 2)


def optima(seed: int) -> Finding:
    return check_equivalent(direct, split_qp, exercise, lambda p: p.y @ p.y / 2, instances=8, seed=seed)


CLAIMS = [
    sides(
        "the expansion: ½‖y − Φᵀθ‖² = ½θᵀΦΦᵀθ − (Φy)·θ + ½yᵀy",
        lambda p, rng: norm(p.y - p.X @ _theta(p, rng)) ** 2 / 2,
        "==",
        expanded,
        exercise,
    ),
    sides(
        "the split: at θ's positive and negative parts, lam·Σx is the lasso's penalty",
        at_the_parts,
        "==",
        lambda p, rng: p.objective({"coef": _theta(p, rng), "intercept": 0.0}),
        exercise,
    ),
    always("H = [[ΦΦᵀ, −ΦΦᵀ], [−ΦΦᵀ, ΦΦᵀ]]", lambda p: near(H(p), second_differences(p)), exercise),
    always("f = lam·1 − (Φy, −Φy)", lambda p: near(f(p), first_differences(p)), exercise),
    sides("the constant left over is ½yᵀy", left_over, "==", lambda p, rng: p.y @ p.y / 2, exercise),
    always(
        "the model split_qp has this H and f",
        lambda p: near(np.vstack(split_terms(p)), np.vstack([H(p), f(p)]), 1e-12),
        exercise,
    ),
    always(
        "θ⁺ − θ⁻ at the QP's minimiser is the lasso's",
        lambda p: near(np.subtract(*_minimiser(p)), solved(p)["coef"]),
        exercise,
        12,
    ),
    Claim("the optima differ by ½yᵀy", optima),
    always("θ⁺θ⁻ = 0 if lam > 0", lambda p: np.minimum(*_minimiser(p)) < ROOM, exercise, 12),
    always("H is PSD", lambda p: eigvalsh(H(p)) >= -1e-12 * norm(H(p)), exercise),
    always(
        "H is always singular: its rank is Φ's", lambda p: matrix_rank(H(p)) == matrix_rank(p.X), exercise
    ),
]
