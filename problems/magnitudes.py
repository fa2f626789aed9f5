"""The sizes against which errors in a system of equations count, in a way that no units can change.

An equation's size is the summed magnitude of its terms. That fails where the terms vanish, as in x ≥ 0
at x = 0. There an unknown gets the size at which it would start to matter in an equation that the data
anchor, and the vanishing equations are sized by their unknowns.
"""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order

from karush.problems.arrays import Array
from karush.problems.qp_terms import KKTMagnitudes

NOTICEABLE = 1e-3  # a term with a smaller share of its equation may be a solver's noise around zero
_MATTERS = 0.1
_MOST_LAYERS = 300


class Magnitudes:
    """For equations Σⱼ ±coefficients[i, j]·values[j] = ±constants[i], all given as magnitudes.

    `unknowns` and `equations` hold the sizes, with zero where the data give none.
    """

    def __init__(self, coefficients: KKTMagnitudes, values: Array, constants: Array) -> None:
        self._coefficients, self._values = coefficients, values
        self._terms = coefficients @ values + constants
        # An equation in one unknown with no constant says nothing about that unknown's size.
        self._informative = (coefficients.counts > 1) | (constants > 0)
        self.unknowns = np.zeros(len(values))
        self.equations = np.where(self._anchored(constants > 0) & self._informative, self._terms, 0.0)
        self._spread()

    def suggest(self, *, unknowns: Array | float = 0.0, equations: Array | float = 0.0) -> None:
        """Sizes from elsewhere, for whatever still has none."""
        offered = np.where(unknowns, np.maximum(_MATTERS * unknowns, self._values), 0.0)
        self.unknowns = np.where(self.unknowns > 0, self.unknowns, offered)
        self.equations = np.where(
            self.equations > 0, self.equations, np.where(equations, equations + self._terms, 0.0)
        )
        self._spread()

    def _anchored(self, has_constant: Array) -> Array:
        """The equations reached from a constant through unknowns that have a noticeable share."""
        if np.all(has_constant | ~self._informative):
            return has_constant
        coefficients, values, size = self._coefficients, self._values, len(has_constant)
        # One step usually reaches them all where the matrix is dense, and its graph would be large.
        shares = coefficients.column_maxima(1 / np.where(has_constant, self._terms, np.inf)) * values
        near = has_constant | (coefficients @ (shares > NOTICEABLE).astype(float) > 0)
        if np.all(near | ~self._informative):
            return near
        row, column, entry = coefficients.entries
        noticeable = entry * values[column] > NOTICEABLE * self._terms[row]
        source, seeds = 2 * size, np.flatnonzero(has_constant)
        tails = np.concatenate([np.full(len(seeds), source), row[noticeable], size + column])
        heads = np.concatenate([seeds, size + column[noticeable], row])
        graph = sp.csr_array((np.ones(len(tails)), (tails, heads)), shape=(source + 1, source + 1))
        reached = np.zeros(source + 1, dtype=bool)
        reached[breadth_first_order(graph, source, return_predecessors=False)] = True
        return reached[:size]

    def _spread(self) -> None:
        for _ in range(_MOST_LAYERS):
            if not self.unknowns.all() and self.equations.any():
                shares = self._coefficients.column_maxima(
                    1 / np.where(self.equations > 0, self.equations, np.inf)
                )
                found = (self.unknowns == 0) & (shares > 0)
                self.unknowns[found] = np.maximum(self._values[found], _MATTERS / shares[found])
            if self.equations.all():
                return
            sized = self._coefficients @ self.unknowns
            fresh = (self.equations == 0) & (sized > 0)
            self.equations[fresh] = np.maximum(sized, self._terms)[fresh]
            if self.unknowns.all() or not fresh.any():
                return
