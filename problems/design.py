"""A regression's weighted and centred matrix, as an operator that keeps sparse data sparse."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import iadd

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from karush.problems.arrays import Array, Matrix
from karush.problems.gram import CachedGram
from karush.problems.large_copy import Moments, squared_lengths
from karush.problems.rounding import accurate_product
from karush.problems.threads import blocks, factor_threads, in_slices

_BLOCK_ENTRIES = 1 << 19
_LARGE = 100_000  # entries, past which a pass over them costs more than the Python that would spare it


class Design:
    """A = diag(√w)(X − 1·meanᵀ). Centring removes the intercept; without one, `mean` is zero."""

    def __init__(
        self, X: Matrix, weights: Array | None, intercept: bool, known: Moments | None = None
    ) -> None:
        self.X, self.intercept = X, intercept
        self.rows, self.width = X.shape
        self.sparse, self.is_large = sp.issparse(X), X.size > _LARGE
        self.weighted = weights is not None
        self.weights = np.ones(self.rows) if weights is None else weights
        self.root = self.weights if weights is None else np.sqrt(weights)
        self.total = float(self.rows if weights is None else weights.sum())
        self._heaviest = 0 if weights is None else weights.argmax()
        sums, squares = self._moments(X) if known is None else (intercept * known.sums, known.squares)
        self.raw_norms = np.sqrt(squares)
        self.mean = sums / self.total
        # A = diag(√w)(stored − 1·shiftᵀ). Leaving the mean in `shift` saves a copy, but would cancel
        # digits in a column whose mean dwarfs its spread. Those are nearly full, so centre them outright.
        self.stored, self.shift = X, self.mean
        if intercept and (offset := sums * self.mean > 0.8 * squares).any():
            sums, squares = self._centre_columns(offset)
            self.shift = sums / self.total
        self._transposed = self.stored.T  # costly to make, for a sparse matrix
        self._slices = {(0, self.width): self._transposed}
        self.gram = CachedGram(self.stored, weights, self.shift)  # gram(chosen) is AᵀA on those columns
        self.norms = np.sqrt(np.maximum(squares - sums * self.shift, 0.0))

    @property
    def offset_ratios(self) -> Array:
        """How much longer each column was before centring: its rounding is that much coarser."""
        return self.raw_norms / np.where(self.norms > 0, self.norms, np.inf)

    def _moments(self, matrix: Matrix, prepare: Callable[[slice], None] | None = None) -> tuple[Array, Array]:
        """Each column's weighted sum, which is zero without an intercept, and that of its squares.

        `prepare` fills each block of dense columns first.
        """
        sums, squares = np.zeros((2, self.width))
        if self.sparse:
            squared = sp.csr_array((matrix.data**2, matrix.indices, matrix.indptr), matrix.shape[::-1])
            return matrix.T @ self.weights if self.intercept else sums, squared @ self.weights
        entries = _BLOCK_ENTRIES // (16 if self.weighted or prepare else 1)

        def fill(part: slice) -> None:
            for some in blocks(part, max(1, entries // self.rows)):
                if prepare:
                    prepare(some)
                block = matrix[:, some]
                if self.intercept:
                    sums[some] = np.dot(self.weights, block)
                if self.weighted:
                    squares[some] = np.dot(self.weights, np.square(block))
                else:
                    squares[some] = squared_lengths(block.T)

        in_slices(fill, self.width, matrix.size)
        return sums, squares

    def _centre_columns(self, chosen: Array) -> tuple[Array, Array]:
        """Gives the new moments."""
        if self.sparse:
            block, self.mean[chosen] = self.centre(self.X[:, chosen].toarray())
            order = np.argsort(np.argsort(chosen, kind="stable"))
            self.stored = sp.hstack([self.X[:, ~chosen], sp.csc_array(block)], format="csc")[:, order]
            return self._moments(self.stored)
        self.stored = np.empty_like(self.X, order="F")

        def prepare(some: slice) -> None:
            self.mean[some] = self.centre(self.X[:, some], out=self.stored[:, some])[1]

        return self._moments(self.stored, prepare)

    def centre(self, values: Array, out: Array | None = None) -> tuple[Array, Array]:
        """Values less their weighted mean, and that mean. Constant data comes out exactly zero."""
        anchor = values[self._heaviest]
        centred = np.subtract(values, anchor, out=out)
        mean = np.dot(self.weights, centred) / self.total
        centred -= mean
        return centred, anchor + mean

    def centred_times(self, coef: Array) -> Array:
        """(X − 1·meanᵀ) @ coef, without the weights."""
        used = (coef != 0).reshape(self.width, -1).any(axis=1) if self.is_large else None
        # Gathering the used columns is soon repaid by a product with many vectors.
        if used is not None and (8 if coef.ndim == 1 else 3) * np.count_nonzero(used) < self.width:
            product = self.stored[:, used.nonzero()[0]] @ coef[used]
        elif (
            self.sparse and self.stored.size < 2 * _LARGE
        ):  # too small for slices, whose transposes are costly to make
            product = self.stored @ coef
        else:  # unlike @, dot lets other threads run whatever the shape
            parts = in_slices(
                lambda part: self._rows_of_transpose(part).T.dot(coef[part]),
                self.width,
                _work(self.stored, coef),
            )
            product = reduce(iadd, parts)
        return product - self.shift @ coef if self.intercept else product

    def times(self, coef: Array) -> Array:
        """A @ coef, for a vector or for columns of them."""
        fit = self.centred_times(coef)
        return (self.root * fit.T).T if self.weighted else fit

    def correlations(self, residual: Array) -> Array:
        """Aᵀ @ residual, for a vector or for columns of them."""
        weighted = (self.root * residual.T).T if self.weighted else residual
        parts = in_slices(
            lambda part: self._rows_of_transpose(part).dot(weighted), self.width, _work(self.stored, weighted)
        )
        product = np.concatenate(parts) if len(parts) > 1 else parts[0]
        return product - np.multiply.outer(self.shift, weighted.sum(0)) if self.intercept else product

    def _rows_of_transpose(self, part: slice) -> Matrix:
        whole, ends = self._transposed, (part.start, part.stop)
        if not self.sparse:
            return whole[part]
        if ends not in self._slices:  # SciPy's own slicing would copy
            starts = whole.indptr[part.start : part.stop + 1]
            held = slice(starts[0], starts[-1])
            self._slices[ends] = sp.csr_array(
                (whole.data[held], whole.indices[held], starts - starts[0]), (len(starts) - 1, self.rows)
            )
        return self._slices[ends]

    def columns(self, chosen: Array, rows: slice = slice(None)) -> Array:
        """A dense block of A, column by column in memory."""
        block = self.stored[:, chosen][rows].toarray("F") if self.sparse else self.stored[rows].T[chosen].T
        block -= self.shift[chosen]
        if self.weighted:
            block *= self.root[rows, None]
        return block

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
            with factor_threads(self.rows * width**2):
                triangle, *_ = lapack.dtpqrt(
                    0, min(width, 16), triangle, block, overwrite_a=True, overwrite_b=True
                )
        return triangle[:, :-1], triangle[:, -1]

    def accurate_residual(self, y: Array, coef: Array) -> tuple[Array, Array]:
        """The weighted, centred residual and its correlations, from X itself in doubled precision."""
        residual = accurate_product(self.X, -coef, y)
        if self.intercept:
            level = self.weights @ residual / self.total
            residual = self.centre(accurate_product(self.X, -coef, y, -level))[0]
        weighted = self.weights * residual
        imbalance = accurate_product(np.ones((1, self.rows)), weighted)
        correlations = accurate_product(self.X.T, weighted) - self.mean * imbalance
        return self.root * residual, np.where(self.norms > 0, correlations, 0.0)  # a constant column has none


def _work(matrix: Matrix, vectors: Array) -> int:
    """A product's cost, in entries copied."""
    count = 1 if vectors.ndim == 1 else 1 + vectors.shape[1] // 4
    return matrix.size * count // (4 if isinstance(matrix, np.ndarray) else 1)
