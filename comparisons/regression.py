"""What the regression families' records share: instance generators and unique quantities."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.linalg import norm
from numpy.random import Generator as Random

from karush.comparisons.family import Generator, Unique, uses
from karush.comparisons.files import predictions
from karush.problems.arrays import Array
from karush.problems.problem import Values
from karush.problems.regression import Regression
from karush.problems.squared_loss import SquaredLoss

Data = tuple[Array, Array]


def fitted(problem: SquaredLoss, values: Values) -> dict[str, Unique]:
    """Coefficients need not be unique, but the fit is."""
    return {
        "fitted": Unique(
            problem.design.times(values["coef"]),
            max(problem.spread, float(np.linalg.norm(problem.target))) or np.inf,
        )
    }


def output(problem: Regression, values: Values) -> dict[str, Array]:
    return predictions(problem.X, problem.names, problem.arguments()["y"], problem.predict(values, problem.X))


def _has_signal(X: Array, y: Array) -> bool:
    """Without it the answer is zero, and the penalty has no natural size."""
    return bool(np.abs(y @ X).max() > 1e-3)


def _gaussian(rng: Random, rows: int | None = None, columns: int | None = None) -> Data:
    columns = columns or int(rng.integers(2, 7))
    rows = rows or int(rng.integers(2 * columns + 2, 25))
    X = rng.normal(size=(rows, columns)).round(2)
    y = (X @ (rng.normal(size=columns) * (rng.random(columns) < 0.7)) + rng.normal(size=rows)).round(2)
    return (X, y) if _has_signal(X, y) else _gaussian(rng, rows, columns)


def _unit_norm(rng: Random) -> Data:
    X, y = _gaussian(rng)
    X = X - X.mean(axis=0)
    return X / norm(X, axis=0), y


def _integers(rng: Random) -> Data:
    rows, columns = rng.integers(2, 7), rng.integers(2, 5)
    X, y = rng.integers(-2, 3, (rows, columns)).astype(float), rng.integers(-3, 4, rows).astype(float)
    return (X, y) if _has_signal(X, y) else _integers(rng)


def _ties(rng: Random) -> Data:
    """Swapping two rows swaps two columns and leaves y alone, so their correlations tie exactly."""
    X, y = _integers(rng)
    X[2:, 1], X[:2, 1], y[1] = X[2:, 0], X[1::-1, 0], y[0]
    X[:, 1] *= rng.choice([-1, 1])
    return (X, y) if _has_signal(X, y) else _ties(rng)


def _with_column(make: Callable[[Random, Array], Any], rng: Random) -> Data:
    X, y = _gaussian(rng)
    X = np.round(8 * X) / 8  # so that sums of columns are exact
    return np.insert(X, rng.integers(X.shape[1] + 1), make(rng, X), axis=1), y


def _correlated(rng: Random) -> Data:
    X, y = _gaussian(rng)
    return X + 2 * X[:, :1], y


def _wide(rng: Random) -> Data:
    rows = int(rng.integers(2, 7))
    return _gaussian(rng, rows, rows + int(rng.integers(1, 7)))


def _square(rng: Random) -> Data:
    size = int(rng.integers(2, 6))
    X, y = _gaussian(rng, size, size)
    return X + 4 * np.eye(size), y


def _scaled(low: int, high: int, rng: Random) -> Data:
    X, y = _gaussian(rng)
    return X * 10.0 ** rng.integers(low, high), y * 10.0 ** rng.integers(low, high)


def _mixed_scales(rng: Random) -> Data:
    X, y = _gaussian(rng)
    return X * 10.0 ** rng.integers(-2, 3, X.shape[1]), y


def _offsets(rng: Random) -> Data:
    X, y = _gaussian(rng)
    return X + 10 * rng.integers(-3, 4, X.shape[1]), y + 100


def _repeated_rows(rng: Random) -> Data:
    X, y = _gaussian(rng)
    rows = np.concatenate([np.arange(len(y)), rng.integers(len(y), size=5)])
    return X[rows], y[rows]


DATA: dict[str, Callable[[Random], Data]] = {
    "unit_norm": _unit_norm,
    "gaussian": _gaussian,
    "correlated": _correlated,
    "small_integers": _integers,
    "ties": _ties,
    "duplicate_columns": partial(_with_column, lambda rng, X: rng.choice([-1, 1]) * X[:, 0]),
    "dependent_columns": partial(_with_column, lambda rng, X: (X[:, 0] + X[:, 1]) * rng.choice([0.5, 1])),
    "zero_column": partial(_with_column, lambda rng, X: 0.0),
    "constant_column": partial(_with_column, lambda rng, X: rng.choice([1.0, 3.0])),
    "wide": _wide,
    "square": _square,
    "one_row": partial(_gaussian, rows=1),
    "one_column": partial(_gaussian, columns=1),
    "tiny_scale": partial(_scaled, -8, -3),
    "huge_scale": partial(_scaled, 4, 9),
    "mixed_scales": _mixed_scales,
    "offsets": _offsets,
    "repeated_rows": _repeated_rows,
}


def arguments(data: Callable[[Random], Data], rng: Random, features: frozenset[str]) -> dict[str, Any]:
    """X, y and the options that every regression has. Each allowed feature is used most of the time."""
    X, y = data(rng)
    found: dict[str, Any] = {"X": X, "y": y, "intercept": uses("intercept", rng, features)}
    if found["intercept"] and data is _offsets:  # far larger ones are well conditioned once centred
        found |= {"X": X + 1e4, "y": y + 1e5}
    if uses("weights", rng, features):
        found["weights"] = np.append(rng.choice([0.5, 2.0]), rng.choice([0, 0.5, 1, 2, 3], len(y) - 1))
    if uses("sparse", rng, features):
        found["X"] = sp.csc_array(
            found["X"] * (rng.random(X.shape) < 0.6) if data is _gaussian else found["X"]
        )
    return found


def generators(build: Callable[..., Any], penalties: dict[str, tuple[float, ...]]) -> dict[str, Generator]:
    """One group for each kind of data, at ordinary penalties, and one for each of `penalties`.

    `build(data, shares, rng, features)` takes its penalty as one of `shares` of the natural size.
    """
    ordinary = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7)
    groups: dict[str, Generator] = {name: partial(build, data, ordinary) for name, data in DATA.items()}
    return groups | {name: partial(build, _gaussian, shares) for name, shares in penalties.items()}
