"""The lasso beside skglm, celer, scikit-learn and adelie, at a relative gap of 1e-8."""

from __future__ import annotations

from functools import partial
from typing import Any

import adelie
import celer
import numpy as np
import scipy.sparse as sp
import skglm
from sklearn import linear_model

import karush as kr
from benchmarks.race import RNG, Race, run
from karush.problems.threads import thread_count


def regression(rows: int, columns: int, density: float = 1.0, correlation: float = 0.5) -> tuple[Any, Any]:
    """Neighbouring dense columns are correlated; a twentieth of the true coefficients are not zero."""
    if density < 1:
        X = sp.random_array((rows, columns), density=density, format="csc", rng=RNG)
    else:
        X = RNG.normal(size=(columns, rows))
        for j in range(1, columns):
            X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
        X = X.T  # column-major, as the peers prefer
    signal = X @ (RNG.normal(size=columns) * (np.arange(columns) % 20 == 0))
    return X, signal + RNG.normal(size=rows) * signal.std() / 3


def by_adelie(loss: str, X: Any, y: Any, lams: Any, intercept: bool, tol: float) -> tuple[Any, Any]:
    """The coefficients and the intercept at each lam, with the "gaussian" or the "binomial" loss."""
    threads = thread_count()
    if sp.issparse(X):
        matrix = adelie.matrix.sparse(sp.csc_matrix(X), n_threads=threads)
    else:
        matrix = adelie.matrix.dense(np.asfortranarray(X), n_threads=threads)
    options = {"tol": tol, "irls_tol": tol, "early_exit": False, "progress_bar": False, "n_threads": threads}
    model = getattr(adelie.glm, loss)(np.array(y, dtype=float))
    state = adelie.grpnet(matrix, model, lmda_path=np.divide(lams, len(y)), intercept=intercept, **options)
    if len(state.intercepts) < len(lams):  # it gave up
        return np.zeros((len(lams), X.shape[1])), np.zeros(len(lams))
    return state.betas.toarray(), state.intercepts


def race(shape: str, X: Any, y: Any, share: float) -> Race:
    lam = share * kr.Lasso(X, y, 0).lam_max

    def fit(estimator: Any, tol: float) -> dict[str, Any]:
        fitted = estimator(alpha=lam / len(y), tol=tol).fit(sp.csc_matrix(X) if sp.issparse(X) else X, y)
        return {"coef": fitted.coef_, "intercept": fitted.intercept_}

    def fit_adelie(tol: float) -> dict[str, Any]:
        coefs, intercepts = by_adelie("gaussian", X, y, [lam], True, tol)
        return {"coef": coefs[0], "intercept": intercepts[0]}

    gram = X.shape[0] > X.shape[1] and not sp.issparse(X)
    peers = {
        "skglm": partial(fit, skglm.Lasso),
        "celer": partial(fit, celer.Lasso),
        "scikit-learn": partial(fit, partial(linear_model.Lasso, max_iter=10**5, precompute=gram)),
        "adelie": fit_adelie,
    }
    title = f"{shape} {X.shape[0]} × {X.shape[1]}, lam = max/{1 / share:.0f}"
    return Race(title, partial(kr.Lasso, X, y, lam), peers)


def main() -> None:
    wide, diabetes = regression(1000, 5000), kr.dataset("diabetes", standardised=True)
    races = [
        race("wide", *wide, 1 / 20),
        race("wide", *wide, 1 / 100),
        race("wide", *regression(100, 2000), 1 / 20),
        race("tall", *regression(50_000, 200), 1 / 100),
        race("sparse", *regression(10_000, 50_000, density=1e-3), 1 / 20),
        race("diabetes", diabetes["X"], diabetes["y"], 1 / 100),
    ]
    run("Lasso", races)
