"""SMO beside LIBSVM, as scikit-learn ships it, and beside scikit-learn-intelex where that is installed."""

from __future__ import annotations

from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

import karush as kr
from benchmarks import race

SHAPES = [(500, 10, "rbf"), (5000, 20, "rbf"), (5000, 20, "poly"), (5000, 20, "linear")]
PEERS = {"LIBSVM": "sklearn", "intelex": "sklearnex"}
GAP = 1e-4  # LIBSVM caches its kernel in single precision, which puts 1e-8 out of its reach


def data(rows: int, features: int) -> tuple[Any, Any]:
    X = race.RNG.normal(size=(rows, features))
    return X, np.sign(X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * race.RNG.normal(size=rows))


def by_peer(package: str, X: Any, y: Any, kernel: str, tol: float) -> dict[str, Any]:
    fit = import_module(f"{package}.svm").SVC(kernel=kernel, gamma="auto", tol=tol).fit(X, y)
    alpha = np.zeros(len(y))
    alpha[fit.support_] = np.abs(fit.dual_coef_[0])
    return {"alpha": alpha, "intercept": fit.intercept_[0]}


def _race(shape: str, X: Any, y: Any, kernel: str) -> race.Race:
    return race.Race(
        f"{shape}, {kernel}",
        partial(kr.SVM, X, y, kernel=kernel),
        {
            name: partial(by_peer, package, X, y, kernel)
            for name, package in PEERS.items()
            if find_spec(package)
        },
        accurate=lambda certificate: certificate.gap <= GAP,
        tolerances=race.TOLERANCES[:7],
    )


def races() -> list[race.Race]:
    cancer = kr.dataset("breast_cancer", standardised=True)
    generated = [_race(f"{rows} × {width}", *data(rows, width), kernel) for rows, width, kernel in SHAPES]
    return [_race("breast cancer", cancer["X"], cancer["y"], "rbf"), *generated]


def main() -> None:
    race.run("SVM", races())
    print(
        f"Both sides must reach a relative duality gap of {GAP:g}. Ours has no looser setting, and goes beyond it."
    )
