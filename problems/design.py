"""A regression's weighted and centred matrix, as an operator that keeps sparse data sparse."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from karush.problems.arrays import Array, Matrix, dense
from karush.problems.rounding import accurate_product
from karush.problems.threads import in_slices

_BLOCK_ENTRIES = 1 << 19
_LARGEST_CACHED_GRAM = 2000
_LARGE = 1_000_000  # entries, past which it pays to touch only the columns in use


class Design:
    """A = diag(√w)(X − 1·meanᵀ). Centring removes the intercept; without one, `mean` is zero."""

    def __init__(self, X: Matrix, weights: Array | None, intercept: bool) -> None:
        self.X, self.intercept = X, intercept
        self.rows, self.width = X.shape
        self.sparse = sp.issparse(X)
        self.weighted = weights is not None
        self.weights = np.ones(self.rows) if weights is None else weights
        self._last_gram = np.empty(0, dtype=int), np.empty((0, 0))
        self.root = np.sqrt(self.weights)
        self.total = float(self.weights.sum())
        squares = self._column_squares(X)
        self.raw_norms = np.sqrt(squares)
        self.mean = self.weights @ X / self.total if intercept else np.zeros(self.width)
        # A = diag(√w)(stored − 1·shiftᵀ). Leaving the mean in `shift` saves a copy, but would cancel
        # digits in a column whose mean dwarfs its spread. Those are nearly full, so centre them outright.
        self.stored, self.shift = X, self.mean
        offset = self.total * self.mean**2 > 0.8 * squares
        if offset.any():
            self._centre_columns(offset)
            squares = self._column_squares(self.stored)
        self._transposed = self.stored.T  # costly to make, for a sparse matrix
        self.norms = np.sqrt(np.maximum(squares - self.total * self.shift**2, 0.0))

    @property
    def offset_ratios(self) -> Array:
        """How much longer each column was before centring: its rounding is that much coarser."""
        return self.raw_norms / np.where(self.norms > 0, self.norms, np.inf)

    def _column_squares(self, matrix: Matrix) -> Array:
        if self.sparse:
            return self.weights @ matrix.power(2)

        def squares(part: slice) -> Array:
            block = matrix[:, part]
            if self.weighted:
                return np.einsum("i,ij,ij->j", self.weights, block, block)
            return (
                np.vecdot(block.T, block.T)
                if block.flags.f_contiguous
                else np.einsum("ij,ij->j", block, block)
            )

        return np.concatenate(in_slices(squares, self.width, 0 if matrix.flags.f_contiguous else matrix.size))

    def _centre_columns(self, chosen: Array) -> None:
        if self.sparse:
            block, self.mean[chosen] = self.centre(self.X[:, chosen].toarray())
            order = np.argsort(np.argsort(chosen, kind="stable"))
            self.stored = sp.hstack([self.X[:, ~chosen], sp.csc_array(block)], format="csc")[:, order]
        else:
            self.stored, self.mean = self.centre(self.X)
        self.shift = self.weights @ self.stored / self.total

    def centre(self, values: Array) -> tuple[Array, Array]:
        """Values less their weighted mean, and that mean. Constant data comes out exactly zero."""
        anchor = values[np.argmax(self.weights)]
        centred = values - anchor
        mean = self.weights @ centred / self.total
        centred -= mean
        return centred, anchor + mean

    def centred_times(self, coef: Array) -> Array:
        """(X − 1·meanᵀ) @ coef, without the weights."""
        if (
            coef.ndim == 1
            and self.stored.size > _LARGE
            and 8 * len(used := np.flatnonzero(coef)) < self.width
        ):
            return self.stored[:, used] @ coef[used] - self.shift @ coef
        return self.stored @ coef - self.shift @ coef

    def times(self, coef: Array) -> Array:
        """A @ coef, for a vector or for columns of them."""
        return (self.root * self.centred_times(coef).T).T

    def correlations(self, residual: Array) -> Array:
        """Aᵀ @ residual, for a vector or for columns of them."""
        weighted = self.root * residual.T
        if residual.ndim == 1:
            return self._transposed @ weighted - weighted.sum() * self.shift
        return (weighted @ self.stored - np.multiply.outer(weighted.sum(axis=-1), self.shift)).T

    def columns(self, chosen: Array, rows: slice = slice(None)) -> Array:
        """A dense block of A, column by column in memory."""
        block = self.stored[:, chosen][rows].toarray("F") if self.sparse else self.stored[rows].T[chosen].T
        block -= self.shift[chosen]
        if self.weighted:
            block *= self.root[rows, None]
        return block

    def gram(self, chosen: Array) -> Array:
        """AᵀA on the chosen columns, which are in increasing order, as a new array."""
        known, gram = self._last_gram
        places = np.searchsorted(known, chosen)
        if places.max(initial=0) >= len(known) or not np.array_equal(known[places], chosen):
            # The last one is kept, since a solver's next request and its certificate's usually lie within it.
            is_tall = self.width <= min(self.rows, _LARGEST_CACHED_GRAM)
            if is_tall and (2 * len(chosen) > self.width or self.X.size < _LARGE):
                known, gram = np.arange(self.width), self._gram_of(self.stored, self.shift)
            else:
                known, gram = chosen, self._gram_of(self.stored[:, chosen], self.shift[chosen])
            self._last_gram, places = (known, gram), np.searchsorted(known, chosen)
        return gram.copy() if len(known) == len(chosen) else gram[places][:, places]

    def _gram_of(self, block: Matrix, shift: Array) -> Array:
        if self.weighted:
            block = block * self.root[:, None]
        gram = dense(block.T @ block)
        if self.intercept:
            gram -= (self.total * shift)[:, None] * shift
        return gram

    @cached_property
    def square(self) -> Design | None:
        """A square design with the same inner products, if this one is tall and far from singular."""
        if self.rows < 4 * self.width or self.width > _LARGEST_CACHED_GRAM or not self.norms.all():
            return None
        factor, failed = lapack.dpotrf(self.gram(np.arange(self.width)) / np.outer(self.norms, self.norms))
        if failed or lapack.dpocon(factor, 1.0)[0] < 1e-4:
            return None
        return Design(factor * self.norms, None, intercept=False)

    def reduced(self, chosen: Array, target: Array) -> tuple[Array, Array]:
        """(R, z) with ‖A·coef − target‖ = ‖R·coef − z‖ and few rows, by QR over blocks of rows."""
        width = len(chosen) + 1
        if self.rows <= width:
            return self.columns(chosen), target
        height = max(4 * width, _BLOCK_ENTRIES // width)
        triangle = np.zeros((width, width), order="F")
        for first in range(0, self.rows, height):
            rows = slice(first, first + height)
            block = np.empty((len(target[rows]), width), order="F")
            block[:, :-1], block[:, -1] = self.columns(chosen, rows), target[rows]
            triangle = lapack.dtpqrt(0, min(width, 16), triangle, block, overwrite_a=True, overwrite_b=True)[
                0
            ]
        return triangle[:, :-1], triangle[:, -1]

    def accurate_residual(self, y: Array, coef: Array) -> tuple[Array, Array]:
        """The weighted, centred residual and its correlations, from X itself in doubled precision."""
        residual = accurate_product(self.X, -coef, y)
        if self.intercept:
            level = self.weights @ residual / self.total
            residual = self.centre(accurate_product(self.X, -coef, y, -level))[0]
        weighted = self.weights * residual
        imbalance = accurate_product(np.ones((1, self.rows)), weighted)
        return self.root * residual, accurate_product(self.X.T, weighted) - self.mean * imbalance
