"""Kernels over a problem's rows, evaluated a block at a time so that the Gram matrix is never held."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from karush.problems.arrays import Array, Matrix, dense
from karush.problems.rounding import accurate_product
from karush.problems.threads import in_slices

_BLOCK_ENTRIES = 1 << 17
_SERIAL = 1 << 18  # OpenBLAS does a product of this many terms on the calling thread
_NARROW = 64  # with more columns the product is most of the work, and is left to BLAS's own threads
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
        self.lifted = self.lift(self.rows)
        self.exp: Callable[[Array], Array] = _exp_in_place  # a solver's copy has a faster one
        self._last = (b"", np.empty(0))

    def centred(self, X: Matrix) -> Matrix:
        if self.is_sparse:
            return sp.csr_array(X) - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(self.centre[None])
        return np.ascontiguousarray(dense(X) - self.centre) if self.centre.any() else dense(X)

    def lift(self, rows: Matrix) -> Matrix:
        """Centred rows, with the further columns that let one product give gamma·x·z + coef0 or −gamma‖x − z‖²."""
        if self.is_sparse or self.name not in ("poly", "rbf"):
            return rows
        ones = np.ones(rows.shape[0])
        return np.column_stack([rows, ones] if self.name == "poly" else [rows, ones, _squares(rows)])

    @cached_property
    def diagonal(self) -> Array:
        if self.name == "precomputed":
            return np.abs(self.rows.diagonal())
        squares = _squares(self.rows)
        if self.name == "poly":
            return np.abs(self.gamma * squares + self.coef0) ** self.degree
        return squares if self.name == "linear" else np.ones(len(squares))

    def against(self, columns: Array) -> Callable[[Matrix, Array], Array]:
        """The function that fills `out` with the kernel between lifted rows and these rows of the problem."""
        inner = self._inner(columns)
        if self.name == "poly":
            return lambda rows, out: _power(inner(rows, out), self.degree)
        return (lambda rows, out: self.exp(inner(rows, out))) if self.name == "rbf" else inner

    def _inner(self, columns: Array) -> Callable[[Matrix, Array], Array]:
        """As `against`, but before the power or the exponential."""
        if self.name == "precomputed":
            return lambda rows, out: _put(dense(rows[:, columns]), out)
        others, gamma = self.rows[columns], 1.0 if self.name == "linear" else self.gamma
        if self.name != "rbf":
            if self.is_sparse:
                scaled, shift = sp.csr_array(gamma * others.T), self.coef0 * (self.name == "poly")
                return lambda rows, out: np.add(dense(rows @ scaled), shift, out=out)
            right = gamma * self.lifted[columns]
            right[:, others.shape[1] :] = self.coef0
            return lambda rows, out: _product(rows, right, out)
        heights = gamma * _squares(others)
        is_far = heights.max(initial=0.0) > _FAR
        if self.is_sparse:
            transposed = sp.csr_array(others.T)
            return lambda rows, out: _put(
                self._sparse_exponents(rows, others, transposed, heights, is_far), out
            )
        if is_far:
            from scipy.spatial.distance import cdist

            return lambda rows, out: np.multiply(
                cdist(rows[:, :-2], others, "sqeuclidean", out=out), -gamma, out=out
            )
        right = np.column_stack([2 * gamma * others, -heights, np.full(len(heights), -gamma)])
        return lambda rows, out: _product(rows, right, out)

    def _sparse_exponents(
        self, rows: Matrix, others: Matrix, transposed: Matrix, heights: Array, is_far: bool
    ) -> Array:
        exponents = dense(2 * self.gamma * rows @ transposed) - heights - self.gamma * _squares(rows)[:, None]
        if is_far:  # take the close pairs again, by their differences
            i, j = np.nonzero(-exponents < 40 + 1e-12 * heights)
            for part in np.array_split(np.arange(len(i)), 1 + len(i) // 10_000):
                exponents[i[part], j[part]] = -self.gamma * _squares(rows[i[part]] - others[j[part]])
        return exponents

    def gram(self, columns: Array, rows: Array | None = None) -> Array:
        """The kernel between these rows of the problem, which are by default the same as the columns."""
        lifted = self.lifted[columns if rows is None else rows]
        result, block = np.empty((lifted.shape[0], len(columns))), self.against(columns)
        for part in _blocks(slice(0, len(result)), len(columns)):
            block(lifted[part], result[part])
        return result

    def coef(self, signed: Array) -> Array:
        """Σ signedᵢ·xᵢ, whose terms nearly cancel when C is large."""
        support = np.flatnonzero(signed)
        return accurate_product(self.rows[support].T, signed[support])

    def times(self, signed: Array, rows: Matrix | None = None) -> Array:
        """Σⱼ signedⱼ·k(row, xⱼ) for each of the lifted rows, by default the problem's own."""
        if rows is None:
            key, product = self._last  # one answer is completed, certified and printed in turn
            if key != signed.tobytes():
                product = self.times(signed, self.lifted)
                self._last = (signed.tobytes(), product)
            return product.copy()
        if self.name in ("linear", "precomputed"):
            return rows @ (self.coef(signed) if self.name == "linear" else signed)
        support = np.flatnonzero(signed)
        result = np.zeros(rows.shape[0])
        if not len(support):
            return result
        block, factors = self.against(support), signed[support]

        def work(share: slice) -> None:
            parts = _blocks(share, len(support))
            room = np.empty((parts[0].stop - parts[0].start if parts else 0, len(support)))
            for part in parts:
                result[part] = block(rows[part], room[: part.stop - part.start]) @ factors

        is_narrow = not self.is_sparse and rows.shape[1] <= _NARROW
        in_slices(work, len(result), 3 * len(result) * len(support) * is_narrow)
        return result

    def terms(self, alpha: Array) -> Array:
        """A bound on the summed magnitudes of the terms in each entry of `times`."""
        norms = np.sqrt(self.diagonal)
        return norms * (norms @ np.abs(alpha))


def _squares(rows: Matrix) -> Array:
    return (rows * rows).sum(axis=1) if sp.issparse(rows) else np.einsum("ij,ij->i", rows, rows)


def _put(values: Array, out: Array) -> Array:
    out[:] = values
    return out


def _product(a: Array, b: Array, out: Array) -> Array:
    """a·bᵀ. Narrow factors go in pieces for which BLAS wakes no thread, so that ours have the cores."""
    if a.shape[1] > _NARROW or len(a) * b.size <= _SERIAL:
        return np.matmul(a, b.T, out=out)
    tall, short, result = (a, b, out) if len(a) >= len(b) else (b, a, out.T)
    step = max(8, _SERIAL // short.size // 8 * 8)
    whole = len(tall) - len(tall) % step
    pieces = result[:whole].reshape(-1, step, len(short))
    np.matmul(tall[:whole].reshape(-1, step, a.shape[1]), short.T, out=pieces)
    np.matmul(tall[whole:], short.T, out=result[whole:])
    return out


def _power(base: Array, degree: int) -> Array:
    """In place and by squaring, which is many times faster than `**`."""
    if degree == 1:
        return base
    if degree % 2:
        return np.multiply(base, _power(base * base, degree // 2), out=base)
    return _power(np.square(base, out=base), degree // 2)


def _blocks(share: slice, width: int) -> list[slice]:
    step = max(16, _BLOCK_ENTRIES // max(width, 1))
    return [slice(first, min(first + step, share.stop)) for first in range(share.start, share.stop, step)]


def _exp_in_place(exponents: Array) -> Array:
    return np.exp(exponents, out=exponents)
