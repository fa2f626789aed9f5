"""SMO beside LIBSVM, as scikit-learn ships it, and the memory that 30,000 rows need."""

from __future__ import annotations

import multiprocessing
import resource
import time
from functools import partial
from typing import Any

import numpy as np

import karush as kr
from benchmarks import race

SHAPES = [(500, 10, "rbf"), (5000, 20, "rbf"), (5000, 20, "poly"), (5000, 20, "linear")]


def data(rows: int, features: int) -> tuple[Any, Any]:
    X = race.RNG.normal(size=(rows, features))
    return X, np.sign(X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * race.RNG.normal(size=rows))


def libsvm(X: Any, y: Any, kernel: str, tol: float) -> dict[str, Any]:
    from sklearn.svm import SVC

    fit = SVC(kernel=kernel, gamma="auto", tol=tol).fit(X, y)
    alpha = np.zeros(len(y))
    alpha[fit.support_] = np.abs(fit.dual_coef_[0])
    return {"alpha": alpha, "intercept": fit.intercept_[0]}


def _race(rows: int, features: int, kernel: str) -> race.Race:
    X, y = data(rows, features)
    return race.Race(
        f"{rows} × {features}, {kernel}",
        partial(kr.SVM, X, y, kernel=kernel),
        {"LIBSVM": partial(libsvm, X, y, kernel)},
        # LIBSVM caches its kernel in single precision, which puts a gap of 1e-8 out of its reach.
        accurate=lambda certificate: certificate.gap <= 1e-4,
        tolerances=(1e-2, 1e-3, 1e-4, 1e-5),
    )


def large() -> None:
    began = time.perf_counter()
    solution = kr.solve(kr.SVM(*data(30_000, 20), kernel="rbf"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(
        f"\nRBF on 30,000 × 20: {solution.status} in {time.perf_counter() - began:.0f} s, peak RSS {peak:.0f} MB."
    )


def main() -> None:
    # First, and in a fresh process: a child's peak starts from its parent's.
    child = multiprocessing.get_context("spawn").Process(target=large)
    child.start()
    child.join()
    race.run("SVM", (_race(*shape) for shape in SHAPES))
