"""The inner products of a matrix's columns, weighted and about their means, without a centred copy."""

from __future__ import annotations

from functools import reduce
from operator import iadd

import numpy as np
from scipy.linalg import blas

from karush.problems.arrays import Array, Matrix
from karush.problems.threads import blocks, in_slices

_BLOCK_ENTRIES = 1 << 16
_LARGEST_WHOLE = 2000


def gram_of(matrix: Matrix, weights: Array | None, chosen: Array, means: Array) -> Array:
    """On the chosen columns, which are in increasing order. Their `means` are the weighted ones, or zero."""
    (height, width), size = matrix.shape, len(chosen)
    root = None if weights is None else np.sqrt(weights)
    is_view = size == width and root is None

    def of_block(rows: slice) -> Array:
        block = matrix.T[:, rows] if is_view else matrix.T[chosen, rows]
        if root is not None:
            block *= root[rows]
        return block @ block.T

    def of_rows(part: slice) -> Array:
        step = height if is_view else max(4 * size, _BLOCK_ENTRIES // max(size, 1))
        return reduce(iadd, map(of_block, blocks(part, step)))

    if isinstance(matrix, np.ndarray):
        # Each slice makes a whole matrix, so it gets at least half as many rows as that has.
        gram = reduce(iadd, in_slices(of_rows, height, height * size * size // 32, 2 * height // (size + 1)))
    else:
        block = matrix[:, chosen].tocsc()
        if root is not None:
            block.data = block.data * root[block.indices]
        columns, rows = block.T, block.tocsr()
        gram = np.empty((size, size))
        in_slices(lambda part: (columns[part] @ rows).toarray(out=gram[part]), size, 8 * block.size)
    if means.any():
        total = height if weights is None else weights.sum()
        gram = blas.dger(-total, means, means, a=gram.T, overwrite_a=True).T
    return gram


class CachedGram:
    """Keeps the last one, since a solver's next request and its certificate's usually lie within it or near."""

    def __init__(self, matrix: Matrix, weights: Array | None, means: Array) -> None:
        self._matrix, self._weights, self._means = matrix, weights, means
        self._last = np.full(len(means), -1), np.empty((0, 0))  # each column's place in it, and it

    def __call__(self, chosen: Array) -> Array:
        """A new array. The chosen columns are in increasing order."""
        places, gram = self._last
        if places[chosen].min(initial=0) < 0:
            height, width = self._matrix.shape
            is_most = isinstance(self._matrix, np.ndarray) and 2 * len(chosen) > width
            is_cheap = is_most or self._matrix.size * width < 10_000_000
            known = np.arange(width) if is_cheap and width <= min(height, _LARGEST_WHOLE) else chosen
            if isinstance(self._matrix, np.ndarray) and self.cost(known) < len(known):
                gram = self._extended(gram, places[known], known)
            else:
                gram = gram_of(self._matrix, self._weights, known, self._means[known])
            places = np.full(width, -1)
            places[known] = np.arange(len(known))
            self._last = places, gram
        return (
            gram.copy() if len(gram) == len(chosen) else gram.take(places[chosen], 0).take(places[chosen], 1)
        )

    def cost(self, chosen: Array) -> int:
        """In columns, of which a fresh one costs them all. Adding a column costs more, for want of symmetry."""
        return min(len(chosen), 3 * int(np.count_nonzero(self._last[0][chosen] < 0)))

    def _extended(self, gram: Array, places: Array, chosen: Array) -> Array:
        gram, new = gram.take(places, 0).take(places, 1), (places < 0).nonzero()[0]
        fresh = self._matrix[:, chosen[new]] - self._means[chosen[new]]
        if self._weights is not None:
            fresh *= self._weights[:, None]

        def fill(part: slice) -> None:
            for some in blocks(part, max(1, 8 * _BLOCK_ENTRIES // len(fresh))):
                gram[some, new] = np.dot(self._matrix.T[chosen[some]], fresh)

        in_slices(fill, len(chosen), len(chosen) * fresh.size // 16)
        gram[:, new] -= np.multiply.outer(self._means[chosen], fresh.sum(axis=0))
        gram[new] = gram[:, new].T
        return gram
