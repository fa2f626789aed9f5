"""QCQPs and smooth programs, against answers known in closed form."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import karush as kr

EYE, ZERO = np.eye(2), np.zeros(2)
ORTHANT = [(None, [-1, 0], 0), (None, [0, -1], 0)]


def log_barrier():
    return kr.Smooth(
        lambda x: -np.log(x).sum(),
        lambda x: -1 / x,
        lambda x: np.diag(x**-2.0),
        lambda x: -cp.sum(cp.log(x)),
        dim=2,
    )


def quartic(centre):
    return kr.Smooth(
        lambda x: (x - centre) ** 4,
        lambda x: 4 * (x - centre) ** 3,
        lambda x: 12 * (x - centre) ** 2,
        start=[3],
    )


KNOWN = {
    "optimum at the origin": (kr.QCQP(EYE, ZERO, [(EYE, ZERO, -1)]), [0, 0]),
    "active with no force": (kr.QCQP(EYE, [-1, 0], [(EYE, ZERO, -0.5)]), [1, 0]),
    "corner": (kr.QCQP(EYE, [1, 1], ORTHANT), [0, 0]),
    "no interior": (kr.QCQP(EYE, ZERO, [(None, [1, 0], -1), (None, [-1, 0], 1)]), [1, 0]),
    "far ball": (kr.QCQP(None, [3, 4], [(EYE, [-1e4, -1e4], 1e8 - 0.5)]), [1e4 - 0.6, 1e4 - 0.8]),
    "weak curvature": (kr.QCQP(np.diag([1, 1e-10]), [-1, -1e-10], [(EYE, ZERO, -8)]), [1, 1]),
    "coin": (
        kr.maximum_entropy([[0, 1, 2]], [1.5]),
        np.array([1, r := (1 + 13**0.5) / 2, r * r]) / (1 + r + r * r),
    ),
    "triangle": (kr.analytic_centre([[-1, 0], [0, -1], [1, 1]], [0, 0, 1]), [1 / 3, 1 / 3]),
    "log-sum-exp": (kr.SmoothProgram(kr.LogSumExp([[1], [-1]], [0, 2])), [1]),
    "own function": (kr.SmoothProgram(log_barrier(), [kr.Linear([1, 0], -0.2)], [[1, 20]], [1]), [0.2, 0.04]),
    "flat minimum": (kr.SmoothProgram(quartic(1.0)), [1]),
}


@pytest.mark.parametrize(("problem", "x"), KNOWN.values(), ids=KNOWN)
def test_known_answers(problem, x):
    solution, x = kr.solve(problem), np.array(x, float)
    assert solution.status == "optimal"
    np.testing.assert_allclose(solution["x"], x, rtol=1e-9, atol=1e-12)
    for error, verdict in ((0, "certified"), (1e-10, "certified"), (1e-3, "refuted"), (-1e-3, "refuted")):
        assert kr.certify(problem, x + error * np.eye(len(x))[-1]).verdict == verdict, error


@given(st.integers(0, 10**6), st.lists(st.integers(-8, 8), min_size=5, max_size=5))
def test_units_change_no_verdict(seed, decades):
    point = np.random.default_rng(seed).uniform(1, 3, 3)
    units, cost, row = 10.0 ** np.array(decades[:3]), 10.0 ** decades[3], 10.0 ** decades[4]
    P = np.diag(units**-2)
    problem = kr.QCQP(cost * P, -cost * point / units, [(row * P, np.zeros(3), -row / 2)])
    x, lam = units * point / np.linalg.norm(point), (np.linalg.norm(point) - 1) * cost / row
    np.testing.assert_allclose(kr.solve(problem, check=False)["x"], x, rtol=1e-9)
    assert kr.certify(problem, {"x": x * (1 + 1e-9), "lam": [lam]}).ok
    for wrong in (x * 1.0001, x * 0.9999, {"x": x, "lam": [1.001 * lam]}, {"x": x, "lam": [-lam]}):
        assert kr.certify(problem, wrong).verdict == "refuted"


def test_any_point_of_a_flat_optimum_is_right():
    problem = kr.QCQP(None, [1, 0], [(None, [-1, 0], 1), (None, [0, -1], 0)])
    assert kr.solve(problem).objective == pytest.approx(1)
    assert [kr.certify(problem, x).ok for x in ([1, 0], [1, 7], [1, -0.01], [1.001, 7])] == [
        True,
        True,
        False,
        False,
    ]


def test_an_entropy_whose_early_centres_touch_the_domains_edge():
    problem = kr.family_of(kr.SmoothProgram).generators["entropy"](np.random.default_rng(5), frozenset())
    assert kr.solve(problem).objective == pytest.approx(kr.solve(problem, "clarabel").objective, rel=1e-7)


def test_a_users_function_is_compared_with_its_model():
    assert kr.compare(KNOWN["own function"][0]).ok


@pytest.mark.parametrize(
    ("problem", "status"),
    [
        (kr.QCQP(None, [1, 0], [(np.diag([0, 1]), ZERO, -1)]), "unbounded"),
        (kr.QCQP(EYE, ZERO, [(EYE, ZERO, -0.5), (None, [1, 0], 1.001)]), "infeasible"),
        (kr.QCQP(None, [0, 1], [(None, [1, 0], 1), (None, [-1, 0], 1)]), "infeasible"),
        (kr.QCQP(EYE, ZERO, [], [[1, 1], [1, 1]], [1, 2]), "infeasible"),
        (kr.maximum_entropy([np.arange(1, 7)], [7]), "infeasible"),
        (kr.QP(None, [1, 1], [[1, 1], [1, 1]], [2, None], [None, 1]), "infeasible"),
        (kr.QP(None, [-1, 0], [[1, -1]], [0], [1]), "unbounded"),
    ],
)
def test_problems_with_no_optimum_are_proved_so(problem, status):
    assert kr.solve(problem, "barrier").status == status
    other = {"infeasible": "unbounded", "unbounded": "infeasible"}[status]
    assert not kr.certify(problem, {"status": other}).ok


def test_a_qp_gets_its_signed_multipliers():
    solution = kr.solve(kr.QP(np.eye(3), [-2, 2, 0], np.eye(3), [-1, -1, 3], [1, 1, 3]), "barrier")
    np.testing.assert_allclose([solution["x"], solution["y"]], [[1, -1, 3], [1, -1, -3]])
    with pytest.raises(kr.NotApplicable, match="300 variables"):
        kr.solve(kr.QP(None, np.ones(301)), "barrier")


def test_the_iteration_limit_holds():
    solution = kr.solve(KNOWN["far ball"][0], max_iter=3)
    assert (solution.status, solution.iterations) == ("inaccurate", 3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: kr.QCQP(EYE, ZERO, [(-EYE, ZERO, 0)]), r"constraints\[0\]: P is not positive"),
        (lambda: kr.QCQP(EYE, ZERO, [(EYE, ZERO)]), "must be a triple"),
        (lambda: kr.QCQP(EYE, ZERO, [(None, [1], 0)]), "has 1 variables"),
        (lambda: kr.QCQP(EYE, ZERO, [], A=[[1, 1]]), "b is missing"),
        (lambda: kr.SmoothProgram(np.sum), "objective must be a karush.Smooth"),
        (lambda: kr.Smooth(np.sum, np.sum, np.sum, dim=2), "gradient returned shape"),
        (lambda: kr.Smooth(np.log, np.log, np.log, start=[-1]), "start must be a point"),
        (lambda: kr.central_path(KNOWN["corner"][0], mu=1), "mu is out of range"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(kr.InputError, match=message):
        build()


def test_an_optimum_on_the_edge_of_a_domain_does_not_crash_the_certificate():
    problem = kr.SmoothProgram(kr.NegativeEntropy(2), [kr.Linear([2, 0])])
    assert not kr.certify(problem, [1 / np.e, 1 / np.e]).ok
