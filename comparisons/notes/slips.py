"""The 13 slips in the notes. Each check takes `printed`: as printed it must be refuted, and corrected it must pass."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from numpy.linalg import lstsq, norm
from numpy.random import Generator as Random

from karush.comparisons.certify import certify
from karush.comparisons.derivations.algebra import check_claim, check_identity
from karush.comparisons.derivations.derivative import check_derivative
from karush.comparisons.derivations.finding import Finding
from karush.comparisons.derivations.models import check_dual, check_equivalent
from karush.comparisons.derivations.optimality import check_optimality
from karush.comparisons.derivations.search import Undecided
from karush.comparisons.notes.checks import ROOM, solved
from karush.comparisons.notes.claim import Claim
from karush.problems.arrays import Array
from karush.problems.covariance import Covariance
from karush.problems.kriging import Kriging
from karush.problems.lars_path import LarsPath
from karush.problems.lasso import Lasso
from karush.problems.ridge import Ridge
from karush.problems.svm import SVM
from karush.reference.kriging_baselines import inverse_distance


def soft_margin_box(printed: bool, seed: int) -> Finding:
    def primal(p: SVM) -> cp.Problem:
        w, b = cp.Variable(p.X.shape[1]), cp.Variable()
        hinges = cp.pos(1 - cp.multiply(p.signs, p.X @ w + b))
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + p.C * cp.sum(hinges)))

    def dual(p: SVM) -> cp.Problem:
        lam = cp.Variable(len(p.signs))
        value = cp.sum(lam) - cp.sum_squares(p.X.T @ cp.multiply(p.signs, lam)) / 2
        return cp.Problem(cp.Maximize(value), [p.signs @ lam == 0, lam >= 0, lam <= (1 if printed else p.C)])

    return check_dual(primal, dual, SVM, instances=16, seed=seed)


def _lattice_svm(rng: Random) -> SVM:
    """Small integers put rows exactly on the margin."""
    return SVM(rng.integers(-2, 3, (6, 2)), [1, -1] * 3, C=rng.choice([0.5, 1, 4]))


def _margins(p: SVM) -> tuple[Array, Array]:
    solution = solved(p)
    return solution["alpha"] / p.C, p.signs * (p.X @ solution["coef"] + solution["intercept"])


def zero_multiplier(printed: bool, seed: int) -> Finding:
    def holds(p: SVM) -> Any:
        share, margins = _margins(p)
        return margins[share < ROOM**2] > 1 + (ROOM if printed else -ROOM)

    return check_claim(holds, _lattice_svm, instances=150, seed=seed)


def on_the_margin(printed: bool, seed: int) -> Finding:
    def holds(p: SVM) -> Any:
        share, margins = _margins(p)
        return np.abs(margins[(share > ROOM) & (printed | (share < 1 - ROOM))] - 1) < ROOM

    return check_claim(holds, _lattice_svm, instances=40, seed=seed)


def _simple_kriging(rng: Random) -> Kriging:
    """Three samples, one target, and a known mean of zero."""
    points = rng.permutation(25)[:4, None] // [5, 1] % 5
    return Kriging(points[:3], rng.integers(1, 9, 3), points[3:], Covariance("exponential", 1, 2), mean=0.0)


def _covariances(p: Kriging) -> tuple[Array, Array]:
    return p.covariance(norm(p.points[:, None] - p.points, axis=2)), p.covariance(
        norm(p.points - p.targets[0], axis=1)
    )


def variance_gradient(printed: bool, seed: int) -> Finding:
    C, c = _covariances(_simple_kriging(np.random.default_rng(seed)))
    return check_derivative(
        lambda w: 1 - 2 * w @ c + w @ C @ w, lambda w: (1 if printed else 2) * C @ w - 2 * c, seed=seed
    )


def kriging_system(printed: bool, seed: int) -> Finding:
    def equations(p: Kriging, values: Any) -> Array:
        (C, c), weights = _covariances(p), values["weights"][0]
        return (C.diagonal() * weights.sum() if printed else C @ weights) - c

    return check_optimality(equations, _simple_kriging, instances=10, seed=seed)


def third_equation(printed: bool, seed: int) -> Finding:
    def equations(p: Kriging, values: Any) -> Array:
        (C, c), weights = _covariances(p), values["weights"][0]
        third = weights @ [C[2, 0], C[0, 1], C[0, 2]] - c[0] if printed else weights @ C[2] - c[2]
        return np.append(C[:2] @ weights - c[:2], third)

    return check_optimality(equations, _simple_kriging, instances=10, seed=seed)


def inverse_distance_weights(printed: bool, seed: int) -> Finding:
    def estimate(p: Kriging) -> float:
        weights = norm(p.points - p.targets[0], axis=1) ** (2 if printed else -2)
        return weights @ p.values / weights.sum()

    return check_identity(
        estimate, lambda p: inverse_distance(p)["estimate"][0], _simple_kriging, instances=20, seed=seed
    )


def weights_sum_to_one(printed: bool, seed: int) -> Finding:
    def total(p: Kriging) -> float:
        mean_weight = solved(p.replace(mean=1.0))["estimate"][0] - solved(p)["estimate"][0]
        return solved(p)["weights"].sum() + (0 if printed else mean_weight)

    return check_identity(total, lambda p: 1.0, _simple_kriging, instances=20, seed=seed)


def intercept_sign(printed: bool, seed: int) -> Finding:
    def fit(p: Ridge) -> dict[str, Any]:
        # The residual y − Xb + b₀ has a column of −1 for the intercept.
        found = lstsq(np.column_stack([p.X, np.full(len(p.y), -1.0 if printed else 1.0)]), p.y)[0]
        return {"coef": found[:-1], "intercept": found[-1]}

    return check_optimality(
        fit, lambda rng: Ridge(rng.normal(size=(6, 2)), rng.normal(size=6), 0), instances=20, seed=seed
    )


def what_lam_limits(printed: bool, seed: int) -> Finding:
    def loss(p: Lasso, size: Callable[[Any], Any] | None) -> cp.Problem:
        b, coef = cp.Variable(p.X.shape[1]), solved(p)["coef"]
        limit = b == coef if size is None else size(b) <= size(coef).value
        return cp.Problem(cp.Minimize(cp.sum_squares(p.y - p.X @ b)), [limit])

    limited = partial(loss, size=cp.norm_inf if printed else cp.norm1)
    return check_equivalent(
        partial(loss, size=None), limited, Lasso, groups=["gaussian", "correlated"], instances=12, seed=seed
    )


def one_lam_for_both(printed: bool, seed: int) -> Finding:
    def lecture(p: Lasso) -> Array:
        b = cp.Variable(p.X.shape[1], name="b")
        return solved(
            cp.Problem(
                cp.Minimize(cp.sum_squares(p.y - p.X @ b) + (1 if printed else 2) * p.lam * cp.norm1(b))
            )
        )["b"]

    return check_optimality(lecture, Lasso, groups=["gaussian", "correlated", "wide"], instances=9, seed=seed)


def lars_step(printed: bool, seed: int) -> Finding:
    def step(data: tuple[Array, Array]) -> float:
        x = (data[0] - data[0].mean()) / data[0].std()
        return x @ data[1] / (1 if printed else x @ x)

    def least_squares(data: tuple[Array, Array]) -> float:
        return solved(Ridge((data[0] / data[0].std())[:, None], data[1], 0))["coef"][0]

    return check_identity(
        step, least_squares, lambda rng: (rng.normal(size=5), rng.normal(size=5)), instances=20, seed=seed
    )


def _correlated_path(rng: Random) -> LarsPath:
    rows, columns = rng.integers(4, 10), rng.integers(3, 7)
    return LarsPath(
        rng.normal(size=(rows, columns)) + 2 * rng.normal(size=(rows, 1)), rng.normal(size=rows), lasso=False
    )


def lar_steps(printed: bool, seed: int) -> Finding:
    def claimed(p: LarsPath) -> int:
        n, features = p.X.shape
        if np.linalg.matrix_rank(p.X - p.X.mean(axis=0)) < min(features, n - 1) or not np.ptp(p.y):
            raise Undecided("the claim is for data in general position")
        return features if printed else min(features, n - 1)

    return check_identity(
        lambda p: len(solved(p)["lams"]) - 1, claimed, _correlated_path, instances=40, seed=seed
    )


def lar_is_the_lasso(printed: bool, seed: int) -> Finding:
    def holds(p: LarsPath) -> Any:
        path = solved(p.replace(lasso=not printed))
        return {"certified": True, "refuted": False}.get(certify(p.replace(lasso=True), path.values).verdict)

    return check_claim(holds, _correlated_path, instances=40, seed=seed)


# (number, as printed, corrected, check)
SLIPS: list[tuple[str, str, str, Callable[[bool, int], Finding]]] = [
    ("1", "the soft margin's dual box is [0, 1]", "it is [0, C]", soft_margin_box),
    ("2", "λₙ = 0 implies tₙy(xₙ) > 1", "it implies tₙy(xₙ) ≥ 1", zero_multiplier),
    ("3", "every λₙ > 0 lies on the margin", "every 0 < λₙ < C does", on_the_margin),
    ("4", "∂variance/∂λᵢ = ΣλⱼCᵢⱼ − 2cᵢ", "it is 2ΣλⱼCᵢⱼ − 2cᵢ", variance_gradient),
    ("5", "the kriging system sums λⱼC(uᵢ, uᵢ)", "it sums λⱼC(uᵢ, uⱼ)", kriging_system),
    ("6", "λ₁C₃₁ + λ₂C₁₂ + λ₃C₁₃ = C₀₁", "λ₁C₃₁ + λ₂C₃₂ + λ₃C₃₃ = C₀₃", third_equation),
    ("7", "inverse-distance weights go as dᵖ", "they go as d⁻ᵖ", inverse_distance_weights),
    ("8", "simple kriging's weights sum to 1", "they do with the mean's weight", weights_sum_to_one),
    ("9", "the residual is y − Σbx + b₀", "it is y − Σbx − b₀", intercept_sign),
    ("10", "λ limits the largest coefficient", "it limits the sum of magnitudes", what_lam_limits),
    ("11", "one λ serves RSS and ½RSS", "RSS needs twice the λ", one_lam_for_both),
    ("12", "at unit variance LARS steps to ⟨x, r⟩", "it steps to ⟨x, r⟩/‖x‖²", lars_step),
    ("13a", "LARS takes p steps", "it takes min(p, n − 1)", lar_steps),
    ("13b", "plain LARS is the lasso", "it is with the drop step", lar_is_the_lasso),
]
CLAIMS = [
    claim
    for number, wrong, right, check in SLIPS
    for claim in (
        Claim(f"Slip {number} as printed: {wrong}", partial(check, True), holds=False),
        Claim(f"Slip {number} corrected: {right}", partial(check, False)),
    )
]
