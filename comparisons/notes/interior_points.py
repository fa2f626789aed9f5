"""The log barrier and the central path, on random QCQPs with equalities."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy.linalg import lstsq
from numpy.random import Generator as Random

from karush.comparisons.derivations.derivative import check_derivative
from karush.comparisons.derivations.finding import Finding
from karush.comparisons.notes.checks import ROOM, always, near, solved
from karush.comparisons.notes.claim import Claim
from karush.problems.arrays import Array
from karush.problems.qcqp import QCQP
from karush.problems.qp import QP
from karush.reference.barrier import central_path
from karush.reference.newton import Barrier


def program(rng: Random) -> QCQP:
    """Zero is strictly feasible, so Slater's condition holds."""
    P, *curvatures = (root.T @ root / 3 + np.eye(3) / 4 for root in rng.normal(size=(4, 3, 3)))
    constraints = [(Pi, rng.normal(size=3), -rng.uniform(1, 2)) for Pi in curvatures]
    return QCQP(P, 3 * rng.normal(size=3), constraints, A=rng.normal(size=(1, 3)), b=[0])


def _levels(p: QCQP, x: Array) -> Array:
    return np.array([x @ P @ x / 2 + q @ x + r for P, q, r in p.constraints])


def _stationarity(p: QCQP, x: Array, lam: Array) -> Array:
    """∇f₀ + Σλᵢ∇fᵢ."""
    return p.P @ x + p.q + lam @ [P @ x + q for P, q, _ in p.constraints]


def _dual_function(p: QCQP, lam: Array, nu: Array) -> float:
    P, q, r = p.P, p.q + nu @ p.A, -nu @ p.b
    for weight, (Pi, qi, ri) in zip(lam, p.constraints, strict=True):
        P, q, r = P + weight * Pi, q + weight * qi, r + weight * ri
    return r - q @ np.linalg.solve(np.asarray(P), q) / 2


def _centres(p: QCQP) -> Iterator[tuple[float, Array, Array, Array]]:
    """t, x, λ and ν, with the multipliers by the notes' formulas. ν̂ is the centring problem's own."""
    path = central_path(p, t0=0.5, mu=4, points=4)
    for t, x in zip(path["t"], path["x"], strict=True):
        lam = -1 / (t * _levels(p, x))
        nu_hat = lstsq(np.asarray(p.A).T, -t * _stationarity(p, x, lam))[0]
        yield t, x, lam, nu_hat / t


def tends_to_the_indicator(u: float) -> bool:
    barrier = Barrier(QCQP(None, [0], [(None, [1], 0)]).form, np.ones(1), np.zeros(1))
    low, high = (barrier.value(np.array([u]), t) / t for t in (10, 1e9))
    return low == high == math.inf if u >= 0 else near(low, -math.log(-u) / 10) and near(high, 0)


def barrier_derivatives(seed: int) -> Finding:
    p = program(np.random.default_rng(seed))
    barrier = Barrier(p.form, np.ones(3), np.zeros(3))
    return check_derivative(
        lambda x: 3 * (x @ p.P @ x / 2 + p.q @ x) - np.log(-_levels(p, x)).sum(),
        lambda x: barrier.gradient(x, 3),
        lambda x: barrier.hessian(x, 3),
        domain=lambda x: _levels(p, x).max() < 0,
        seed=seed,
    )


def dual_feasible(p: QCQP) -> list[bool]:
    return [
        lam.min() > 0 and near(_stationarity(p, x, lam), -nu @ p.A) and near(p.A @ x, p.b)
        for _, x, lam, nu in _centres(p)
    ]


def gap_is_m_over_t(p: QCQP) -> list[bool]:
    return [
        near(x @ p.P @ x / 2 + p.q @ x - _dual_function(p, lam, nu), len(lam) / t)
        for t, x, lam, nu in _centres(p)
    ]


def relaxed_complementarity(p: QCQP) -> list[bool]:
    """Of the multipliers that the solver reports."""
    path = central_path(p, t0=0.5, mu=4, points=4)
    rows = zip(path["t"], path["x"], path["lam"], strict=True)
    return [near(-lam * _levels(p, x), 1 / t) for t, x, lam in rows]


def kkt_multipliers(p: QCQP) -> list[bool]:
    solution = solved(p)
    x, lam, nu = solution["x"], solution["lam"], solution["nu"]
    return [
        lam.min() >= -ROOM,
        near(_stationarity(p, x, lam), -nu @ p.A),
        near(lam * _levels(p, x), 0),
        near(_dual_function(p, lam, nu), solution.objective),
    ]


def many_inequalities(rng: Random) -> QP:
    return QP(None, rng.normal(size=60), rng.normal(size=(400, 60)), None, np.ones(400))


def one_leap_is_harder(p: QP) -> bool:
    """Only centring by centring: on these LPs the whole sequence takes more steps than the leap."""
    sequence, leap = central_path(p, t0=1, mu=10, points=7), central_path(p, t0=1e6, points=1)
    return near(leap["x"][0], sequence["x"][6]) and leap["steps"][0] > sequence["steps"].max()


CLAIMS = [
    always("−(1/t)·log(−u) tends to the indicator", tends_to_the_indicator, lambda rng: rng.normal()),
    Claim("the barrier's gradient and Hessian", barrier_derivatives),
    always("λᵢ = −1/(t·fᵢ) and ν = ν̂/t are dual feasible", dual_feasible, program, 10),
    always("on the central path the gap is exactly m/t", gap_is_m_over_t, program, 10),
    always("on the central path −λᵢfᵢ = 1/t", relaxed_complementarity, program, 10),
    always("Slater's condition gives KKT multipliers, and no gap", kkt_multipliers, program, 10),
    always(
        "one large t takes more Newton steps than any one centring of a sequence",
        one_leap_is_harder,
        many_inequalities,
        3,
    ),
]
