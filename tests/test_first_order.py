"""The first-order methods: convergence, units and failures."""

import numpy as np
import pytest
from numpy.linalg import norm

import karush as kr

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(20, 5)) * [1, 1, 1, 1, 0.2], 5 * RNG.normal(size=20)


def loss(x):
    return 0.5 * norm(A @ x - B) ** 2


def gradient(x):
    return (A @ x - B) @ A


@pytest.mark.parametrize("accelerated", [False, True])
@pytest.mark.parametrize(("size", "unit"), [(1, 1), (1e-12, 1e8), (1e12, 1e-8)])
def test_least_squares_in_the_ball_in_any_units(size, unit, accelerated):
    result = kr.projected_gradient(
        lambda x: size * (loss(x / unit) + 1e6),
        lambda x: size * gradient(x / unit) / unit,
        kr.sets.Ball(unit),
        np.zeros(5),
        accelerated=accelerated,
    )
    assert result.ok
    assert kr.certify(kr.ConstrainedLeastSquares(A, B, kr.sets.Ball()), result.x / unit).ok


def test_gradient_descent_converges_and_acceleration_is_quicker():
    options = {"step": 1 / norm(A, 2) ** 2}
    plain, quick = (
        kr.gradient_descent(loss, gradient, np.zeros(5), accelerated=a, **options) for a in (0, 1)
    )
    for result in (plain, quick):
        assert result.x == pytest.approx(np.linalg.lstsq(A, B)[0], rel=1e-6)
    assert 2 * quick.iterations < plain.iterations


def test_backtracking_stays_in_the_domain():
    result = kr.gradient_descent(lambda x: np.sum(x - np.log(x)), lambda x: 1 - 1 / x, [50.0, 1e-3])
    assert result.ok
    assert result.x == pytest.approx([1, 1], rel=1e-6)


def test_failures_are_not_called_convergence():
    assert not kr.projected_gradient(loss, gradient, kr.sets.Ball(), np.zeros(5), max_iter=2).ok
    assert not kr.gradient_descent(loss, gradient, np.ones(5), step=10).ok
    assert not kr.gradient_descent(loss, lambda x: -gradient(x), np.ones(5), max_iter=200).ok
    assert not kr.gradient_descent(loss, gradient, np.ones(5), step=1e-30).ok
    assert not kr.gradient_descent(np.sum, np.ones_like, np.ones(2)).ok
    assert not kr.gradient_descent(loss, gradient, np.ones(5), time_limit=0).ok
    with pytest.raises(kr.InputError, match="gradient returned shape"):
        kr.gradient_descent(loss, lambda x: x[:2], np.ones(5))


def test_the_subgradient_method_finds_a_median_without_always_descending():
    y = np.array([1.0, 2, 7, 20, 50])
    result = kr.subgradient_method(
        lambda x: np.abs(x - y).sum(), lambda x: np.sign(x - y).sum(), 0.0, max_iter=2000, history=True
    )
    assert result.x == pytest.approx(7, abs=0.05)
    assert np.any(np.diff(result.history["objective"]) > 0)


@pytest.mark.parametrize(
    "method", ["proximal_gradient", "accelerated", "projected_gradient", "accelerated_split"]
)
def test_the_lasso_direct_and_split(method):
    problem = kr.Lasso(A, B, lam=2)
    solution, truth = kr.solve(problem, method, history=True), kr.solve(problem, "lars")
    assert solution.status == "optimal"
    assert solution["coef"] == pytest.approx(truth["coef"], abs=1e-8)
    assert np.all(solution.history["gap"] >= solution.history["objective"] - truth.objective - 1e-9)
