"""The correlations with a residual that moves, without a pass over the columns that it cannot bring near lam."""

from __future__ import annotations

import numpy as np

from karush.problems.arrays import Array
from karush.problems.design import Design
from karush.problems.rounding import length
from karush.reference.column_kernels import columns_of, weighted_moments


class Screen:
    """Since the last full pass, a correlation has moved by at most its column's length times the residual's move.

    One that is still inside lam by that bound keeps its old value, which breaks no condition at a zero coefficient.
    """

    def __init__(self, design: Design, lam: float, known: tuple[Array, Array] | None = None) -> None:
        """`known` is a residual and its correlations."""
        self.columns = columns_of(design.stored)
        self._design, self._lam = design, lam
        self._pays = design.is_large and design.stored.size > 100 * design.width
        self._anchor = known or (np.zeros(design.rows), np.zeros(design.width))
        self._residual, self._correlations = self._anchor
        self._stale: Array | None = None

    def at(self, residual: Array, coef: Array) -> Array:
        """Exact where `coef` is not zero, and wherever a correlation may have reached lam."""
        design, (anchor, known) = self._design, self._anchor
        self._residual, self._stale = residual, None
        if self._pays:
            needed = (coef != 0) | (np.abs(known) + design.norms * length(residual - anchor) >= self._lam)
            if 3 * np.count_nonzero(needed) < 2 * design.width:
                self._correlations, self._stale = known.copy(), np.ones(design.width, dtype=bool)
                self.exact(needed.nonzero()[0])
                return self._correlations
        self._correlations = design.correlations(residual)
        self._anchor = residual, self._correlations
        return self._correlations

    def exact(self, chosen: Array) -> Array:
        """These columns' correlations with the last residual."""
        if self._stale is not None and (due := chosen[self._stale[chosen]]).size:
            design, weighted = self._design, self._design.root * self._residual
            sums = weighted_moments(self.columns, due, weighted)[0]
            self._correlations[due], self._stale[due] = sums - design.shift[due] * weighted.sum(), False
        return self._correlations[chosen]
