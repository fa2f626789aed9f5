"""What the barrier solver reports along its central path."""

import numpy as np
import pytest
from scipy.optimize import linprog

import karush as kr

EYE = np.eye(3)
PROBLEM = kr.QCQP(
    np.diag([1.0, 2, 3]),
    [-4, 3, 1],
    [(EYE, [0, 0, 0], -1), (np.diag([2.0, 0, 1]), [0, 1, 0], -1), (None, [1, -1, 0], -1.5)],
    A=[[1, 1, 1], [2, 2, 2]],
    b=[0.5, 1],
)


def dual_function(lam, nu):
    """The Lagrangian's minimum over x, in closed form."""
    P, q, r = PROBLEM.P.copy(), PROBLEM.q + nu @ PROBLEM.A, -nu @ PROBLEM.b
    for weight, (Pi, qi, ri) in zip(lam, PROBLEM.constraints, strict=True):
        P, q, r = P + (0 if Pi is None else weight * Pi), q + weight * qi, r + weight * ri
    return r - q @ np.linalg.solve(P, q) / 2


@pytest.mark.parametrize(
    "follow",
    [
        lambda: kr.central_path(PROBLEM, t0=0.5, mu=4),
        lambda: kr.solve(PROBLEM, "barrier", history=True).history,
    ],
)
def test_the_reported_multipliers_attain_the_reported_gap_despite_a_redundant_row(follow):
    path = follow()
    assert len(path["t"]) >= 6
    for k, t in enumerate(path["t"][:6]):
        x, lam, nu = path["x"][k], path["lam"][k], path["nu"][k]
        assert lam.min() > 0
        np.testing.assert_allclose(PROBLEM.A @ x, PROBLEM.b, rtol=1e-12)
        assert path["objective"][k] - dual_function(lam, nu) == pytest.approx(3 / t, rel=1e-6)
        assert path["gap"][k] == 3 / t


def test_there_is_no_path_without_an_interior():
    pinched = kr.QCQP(None, [1], [([[2]], [0], 0)])  # minimise x with x² ≤ 0
    assert "no strictly feasible point" in kr.solve(pinched).message
    with pytest.raises(kr.NotApplicable, match="no strictly feasible point"):
        kr.central_path(pinched)


def test_the_path_of_an_lp_brackets_its_optimum():
    rng = np.random.default_rng(0)
    A, c = rng.normal(size=(400, 60)), rng.normal(size=60)
    path = kr.central_path(kr.QP(None, c, A, None, np.ones(400)), t0=1, mu=10, points=5)
    optimum = linprog(c, A, np.ones(400), bounds=(None, None)).fun
    assert np.all(path["objective"] - path["gap"] <= optimum)
    assert np.all(optimum <= path["objective"])
