"""How a certified solve's time and memory grow when each family gets ten times the data."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

import karush as kr
from benchmarks import kriging, svm
from benchmarks.lasso import regression
from benchmarks.race import RNG, peak_megabytes

Builder = Callable[[], kr.Problem]


def lasso(*shape: Any) -> Builder:
    X, y = regression(*shape)
    return partial(kr.Lasso, X, y, kr.Lasso(X, y, 0).lam_max / 20)


def logistic(*shape: Any) -> Builder:
    X, y = regression(*shape)
    labels = y > y.mean()
    return partial(kr.LogisticLasso, X, labels, kr.LogisticLasso(X, labels, 1).lam_max / 10)


def ridge(*shape: Any) -> Builder:
    return partial(kr.Ridge, *regression(*shape), 1.0)


def lars(*shape: Any) -> Builder:
    return partial(kr.LarsPath, *regression(*shape))


def rbf_svm(rows: int, features: int) -> Builder:
    return partial(kr.SVM, *svm.data(rows, features), kernel="rbf")


def kriging_field(samples: int, targets: int) -> Builder:
    return partial(kr.Kriging, *kriging.field(samples, targets), kriging.COVARIANCE)


def isotonic(rows: int) -> Builder:
    x = RNG.random(rows)
    return partial(kr.Isotonic, x, x + RNG.normal(size=rows))


def dense_qp(variables: int, rows: int) -> Builder:
    root, A = RNG.normal(size=(variables, variables)), RNG.normal(size=(rows, variables))
    return partial(kr.QP, root.T @ root / variables, RNG.normal(size=variables), A, u=RNG.random(rows))


def banded_qp(variables: int) -> Builder:
    """Smooth a noisy signal, with a limit on each step."""
    steps = sp.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(variables - 1, variables))
    limits = np.full(variables - 1, 0.2)
    P = sp.eye_array(variables) + steps.T @ steps
    return partial(kr.QP, P, RNG.normal(size=variables), steps, -limits, limits)


JOBS: list[tuple[str, Callable[..., Builder], tuple[Any, ...], tuple[Any, ...]]] = [
    ("Lasso", lasso, (1000, 5000), (3000, 16_000)),
    ("Lasso", lasso, (50_000, 200), (500_000, 200)),
    ("Sparse lasso", lasso, (10_000, 50_000, 1e-3), (100_000, 500_000, 1e-4)),
    ("Logistic", logistic, (1000, 5000), (3000, 16_000)),
    ("Sparse logistic", logistic, (10_000, 20_000, 2e-3), (100_000, 200_000, 2e-4)),
    ("Ridge", ridge, (1000, 5000), (3000, 16_000)),
    ("Sparse ridge", ridge, (10_000, 50_000, 1e-3), (100_000, 500_000, 1e-4)),
    ("LARS", lars, (500, 2000), (1500, 6500)),
    ("RBF SVM", rbf_svm, (5000, 20), (50_000, 20)),
    ("Kriging, samples × targets", kriging_field, (1000, 10_000), (1000, 100_000)),
    ("Isotonic", isotonic, (1_000_000,), (10_000_000,)),
    ("Dense QP", dense_qp, (500, 1000), (1600, 3200)),
    ("Banded QP", banded_qp, (10_000,), (100_000,)),
]


def measure(make: Callable[..., Builder], shape: tuple[Any, ...], repeats: int) -> str:
    build, times = make(*shape), []
    for _ in range(repeats):
        began = time.perf_counter()
        if not kr.solve(build()).ok:
            raise SystemExit(f"{build()} was not certified")
        times.append(time.perf_counter() - began)
    size = " × ".join(f"{side:,}" for side in shape[:2])
    return f"{size} | {min(times):.2f} | {peak_megabytes(lambda: kr.solve(build())):.0f}"


def main() -> None:
    print(
        "\n### Ten times the data\n\n| Family | Size | Seconds | Peak, MB | Larger size | Seconds | Peak, MB |"
    )
    print("|---|---|---|---|---|---|---|")
    for title, make, usual, larger in JOBS:
        print(f"| {title} | {measure(make, usual, 3)} | {measure(make, larger, 1)} |", flush=True)
