"""Kernels over a problem's rows, evaluated a block at a time so that the Gram matrix is never held."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from karush.problems.arrays import Array, Matrix, dense
from karush.problems.rounding import accurate_product

_BLOCK_ENTRIES = 1 << 17
_FAR = 100.0  # beyond this gamma·‖x‖², expanding ‖x − z‖² costs too many digits


class Kernel:
    """The linear and RBF kernels see the rows less their `centre`, which changes no multiplier."""

    def __init__(self, X: Matrix, name: str, gamma: float, degree: int, coef0: float, counted: Array) -> None:
        self.name, self.gamma, self.degree, self.coef0 = name, gamma, degree, coef0
        if sp.issparse(X) and X.shape[0] * X.shape[1] <= 4 * X.nnz + 500_000:
            X = X.toarray()
        self.is_sparse = sp.issparse(X)
        self.centre = np.zeros(X.shape[1])
        if name in ("linear", "rbf"):
            sample = X[counted[:: 1 + len(counted) // 200]]
            full = np.flatnonzero(2 * (sample != 0).sum(axis=0) > sample.shape[0])
            self.centre[full] = np.median(dense(sample[:, full]), axis=0)
        self.rows = self.centred(X)
        self.exp: Callable[[Array], Array] = np.exp  # may work in place; a solver's copy has a faster one
        self._last = (b"", np.empty(0))

    def centred(self, X: Matrix) -> Matrix:
        if self.is_sparse:
            return sp.csr_array(X) - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(self.centre[None])
        return np.ascontiguousarray(dense(X) - self.centre) if self.centre.any() else dense(X)

    @cached_property
    def diagonal(self) -> Array:
        if self.name == "precomputed":
            return np.abs(self.rows.diagonal())
        squares = _squares(self.rows)
        if self.name == "poly":
            return np.abs(self.gamma * squares + self.coef0) ** self.degree
        return squares if self.name == "linear" else np.ones(len(squares))

    def against(self, columns: Any) -> Any:
        """The function that gives the kernel between centred rows and these rows of the problem."""
        if self.name == "precomputed":
            return lambda rows: dense(rows[:, columns])
        others = self.rows[columns]
        transposed = sp.csr_array(others.T) if self.is_sparse else np.ascontiguousarray(others.T)
        if self.name == "linear":
            return lambda rows: dense(rows @ transposed)
        if self.name == "poly":
            return lambda rows: _power(dense(self.gamma * rows @ transposed) + self.coef0, self.degree)
        heights = self.gamma * _squares(others)
        is_far = heights.max(initial=0.0) > _FAR
        if self.is_sparse:
            return lambda rows: self.exp(self._sparse_exponents(rows, others, transposed, heights, is_far))
        if is_far:
            from scipy.spatial.distance import cdist

            return lambda rows: self.exp(-self.gamma * cdist(rows, others, "sqeuclidean"))
        # Two more columns let one product give −gamma‖x − z‖².
        lifted = np.vstack([2 * self.gamma * transposed, -heights, np.full(len(heights), -self.gamma)])
        return lambda rows: self.exp(np.column_stack([rows, np.ones(len(rows)), _squares(rows)]) @ lifted)

    def _sparse_exponents(
        self, rows: Matrix, others: Matrix, transposed: Matrix, heights: Array, is_far: bool
    ) -> Array:
        exponents = dense(2 * self.gamma * rows @ transposed) - heights - self.gamma * _squares(rows)[:, None]
        if is_far:  # take the close pairs again, by their differences
            i, j = np.nonzero(-exponents < 40 + 1e-12 * heights)
            for part in np.array_split(np.arange(len(i)), 1 + len(i) // 10_000):
                exponents[i[part], j[part]] = -self.gamma * _squares(rows[i[part]] - others[j[part]])
        return exponents

    def gram(self, which: Array) -> Array:
        result, block = np.empty((len(which), len(which))), self.against(which)
        for part in _blocks(len(which), len(which)):
            result[part] = block(self.rows[which[part]])
        return result

    def coef(self, signed: Array) -> Array:
        """Σ signedᵢ·xᵢ, whose terms nearly cancel when C is large."""
        support = np.flatnonzero(signed)
        return accurate_product(self.rows[support].T, signed[support])

    def times(self, signed: Array, rows: Matrix | None = None) -> Array:
        """Σⱼ signedⱼ·k(row, xⱼ) for each of the centred rows, by default the problem's own."""
        if rows is None:
            key, product = self._last  # one answer is completed, certified and printed in turn
            if key != signed.tobytes():
                product = self.times(signed, self.rows)
                self._last = (signed.tobytes(), product)
            return product.copy()
        if self.name in ("linear", "precomputed"):
            return rows @ (self.coef(signed) if self.name == "linear" else signed)
        support = np.flatnonzero(signed)
        block, factors = self.against(support), signed[support]
        return np.concatenate([block(rows[part]) @ factors for part in _blocks(rows.shape[0], len(support))])

    def terms(self, alpha: Array) -> Array:
        """A bound on the summed magnitudes of the terms in each entry of `times`."""
        norms = np.sqrt(self.diagonal)
        return norms * (norms @ np.abs(alpha))


def _squares(rows: Matrix) -> Array:
    return (rows * rows).sum(axis=1) if sp.issparse(rows) else np.einsum("ij,ij->i", rows, rows)


def _power(base: Array, degree: int) -> Array:
    """By squaring, which is many times faster than `**`."""
    if degree == 1:
        return base
    even = _power(base * base, degree // 2)
    return even * base if degree % 2 else even


def _blocks(height: int, width: int) -> list[slice]:
    step = max(16, _BLOCK_ENTRIES // max(width, 1))
    return [slice(first, first + step) for first in range(0, height, step)]
