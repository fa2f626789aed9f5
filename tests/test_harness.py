"""`solve`, `certify` and `compare`, on families registered from outside with faults built in."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import karush as kr
from karush.comparisons import family as registry

X, Y = [[1.0, 0.0], [0.0, 2.0], [1.0, 1.0], [3.0, -1.0]], [1.0, 2.0, 4.0, -1.0]
LASSO = kr.family_of(kr.Lasso)
right = LASSO.solvers["coordinate_descent"]


class Mine(kr.Lasso):
    pass


@pytest.fixture
def family_with(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})

    def make(**changes):
        kr.register(replace(LASSO, **{"name": "mine", "problem": Mine, "fallbacks": (), **changes}))
        return Mine(X, Y, 0.5)

    return make


def shrunk(problem, run):
    return run.finish(problem, problem.complete({"coef": 0.9 * right(problem, run)["coef"]}))


def crashes(problem, run):
    raise ZeroDivisionError("a bug")


def declines(problem, run):
    raise kr.NotApplicable("too wide")


def stalls(problem, run):
    return right(problem, kr.Run(max_iter=0))


def lies(problem, run):
    return run.finish(problem, {}, "infeasible")


def test_every_way_to_fail_is_shown_with_its_reason(family_with):
    solvers = {function.__name__: function for function in (right, shrunk, crashes, declines, stalls, lies)}
    comparison = kr.compare(family_with(solvers=solvers))
    assert comparison.ok
    verdicts = [row.verdict for row in comparison.rows[:6]]
    assert verdicts == ["certified", "refuted", "crashed", "skipped", "stalled", "refuted"]
    for text in (
        "shrunk is wrong: coef[",
        "ZeroDivisionError: a bug",
        "too wide",
        "raise max_iter",
        "called infeasible",
    ):
        assert text in str(comparison)
    assert comparison["shrunk"].distance > 0.01
    assert json.loads(comparison.to_json())["methods"][0]["verdict"] == "certified"
    assert list(comparison.to_frame()["method"][:2]) == ["coordinate_descent", "shrunk"]


def test_a_wrong_default_solver_fails_the_comparison(family_with):
    problem = family_with(solvers={"shrunk": shrunk, "right": right})
    assert not kr.compare(problem).ok
    assert kr.solve(problem).status == "inaccurate"
    assert kr.solve(problem, check=False).status == "optimal"


def test_solve_falls_back_when_the_default_is_not_certified(family_with):
    solution = kr.solve(family_with(solvers={"shrunk": shrunk, "right": right}, fallbacks=("right",)))
    assert (solution.status, solution.method) == ("optimal", "right")


def test_a_wrong_model_fails_the_comparison(family_with):
    comparison = kr.compare(
        family_with(models={"twice": lambda p: LASSO.models["direct"](p.replace(lam=2 * p.lam))})
    )
    assert comparison.faults == ["no model is certified"]


def test_certified_answers_that_disagree_fail_the_comparison(family_with):
    rng = np.random.default_rng(0)
    assert not kr.compare(family_with(unique=lambda p, values: {"noise": kr.Unique(rng.random(), 1.0)})).ok


def test_with_no_reference_solver_the_models_decide(family_with):
    comparison = kr.compare(family_with(solvers={}))
    assert comparison.ok
    assert "No reference solver applies" in str(comparison)


@pytest.mark.parametrize("method", ["clarabel", "osqp"])
@pytest.mark.parametrize(("a", "b"), [(1e-8, 1e-8), (1e8, 1e-8), (1e-8, 1e8), (1e8, 1e8)])
def test_external_solvers_are_retried_in_better_units(method, a, b):
    solution = kr.solve(kr.Lasso(a * np.array(X), b * np.array(Y), 0.5 * a * b), method)
    assert solution.status == "optimal"
    np.testing.assert_allclose(solution["coef"] * a / b, kr.solve(kr.Lasso(X, Y, 0.5))["coef"], atol=1e-6)


def test_other_installed_solvers_can_be_named():
    assert kr.solve(kr.Lasso(X, Y, 0.5), "scs", tol=1e-3).status == "optimal"


@pytest.mark.parametrize("limit", [{"max_iter": 1}, {"time_limit": 0}])
@pytest.mark.parametrize("method", [None, "lars", "clarabel", "osqp"])
def test_limits_stop_a_solver_short(limit, method):
    solution = kr.solve(kr.Lasso(**kr.dataset("diabetes"), lam=100), method, check=False, **limit)
    assert solution.status == "inaccurate"
    assert solution.message


def test_the_history_closes_the_gap():
    solution = kr.solve(kr.Lasso(**kr.dataset("diabetes"), lam=100), history=True)
    assert solution.history["objective"][-1] == pytest.approx(solution.objective)
    assert solution.history["gap"][-1] < 1e-10 * solution.history["gap"][0]


def test_a_problem_keeps_its_own_copy_of_the_data():
    mine = np.array(X)
    problem = kr.Lasso(mine, Y, 0.5)
    mine[0, 0] = 99
    assert problem.X[0, 0] == 1
    with pytest.raises(ValueError, match="read-only"):
        problem.X[0, 0] = 99


def test_frames_keep_their_names_and_are_matched_by_them():
    frame = pd.DataFrame(X, columns=["<b>[red]a", "b\x1b[2J"])
    solution = kr.solve(kr.Lasso(frame, pd.Series(Y), 0.5))
    np.testing.assert_array_equal(solution.predict(frame.iloc[:, ::-1]), solution.predict(X))
    assert "<b>[red]a" in str(solution)
    assert "\x1b" not in str(solution)
    assert "&lt;b&gt;[red]a" in solution._repr_html_()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kr.Lasso([[1, 2], [3, np.nan]], [1, 2], 1), "X has NaN at row 1, column 1"),
        (lambda: kr.Lasso(sp.csr_array([[0, 2], [np.inf, 0]]), [1, 2], 1), "X has inf at row 1, column 0"),
        (lambda: kr.Lasso(pd.DataFrame({"a": [1, 2], "b": [1, "x"]}), [1, 2], 1), "'x' at row 1, column 'b'"),
        (lambda: kr.Lasso([[1, 2], [3]], [1, 2], 1), "X is ragged"),
        (lambda: kr.Lasso([[1j]], [1], 1), "X must hold real numbers"),
        (lambda: kr.Lasso([1, 2], [1, 2], 1), "X must be a matrix"),
        (lambda: kr.Lasso(np.empty((0, 2)), [], 1), "X is empty"),
        (lambda: kr.Lasso([[1e200]], [1], 1), "magnitudes above"),
        (lambda: kr.Lasso([[1e-200]], [1], 1), "rescale it"),
        (lambda: kr.Lasso(X, Y[:3], 1), "y has 3 entries, but needs 4"),
        (lambda: kr.Lasso(X, [1, None, 2, 3], 1), "y has NaN at row 1"),
        (lambda: kr.Lasso(X, Y, -1), "lam is negative"),
        (lambda: kr.Ridge(X, Y, np.nan), "lam must be a finite number"),
        (lambda: kr.Lasso(X, Y, 1, intercept="no"), "intercept must be True or False"),
        (lambda: kr.Ridge(X, Y, 1, weights=[1, 1, -2, 1]), r"weights\[2\] is -2"),
        (lambda: kr.Ridge(X, Y, 1, weights=[0, 0, 0, 0]), "weights are all zero"),
        (lambda: kr.LogisticLasso(X, Y, 1), "y must hold two classes, but has 4"),
        (lambda: kr.LogisticLasso(X, [1, 1, 1, 1], 1), "only one class"),
        (lambda: kr.LarsPath(X, Y, lasso=False, positive=True), "positive needs lasso=True"),
        (lambda: kr.solve(kr.Lasso(X, Y, 1), "lasr"), "did you mean 'lars'"),
        (lambda: kr.solve("lasso"), "problem must be"),
        (lambda: kr.certify(kr.Lasso(X, Y, 1), [1, 2, 3]), r"coef has shape \(3,\)"),
        (lambda: kr.certify(kr.Lasso(X, Y, 1), {"w": [1, 2]}), "no 'coef'"),
        (
            lambda: kr.certify(kr.Lasso(X, Y, 1), {"coef": [1, 2], "intercept_": 5}),
            "did you mean 'intercept'",
        ),
        (lambda: kr.certify(kr.Lasso(X, Y, 1), [1, 2], tol=0), "tol"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
