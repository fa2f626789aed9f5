"""The Lagrangian and the dual function: of an LP, and of a nonconvex problem in one variable.

The second minimises x⁴ − 3x² + x subject to x ≥ −½. The dual sees only the objective's convex envelope,
which is x − 9/4 between the two wells, so d* = −11/4 at λ = 1, while p* = −19/16 at x = −½.
"""

from __future__ import annotations

import math
from typing import Any

import cvxpy as cp
import numpy as np
from numpy.polynomial import Polynomial
from numpy.random import Generator as Random
from scipy.optimize import minimize_scalar

from karush.comparisons.derivations.convex import check_convex
from karush.comparisons.derivations.search import Undecided
from karush.comparisons.notes.checks import ROOM, always, near, sides, solved
from karush.comparisons.notes.claim import Claim
from karush.comparisons.solve import solve
from karush.problems.arrays import Array
from karush.problems.qp import QP

objective = Polynomial([0, 1, -3, 0, 1])
constraint = Polynomial([-0.5, -1])  # ≤ 0
P_STAR, D_STAR = -19 / 16, -11 / 4
_GRID = np.linspace(-4, 4, 8001)


def lagrangian(x: Any, lam: float) -> Any:
    return objective(x) + lam * constraint(x)


def dual_function(lam: float) -> float:
    """A quartic is least at a root of its derivative. The real part of a complex root is a harmless extra."""
    return float(lagrangian(np.roots((objective + lam * constraint).deriv().coef[::-1]).real, lam).min())


def multiplier(rng: Random) -> float:
    return rng.exponential(3)


def positive_gap(start: float) -> bool:
    best_bound = -minimize_scalar(lambda lam: -dual_function(lam), (0, start), tol=1e-10).fun
    optimum = objective(_GRID[constraint(_GRID) <= 1e-12]).min()
    return near(best_bound, D_STAR) and near(optimum, P_STAR) and optimum - best_bound > 1


def linear_program(rng: Random) -> tuple[Array, Array, Array, Array]:
    """A, b and c of min c·x with Ax ≤ b, and a λ ≥ 0 with Aᵀλ + c = 0."""
    A, lam = rng.integers(-3, 4, (5, 2)).astype(float), rng.integers(1, 4, 5).astype(float)
    return A, rng.uniform(1, 2, 5), -lam @ A, lam


def _least_lagrangian(A: Array, b: Array, c: Array, lam: Array) -> float:
    x = cp.Variable(len(c))
    solution = solve(cp.Problem(cp.Minimize(c @ x + lam @ (A @ x - b))))
    if not solution.ok:
        raise Undecided("the Lagrangian's least value was not certified")
    return solution.objective


def bounds_the_lp(data: tuple[Array, Array, Array, Array]) -> bool:
    A, b, c, lam = data
    bound = _least_lagrangian(A, b, c, lam)
    return near(bound, -b @ lam) and bound <= solved(QP(None, c, A, None, b)).objective + ROOM


def minus_infinity(data: tuple[Array, Array, Array, Array], rng: Random) -> bool:
    A, b, c, _ = data
    return _least_lagrangian(A, b, c, rng.uniform(0, 3, len(b))) == -math.inf


CLAIMS = [
    sides(
        "λu underestimates the indicator of u ≤ 0, for λ ≥ 0",
        lambda v: abs(v[0]) * v[1],
        "<=",
        lambda v: 0.0 if v[1] <= 0 else math.inf,
        lambda rng: (multiplier(rng), rng.normal()),
        100,
    ),
    always("an LP's dual function is −b·λ ≤ p* where Aᵀλ + c = 0", bounds_the_lp, linear_program, 5),
    always("elsewhere that dual function is −∞", minus_infinity, linear_program, 5),
    always(
        "a nonconvex problem's dual function is the least value of its Lagrangian",
        lambda lam: near(dual_function(lam), lagrangian(_GRID, lam).min(), 1e-4),
        multiplier,
    ),
    Claim(
        "False: that problem's objective is convex",
        lambda seed: check_convex(lambda x: objective(x[0]), 1, seed=seed),
        holds=False,
    ),
    Claim(
        "its dual function is concave all the same",
        lambda seed: check_convex(lambda lam: -dual_function(lam[0]), 1, instances=40, seed=seed),
    ),
    sides("it bounds p* from below for λ ≥ 0", dual_function, "<=", lambda lam: P_STAR, multiplier, 100),
    always("strong duality fails there: d* = −11/4 and p* = −19/16", positive_gap, multiplier, 3),
]
