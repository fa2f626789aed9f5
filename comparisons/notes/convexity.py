"""Convex functions. The conditions are tried on f(x) = log Σ exp(Ax + b), for random A and b."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.linalg import eigvalsh, norm
from numpy.random import Generator as Random
from scipy.special import logsumexp, softmax

from karush.comparisons.derivations.convex import check_convex
from karush.comparisons.derivations.derivative import check_derivative
from karush.comparisons.derivations.finding import Finding
from karush.comparisons.notes.checks import always, sides
from karush.comparisons.notes.claim import Claim
from karush.problems.arrays import Array


class Scene(NamedTuple):
    """A function, and two points."""

    A: Array
    b: Array
    x: Array
    y: Array

    def f(self, x: Array) -> float:
        return logsumexp(self.A @ x + self.b)

    def gradient(self, x: Array) -> Array:
        return softmax(self.A @ x + self.b) @ self.A

    def hessian(self, x: Array) -> Array:
        shares = softmax(self.A @ x + self.b)
        return self.A.T @ (np.diag(shares) - np.outer(shares, shares)) @ self.A


def scene(rng: Random) -> Scene:
    return Scene(rng.normal(size=(5, 3)), rng.normal(size=5), rng.normal(size=3), rng.normal(size=3))


def jensen(s: Scene, rng: Random) -> bool:
    points, shares = s.x + rng.normal(size=(4, len(s.x))), rng.dirichlet(np.ones(4))
    return bool(s.f(shares @ points) <= shares @ [s.f(point) for point in points])


def along_a_line(s: Scene) -> Array:
    return np.diff([s.f(s.x + t * s.y) for t in np.linspace(-3, 3, 13)], 2) >= -1e-12


def derivatives(seed: int) -> Finding:
    s = scene(np.random.default_rng(seed))
    return check_derivative(s.f, s.gradient, s.hessian, seed=seed)


def indicator(inside: bool) -> float:
    return 0.0 if inside else math.inf


CLAIMS = [
    always("Jensen's inequality: f(Σθᵢxᵢ) ≤ Σθᵢf(xᵢ)", jensen, scene, 100),
    always("a convex function is convex along every line", along_a_line, scene, 50),
    Claim("log-sum-exp has the gradient Aᵀp and the Hessian Aᵀ(diag p − ppᵀ)A", derivatives),
    sides(
        "the first-order condition: f(y) ≥ f(x) + ∇f(x)·(y − x)",
        lambda s: s.f(s.y),
        ">=",
        lambda s: s.f(s.x) + s.gradient(s.x) @ (s.y - s.x),
        scene,
        100,
    ),
    always("the Hessian is PSD", lambda s: eigvalsh(s.hessian(s.x)) >= -1e-12, scene, 100),
    Claim("‖x‖² is strictly convex", lambda seed: check_convex(lambda x: x @ x, strict=True, seed=seed)),
    Claim(
        "False: ‖x‖₁ is strictly convex",
        lambda seed: check_convex(lambda x: norm(x, 1), strict=True, seed=seed),
        holds=False,
    ),
    Claim(
        "−Σ log xᵢ, extended by +∞, is convex everywhere",
        lambda seed: check_convex(lambda x: -np.log(x).sum() if x.min() > 0 else math.inf, 2, seed=seed),
    ),
    Claim(
        "the indicator of a convex set is convex",
        lambda seed: check_convex(lambda x: indicator(x @ x <= 1), 2, seed=seed),
    ),
    Claim(
        "False: the indicator of a nonconvex set is convex",
        lambda seed: check_convex(lambda x: indicator(x @ x >= 1), 2, seed=seed),
        holds=False,
    ),
]
