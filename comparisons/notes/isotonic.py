"""The monotone piecewise-linear fit on K thresholds."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator as Random

from karush.comparisons.notes.checks import ROOM, always, solved
from karush.problems.arrays import Array
from karush.problems.isotonic import Isotonic

_NESTED = (2, 5, 65)  # each has the thresholds of the one before
_TRAINING_ROWS = 30


def wavy(rng: Random) -> Isotonic:
    """The data fall in places, so an unconstrained fit would too."""
    x = rng.uniform(0, 1, 40)
    return Isotonic(x, 2 * x + np.sin(12 * x) + rng.normal(0, 0.3, 40), knots=10)


def wavy_surface(rng: Random) -> Isotonic:
    x = rng.uniform(0, 1, (60, 2))
    return Isotonic(x, np.sum(x + np.sin(8 * x), axis=1) + rng.normal(0, 0.3, 60), knots=4)


def slopes(p: Isotonic) -> Array:
    return np.diff(solved(p).predict(np.linspace(-0.2, 1.2, 200))) >= -ROOM


def slopes_on_a_grid(p: Isotonic, rng: Random) -> Array:
    fit, at = solved(p), rng.uniform(0, 1, (200, 2))
    return np.array([fit.predict(at + 0.1 * axis) - fit.predict(at) for axis in np.eye(2)]) >= -ROOM


def noisy_curves(rng: Random) -> tuple[Array, Array]:
    """Many samples of one curve, since a single split can favour any K by luck."""
    x = rng.uniform(0, 1, (25, 10 * _TRAINING_ROWS))
    return x, 6 * x**3 + rng.normal(0, 0.5, x.shape)


def underfit_and_overfit(data: tuple[Array, Array]) -> bool:
    train, test, n = np.zeros(len(_NESTED)), np.zeros(len(_NESTED)), _TRAINING_ROWS
    for x, y in zip(*data, strict=True):
        for k, K in enumerate(_NESTED):
            squares = (y - solved(Isotonic(x[:n], y[:n], knots=K)).predict(x)) ** 2
            train[k] += squares[:n].mean()
            test[k] += squares[n:].mean()
    return bool(np.all(np.diff(train) < 0) and test.argmin() == 1)


CLAIMS = [
    always("with K = 10 thresholds, every slope is nonnegative", slopes, wavy),
    always("on a grid of Kᵐ values, so is the slope along every axis", slopes_on_a_grid, wavy_surface, 5),
    always(
        "as K grows the mean training error falls, and the mean test error falls and then rises",
        underfit_and_overfit,
        noisy_curves,
        2,
    ),
]
