"""Least angle regression, on centred features of unit norm."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.linalg import lstsq, norm
from numpy.random import Generator as Random

from karush.comparisons.notes.checks import ROOM, always, near, solved
from karush.problems.arrays import Array
from karush.problems.lars_path import LarsPath


def standardised(rng: Random) -> LarsPath:
    X, y = rng.normal(size=(15, 5)) + rng.normal(size=(15, 1)), rng.normal(size=15)
    X -= X.mean(axis=0)
    return LarsPath(X / norm(X, axis=0), y - y.mean(), lasso=False)


def _segments(p: LarsPath) -> Iterator[tuple[Array, Array, Array]]:
    """Which features are active, their correlations with the residual half way along, and the fit's move."""
    for start, end in pairwise(solved(p)["coefs"]):
        yield start != end, (p.y - p.X @ (start + end) / 2) @ p.X, p.X @ (end - start)


def equally_correlated(p: LarsPath) -> list[bool]:
    return [near(np.abs(pull[active]), np.abs(pull).max()) for active, pull, _ in _segments(p)]


def bisects(p: LarsPath) -> list[bool]:
    cosines = [(np.sign(pull) * (move @ p.X) / norm(move))[active] for active, pull, move in _segments(p)]
    return [np.ptp(each) < ROOM < each.min() for each in cosines]


CLAIMS = [
    always(
        "the active features stay equally, and most, correlated with the residual",
        equally_correlated,
        standardised,
    ),
    always("the direction makes the same acute angle with each of them", bisects, standardised),
    always(
        "the path ends at least squares",
        lambda p: near(solved(p)["coefs"][-1], lstsq(p.X, p.y)[0]),
        standardised,
    ),
]
