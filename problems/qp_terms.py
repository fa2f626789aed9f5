"""The magnitudes of a QP's KKT matrix, |[[P, Aᵀ], [A, 0]]|, kept by blocks."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from karush.problems.arrays import Array, Matrix

_SMALL = 10_000  # entries up to which a dense array is faster than a sparse one
_CACHED = 1 << 15  # entries that stay in the processor's cache


class KKTMagnitudes:
    """Its vectors have an entry for each variable and then one for each row."""

    def __init__(self, P: Matrix | None, A: Matrix) -> None:
        self.n = n = A.shape[1]
        self.P, self.A = (_magnitudes(block) for block in (sp.csc_array((n, n)) if P is None else P, A))
        self._At = sp.csc_array(self.A.T) if sp.issparse(self.A) else self.A.T

    def __matmul__(self, values: Array) -> Array:
        x, y = values[: self.n], values[self.n :]
        return np.concatenate([self.P @ x + self._At @ y, self.A @ x])

    @cached_property
    def widths(self) -> Array:
        """Each row's sum."""
        return self @ np.ones(sum(self.A.shape))

    @cached_property
    def counts(self) -> Array:
        """Of each row's entries that are not zero."""
        return np.concatenate([_counts(self.P) + _counts(self.A), _counts(self._At)])

    def column_maxima(self, row_factors: Array) -> Array:
        of_x, of_y = row_factors[: self.n], row_factors[self.n :]
        in_x = np.maximum(_column_maxima(self.P, of_x), _column_maxima(self.A, of_y))
        return np.concatenate([in_x, _column_maxima(self._At, of_x)])

    @cached_property
    def entries(self) -> tuple[Array, Array, Array]:
        """The row, the column and the magnitude of each that is not zero."""
        P, A = sp.coo_array(self.P), sp.coo_array(self.A)
        return (
            np.concatenate([P.row, self.n + A.row, A.col]),
            np.concatenate([P.col, A.col, self.n + A.row]),
            np.concatenate([P.data, A.data, A.data]),
        )


def _magnitudes(block: Matrix) -> Matrix:
    return abs(block.toarray() if sp.issparse(block) and block.shape[0] * block.shape[1] <= _SMALL else block)


def _counts(block: Matrix) -> Array:
    return np.diff(block.indptr) if sp.issparse(block) else (block != 0).sum(axis=0, dtype=np.int32)


def _column_maxima(block: Matrix, row_factors: Array) -> Array:
    most = np.zeros(block.shape[1])
    if sp.issparse(block):
        filled = np.flatnonzero(np.diff(block.indptr))
        most[filled] = np.maximum.reduceat(block.data * row_factors[block.indices], block.indptr[filled])
    elif block.flags.f_contiguous:
        width = max(_CACHED // max(len(block), 1), 1)
        for part in (slice(first, first + width) for first in range(0, len(most), width)):
            most[part] = (block.T[part] * row_factors).max(axis=1, initial=0.0)
    else:
        height = max(_CACHED // len(most), 8)
        for part in (slice(first, first + height) for first in range(0, len(block), height)):
            np.maximum(most, (block[part] * row_factors[part, None]).max(axis=0), out=most)
    return most
