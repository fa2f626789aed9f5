"""The bounds that spare a Newton correction, and the stacks and stretches in which paths are judged."""

import tracemalloc

import numpy as np
import pytest
from scipy.linalg import hadamard

import karush as kr
from karush.problems import lars_certificate

pytestmark = pytest.mark.usefixtures("several_threads")


def data(rows, width, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width)) + 0.5
    return X, X[:, :5] @ rng.normal(size=5) + rng.normal(size=rows) + 3


def together(problems, answers, tol=1e-6):
    return problems[0].certify_along(dict(enumerate(zip(problems, answers, strict=True))), tol)


@pytest.mark.parametrize("l2", [0.0, 7.0])
@pytest.mark.parametrize("positive", [False, True])
def test_bounds_on_orthogonal_columns_hold_against_the_soft_threshold(l2, positive):
    rng = np.random.default_rng(0)
    X, y = hadamard(64)[:, 1:21] * 2.0 ** rng.integers(-3, 4, 20), rng.normal(size=64) + 5
    first, squares = kr.Lasso(X, y, 0, l2=l2, positive=positive), (X**2).sum(axis=0)
    problems = [first.replace(lam=lam) for lam in first.lam_max * np.geomspace(1.2, 1e-3, 50)]
    pull = X.T @ y
    exact = [
        (pull - np.clip(pull, -np.inf if positive else -p.lam, p.lam)) / (squares + l2) for p in problems
    ]
    errors = 10.0 ** rng.uniform(-15, -3, 50)
    given = [first.with_best_intercept(coef * (1 + error)) for coef, error in zip(exact, errors, strict=True)]
    passed = together(problems, given)
    assert set(np.flatnonzero(errors < 1e-12)) <= set(passed)
    for k, certificate in passed.items():
        off = np.linalg.norm(X @ (given[k]["coef"] - exact[k])) / np.linalg.norm(y - y.mean())
        assert off <= certificate.distance <= 1e-6
        assert certificate.objective == pytest.approx(problems[k].objective(given[k]), rel=1e-12)
        assert certificate.bound <= problems[k].objective(first.with_best_intercept(exact[k]))


@pytest.mark.parametrize("shape", [(400, 12), (100, 300)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("slip", ["scaled", "left out", "intercept", "neighbour", "NaN"])
def test_one_wrong_point_in_a_stack_is_the_one_that_does_not_pass(shape, intercept, slip):
    problem = kr.Lasso(*data(*shape), 0, intercept=intercept)
    found = kr.sweep(problem, lam=problem.lam_max * np.geomspace(1, 0.05, 20), check=False).solutions
    problems, answers = [each.problem for each in found], [dict(each.values) for each in found]
    coef = answers[15]["coef"].copy()
    if slip == "left out":  # optimal among the other columns, so only the one left out can tell
        X = np.array(problem.X)
        X[:, np.abs(coef).argmax()] = 0
        coef = kr.solve(problems[15].replace(X=X))["coef"]
    coef = {"scaled": coef * (1 + 1e-4), "neighbour": answers[14]["coef"], "NaN": coef * np.nan}.get(
        slip, coef
    )
    answers[15] = dict(problem.with_best_intercept(coef))
    answers[15]["intercept"] += 1e-4 * (slip == "intercept")
    assert kr.certify(problems[15], answers[15]).verdict == "refuted"
    passed = together(problems, answers)
    assert 15 not in passed
    assert slip == "NaN" or len(passed) == 19


@pytest.mark.parametrize("apart", [1e-4, 1e-5, 1e-6, 1e-7])
@pytest.mark.parametrize("pair", [(0, 1), (3, 5)])
def test_an_error_between_nearly_equal_columns_does_not_pass_on_its_tiny_gradient(apart, pair):
    X, _ = data(300, 40)
    X[:, pair[1]] = X[:, pair[0]] + apart * X[:, pair[1]]
    coef, away = np.ones(40), np.eye(40)[pair[0]] - np.eye(40)[pair[1]]
    problem = kr.Ridge(X, X @ coef + 10 * np.linalg.svd(np.c_[X, np.ones(300)])[0][:, -1], 0)
    assert not kr.certify(problem, kr.solve(problem)["coef"] + 1e-3 * away).ok


def test_a_subclass_keeps_its_own_certificate_along_a_sweep():
    class Doubted(kr.Lasso):
        def certify(self, values, tol):
            return kr.Certificate("inconclusive", "it has more to check", tol)

    assert set(kr.sweep(Doubted(*data(50, 6), 0), lam=np.linspace(20, 1, 6)).statuses) == {"inaccurate"}


@pytest.mark.parametrize("lasso", [True, False])
@pytest.mark.parametrize("knot", [1, 6, 7, 8, 14, -2])
@pytest.mark.parametrize("part", ["coefs", "lams", "intercepts"])
def test_a_wrong_knot_is_named_wherever_the_stretches_end(monkeypatch, lasso, knot, part):
    monkeypatch.setattr(lars_certificate, "_STRETCH_ENTRIES", 0)
    monkeypatch.setattr(lars_certificate, "_FEWEST_KNOTS", 7)
    problem = kr.LarsPath(*data(60, 22), lasso=lasso)
    solution = kr.solve(problem)
    assert solution.ok
    wrong, knot = {name: solution[name].copy() for name in solution}, knot % len(solution["lams"])
    wrong[part][knot] *= 1.02
    certificate = kr.certify(problem, wrong)
    assert certificate.verdict == "refuted"
    assert any(f"{word} {knot} " in certificate.reason.replace(",", " ") for word in ("knot", "knots", "and"))


def test_a_long_path_is_certified_in_a_few_times_its_own_memory():
    problem = kr.LarsPath(*data(450, 3000))
    solution = kr.solve(problem, check=False)
    tracemalloc.start()
    assert kr.certify(problem, solution).ok
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * solution["coefs"].nbytes
