"""Ridge regression beside scikit-learn's solvers, at a relative gap of 1e-8."""

from __future__ import annotations

from functools import partial
from typing import Any

import scipy.sparse as sp
from sklearn.linear_model import Ridge

import karush as kr
from benchmarks.lasso import regression
from benchmarks.race import Race, run


def race(shape: str, X: Any, y: Any) -> Race:
    def fit(solver: str, tol: float) -> dict[str, Any]:
        fitted = Ridge(1.0, solver=solver, tol=tol).fit(X, y)
        return {"coef": fitted.coef_, "intercept": fitted.intercept_}

    solvers = ("sparse_cg", "lsqr") if sp.issparse(X) else ("cholesky", "lsqr")
    peers = {f"scikit-learn {solver}": partial(fit, solver) for solver in solvers}
    return Race(f"{shape} {X.shape[0]} × {X.shape[1]}", partial(kr.Ridge, X, y, 1.0), peers)


def main() -> None:
    diabetes = kr.dataset("diabetes")
    races = [
        race("wide", *regression(1000, 5000)),
        race("tall", *regression(50_000, 200)),
        race("sparse", *regression(10_000, 50_000, density=1e-3)),
        race("diabetes", diabetes["X"], diabetes["y"]),
    ]
    run("Ridge", races)
