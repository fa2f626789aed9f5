"""The lasso at 100 values of lam, beside the peers' path functions, with every point at a relative gap of 1e-8."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import celer
import numpy as np
import skglm
from sklearn import linear_model

import karush as kr
from benchmarks.lasso import by_adelie, regression
from benchmarks.race import Race, run


def race(X: Any, y: Any, last: float) -> Race:
    X, y = np.asfortranarray(X - X.mean(axis=0)), y - y.mean()  # the peers' paths fit no intercept
    lams = kr.Lasso(X, y, 0, intercept=False).lam_max * np.geomspace(1, last, 100)
    alphas = lams / len(y)

    def certificates(problem: kr.Lasso, answer: Any) -> Iterator[kr.Certificate]:
        coefs = answer["coef"] if isinstance(answer, kr.Sweep) else answer.T
        for lam, coef in zip(lams[::-1], coefs[::-1], strict=True):
            yield kr.certify(problem := problem.replace(lam=lam), coef)

    peers = {
        "skglm": lambda tol: skglm.Lasso(tol=tol, fit_intercept=False).path(X, y, alphas)[1],
        "celer": lambda tol: celer.celer_path(X, y, "lasso", alphas=alphas, tol=tol, prune=True)[1],
        "scikit-learn": lambda tol: linear_model.lasso_path(X, y, alphas=alphas, tol=tol, max_iter=10**5)[1],
        "adelie": lambda tol: by_adelie("gaussian", X, y, lams, False, tol)[0].T,
    }
    build = partial(kr.Lasso, X, y, 0, intercept=False)
    title = f"{X.shape[0]} × {X.shape[1]}, down to max/{1 / last:.0f}"
    return Race(
        title,
        build,
        peers,
        solve=partial(kr.sweep, lam=lams),
        certificates=certificates,
        tolerances=(1e-6, 1e-7, 1e-8, 1e-9, 1e-10, 1e-11, 1e-12, 1e-13, 1e-14),
    )


def main() -> None:
    diabetes = kr.dataset("diabetes", standardised=True)
    data = [
        (*regression(500, 3000), 0.05),
        (*regression(20_000, 200), 1e-3),
        (diabetes["X"], diabetes["y"], 1e-3),
    ]
    run("Lasso path", (race(*each) for each in data))
