"""The textbook's claims about the log barrier and the central path."""

import numpy as np
import pytest
from scipy.optimize import linprog

import karush as kr
from karush.reference.newton import Barrier

EYE = np.eye(3)
PROBLEM = kr.QCQP(
    np.diag([1.0, 2, 3]),
    [-4, 3, 1],
    [(EYE, [0, 0, 0], -1), (np.diag([2.0, 0, 1]), [0, 1, 0], -1), (None, [1, -1, 0], -1.5)],
    A=[[1, 1, 1], [2, 2, 2]],
    b=[0.5, 1],
)


def constraint_values(x):
    return np.array([q @ x + r + (0 if P is None else x @ P @ x / 2) for P, q, r in PROBLEM.constraints])


def dual_function(lam, nu):
    """The Lagrangian's minimum over x, in closed form."""
    P, q, r = PROBLEM.P.copy(), PROBLEM.q + nu @ PROBLEM.A, -nu @ PROBLEM.b
    for weight, (Pi, qi, ri) in zip(lam, PROBLEM.constraints, strict=True):
        P, q, r = P + (0 if Pi is None else weight * Pi), q + weight * qi, r + weight * ri
    return r - q @ np.linalg.solve(P, q) / 2


def test_the_barrier_tends_to_the_indicator():
    barrier = Barrier(kr.QCQP(None, [0], [(None, [1], 0)]).form, np.ones(1), np.zeros(1))
    for u in (-5.0, -0.5, -1e-6):
        heights = [abs(barrier.value(np.array([u]), t) / t) for t in (1, 1e3, 1e9)]
        assert heights[0] == pytest.approx(abs(np.log(-u)))
        assert heights[0] > heights[1] > heights[2]
        assert heights[2] < 1e-7
    assert barrier.value(np.array([1e-9]), 1e9) == np.inf


def test_the_barriers_gradient_and_hessian_match_differences():
    barrier, x, h = Barrier(PROBLEM.form, np.ones(3), np.zeros(3)), np.array([0.2, -0.1, 0.4]), 1e-6
    for function, derivative in ((barrier.value, barrier.gradient), (barrier.gradient, barrier.hessian)):
        differences = [(function(x + h * e, 3.0) - function(x - h * e, 3.0)) / (2 * h) for e in EYE]
        np.testing.assert_allclose(derivative(x, 3.0), differences, rtol=1e-6)


@pytest.mark.parametrize(
    "follow",
    [
        lambda: kr.central_path(PROBLEM, t0=0.5, mu=4),
        lambda: kr.solve(PROBLEM, "barrier", history=True).history,
    ],
)
def test_central_points_give_dual_points_whose_gap_is_m_over_t(follow):
    path = follow()
    assert len(path["t"]) >= 6
    for k, t in enumerate(path["t"][:6]):
        x, lam, nu = path["x"][k], path["lam"][k], path["nu"][k]
        assert lam.min() > 0
        np.testing.assert_allclose(PROBLEM.A @ x, PROBLEM.b, rtol=1e-12)
        np.testing.assert_allclose(-lam * constraint_values(x), 1 / t, rtol=1e-8)
        assert path["objective"][k] - dual_function(lam, nu) == pytest.approx(3 / t, rel=1e-6)
        assert path["gap"][k] == 3 / t


def test_slaters_condition_gives_multipliers_and_its_failure_may_not():
    assert constraint_values(kr.central_path(PROBLEM)["x"][0]).max() < 0
    solution = kr.solve(PROBLEM)
    assert dual_function(solution["lam"], solution["nu"]) == pytest.approx(solution.objective, rel=1e-12)
    assert np.abs(solution["lam"] * constraint_values(solution["x"])).max() < 1e-12
    pinched = kr.QCQP(None, [1], [([[2]], [0], 0)])  # minimise x with x² ≤ 0
    assert "no strictly feasible point" in kr.solve(pinched).message
    with pytest.raises(kr.NotApplicable, match="no strictly feasible point"):
        kr.central_path(pinched)


def test_one_large_t_is_harder_than_any_centring_of_a_sequence():
    rng = np.random.default_rng(0)
    A, c = rng.normal(size=(400, 60)), rng.normal(size=60)
    lp = kr.QP(None, c, A, None, np.ones(400))
    sequence, leap = kr.central_path(lp, t0=1, mu=10, points=5), kr.central_path(lp, t0=1e4, points=1)
    np.testing.assert_allclose(leap["x"][0], sequence["x"][-1], atol=1e-8)
    assert leap["steps"][0] > sequence["steps"].max()
    optimum = linprog(c, A, np.ones(400), bounds=(None, None)).fun
    assert np.all(sequence["objective"] - sequence["gap"] <= optimum)
    assert np.all(optimum <= sequence["objective"])
