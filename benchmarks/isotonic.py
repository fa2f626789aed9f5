"""Isotonic regression from raw x and y beside scikit-learn, and on sorted data beside SciPy."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.optimize import isotonic_regression
from sklearn.isotonic import IsotonicRegression

import karush as kr
from benchmarks.race import RNG, Race, run


def race(rows: int, ordered: bool = False) -> Race:
    x = np.linspace(0, 1, rows) if ordered else RNG.random(rows)
    y = x + RNG.normal(size=rows)
    if ordered:
        peers = {"SciPy": lambda _: isotonic_regression(y).x}
    else:
        peers = {"scikit-learn": lambda _: IsotonicRegression().fit_transform(x, y)}
    return Race(f"{rows:,} rows", partial(kr.Isotonic, x, y), peers, tolerances=(0.0,))


def main() -> None:
    run("Isotonic, from raw x and y", map(race, (1000, 100_000, 1_000_000)))
    run("Isotonic, sorted", (race(rows, ordered=True) for rows in (100_000, 1_000_000)))
