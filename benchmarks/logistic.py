"""L1 logistic regression beside skglm, LIBLINEAR and adelie, at a relative gap of 1e-8."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import skglm
from sklearn.linear_model import LogisticRegression

import karush as kr
from benchmarks.lasso import by_adelie, regression
from benchmarks.race import Race, run


def race(shape: str, X: Any, y: Any, share: float) -> Race:
    """Without an intercept, which LIBLINEAR would penalise."""
    y, given = np.where(y > y.mean(), 1.0, -1.0), sp.csc_matrix(X) if sp.issparse(X) else X
    lam = share * kr.LogisticLasso(X, y, 1, intercept=False).lam_max
    liblinear = partial(
        LogisticRegression, C=1 / lam, l1_ratio=1, solver="liblinear", fit_intercept=False, max_iter=1000
    )
    peers = {
        "skglm": lambda tol: (
            skglm.SparseLogisticRegression(lam / len(y), tol=tol, fit_intercept=False, max_iter=100)
            .fit(given, y)
            .coef_
        ),
        "LIBLINEAR": lambda tol: liblinear(tol=tol).fit(given, y).coef_,
        "adelie": lambda tol: by_adelie("binomial", X, y > 0, [lam], False, tol)[0],
    }
    title = f"{shape} {X.shape[0]} × {X.shape[1]}, lam = max/{1 / share:.0f}"
    return Race(title, partial(kr.LogisticLasso, X, y, lam, intercept=False), peers)


def main() -> None:
    cancer = kr.dataset("breast_cancer", standardised=True)
    races = [
        race("wide", *regression(1000, 5000), 1 / 10),
        race("tall", *regression(20_000, 200), 1 / 100),
        race("sparse", *regression(10_000, 20_000, density=2e-3), 1 / 10),
        race("breast cancer", cancer["X"], cancer["y"], 1 / 100),
    ]
    run("L1 logistic regression", races)
