"""What the lasso, ridge and the LARS path share: a squared loss, with the intercept centred away."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from karush.problems.arrays import Array
from karush.problems.regression import Regression
from karush.problems.rounding import length
from karush.problems.threads import threads_in


class Residuals(NamedTuple):
    """Of a stack of coefficients: each residual times the columns, times itself, and times the next one."""

    correlations: Array
    squares: Array
    with_next: Array
    by_gram: bool = False  # then no residual was formed, and each entry has its own rounding


class SquaredLoss(Regression):
    """A regression whose loss is ½‖target − A·coef‖² once the intercept is centred away."""

    @cached_property
    @threads_in("slices")
    def _centred(self) -> tuple[Array, Array]:
        return self.design.centre(self.y)

    @cached_property
    def target(self) -> Array:
        return self.design.root * (self._centred[0] if self.intercept else self.y)

    @cached_property
    @threads_in("slices")
    def spread(self) -> float:
        """The size of y without its offset, which would hide errors. Zero only if y is."""
        varying, whole = length(self.design.root * self._centred[0]), length(self.design.root * self.y)
        # Without an intercept to absorb it, an offset's rounding is in every residual.
        return float(max(varying, 0.0 if self.intercept else 1e-4 * whole) if varying else whole)

    @property
    def residual_floor(self) -> float:
        """The residual vanishes at an exact fit, so the KKT scale never falls below this."""
        return min(self.spread, 1e-2 * max(length(self.target), self.spread))

    @cached_property
    def correlations(self) -> Array:
        return self.design.correlations(self.target)

    def best_level(self, coef: Array) -> float:
        return float(self._centred[1]) if self.intercept else 0.0

    def magnitudes(self, coefs: Array) -> Array:
        """The summed lengths of the terms in each residual, which set its rounding."""
        return length(self.target) + np.abs(coefs) @ self.design.norms

    def residuals(self, coefs: Array, among: int) -> Residuals:
        """They are `among` this many in all, which decides whether a Gram matrix pays."""
        design, everything = self.design, np.arange(self.design.width)
        if design.rows > 2 * design.width and 4 * among > design.gram.cost(everything):
            correlations = self.correlations - coefs @ design.gram(everything)
            with_target = self.target @ self.target - coefs @ self.correlations
            squares = with_target - np.vecdot(coefs, correlations)
            # Near an exact fit, cancellation takes too many digits.
            if np.all(squares > 1e-6 * self.magnitudes(coefs) ** 2):
                with_next = with_target[:-1] - np.vecdot(coefs[1:], correlations[:-1])
                return Residuals(correlations, squares, with_next, by_gram=True)
        rows = self.target - design.times(coefs.T).T
        return Residuals(design.correlations(rows.T).T, np.vecdot(rows, rows), np.vecdot(rows[:-1], rows[1:]))
