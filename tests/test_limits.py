"""Impossible sizes are refused before memory is spent on them."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import karush as kr
from karush.comparisons import family as registry
from karush.comparisons import svm

X = np.random.default_rng(0).random((200_000, 2))
SIGNS = np.sign(X[:, 0] - 0.5)


@pytest.mark.parametrize(
    "work",
    [
        lambda: kr.solve(kr.SVM(X, SIGNS, kernel="rbf"), "clarabel"),
        lambda: kr.solve(kr.Kriging(X, SIGNS, X[:5], kr.Covariance("exponential", 1, 1))),
        lambda: kr.Isotonic(np.tile(X[:100], 5), SIGNS[:100], knots=10),
        lambda: kr.solve(kr.Lasso(X.T, [1, 2], 1), "split_qp"),
        lambda: kr.solve(kr.ConstrainedLeastSquares(X.T, [1, 2], kr.sets.Simplex())),
    ],
)
def test_too_large_is_refused(work):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"\d,?000|500"):
            work()
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()


def test_a_method_that_runs_out_of_memory_is_skipped(monkeypatch):
    class Mine(kr.Ridge):
        pass

    ridge = kr.family_of(kr.Ridge)
    solvers = {**ridge.solvers, "greedy": lambda problem, run: np.empty(2**58)}
    monkeypatch.setattr(
        registry, "_registered", {"mine": replace(ridge, name="mine", problem=Mine, solvers=solvers)}
    )
    comparison = kr.compare(Mine(X[:5], SIGNS[:5], 1))
    assert (comparison.ok, comparison["greedy"].verdict) == (True, "skipped")


def test_a_time_limit_also_covers_the_solve_that_a_certificate_starts(monkeypatch):
    limits, smo = [], svm.smo
    monkeypatch.setattr(svm, "smo", lambda problem, run: limits.append(run.time_limit) or smo(problem, run))
    rng = np.random.default_rng(0)
    problem = kr.SVM(rng.normal(size=(400, 5)), rng.random(400) < 0.5, kernel="rbf")
    stopped = kr.solve(problem, time_limit=0)
    assert stopped.status == "inaccurate"
    assert kr.certify(problem, stopped).verdict == "refuted"
    assert limits == [0, None]
