"""The lasso's whole path by LARS, beside scikit-learn's `lars_path`."""

from __future__ import annotations

from functools import partial
from typing import Any

from sklearn.linear_model import lars_path

import karush as kr
from benchmarks.lasso import regression
from benchmarks.race import Race, run


def race(X: Any, y: Any) -> Race:
    def peer(_: float) -> dict[str, Any]:
        alphas, _active, coefs = lars_path(X, y, Gram="auto", method="lasso", max_iter=10**5)
        return {"lams": alphas * len(y), "coefs": coefs.T}

    def nearly(certificate: kr.Certificate) -> bool:
        """scikit-learn ends a wide path a little early, which should not put it out of the race."""
        return max(certificate.residuals.values()) <= 1e-3

    build = partial(kr.LarsPath, X, y, intercept=False)
    return Race(f"{X.shape[0]} × {X.shape[1]}", build, {"scikit-learn": peer}, nearly, tolerances=(0.0,))


def main() -> None:
    diabetes = kr.dataset("diabetes", standardised=True)
    data = [
        regression(500, 2000),
        regression(100, 1000),
        regression(10_000, 300),
        (diabetes["X"], diabetes["y"]),
    ]
    run("LARS path", (race(*each) for each in data))
