"""Kernels over a problem's rows, evaluated a block at a time so that a large Gram matrix is never held."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from copy import copy
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from karush.problems.arrays import Array, Matrix, dense
from karush.problems.median import median
from karush.problems.rounding import accurate_product
from karush.problems.threads import blocks, in_slices, threads_in

Block = Callable[[Matrix, Array], Array]  # fills its second argument with the kernel at these lifted rows
_TILE_ENTRIES, _TILE_WIDTH = 1 << 16, 256  # a tile stays in the cache from its product to its last use
_SERIAL = 1 << 14  # so little work wakes no thread of any pool
_WHOLE = 768  # a Gram matrix of up to this many rows is cheap to compute at once, and to keep
_MOST_HELD = 4096  # rows of one that a solver keeps, where many features make each entry costly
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
            self.centre[full] = median(dense(sample[:, full]))
        self.rows = self.centred(X)
        self.lifted = self.lift(self.rows)
        is_wide = name == "linear" and X.shape[1] > X.shape[0]
        self.is_held = X.shape[0] <= _WHOLE and (name in ("poly", "rbf") or is_wide)
        self._begin(_exp_in_place)

    def _begin(self, exp: Callable[[Array], Array]) -> None:
        self._exp = exp
        self._last = self._last_coef = (b"", np.empty(0))
        self.let_go()

    def let_go(self) -> None:
        """Of the Gram matrix's rows, which a sweep's many problems would each keep."""
        self._held = (np.empty((0, self.rows.shape[0])), np.full(self.rows.shape[0], -1))

    def using(self, exp: Callable[[Array], Array]) -> Kernel:
        """A solver's copy, with its own exponential. Nothing that it computes reaches the original."""
        other = copy(self)
        other._begin(exp)
        rows, features = self.rows.shape
        reach = {"poly": 6 * features, "rbf": 6 * features, "linear": features * (not self.is_sparse)}
        if rows <= min(reach.get(self.name, 0), _MOST_HELD):
            other.is_held = True
        return other

    def fits_whole(self, rows: int) -> bool:
        """Whether the Gram matrix of so many of the rows is worth computing at once."""
        return self.is_held or rows <= _WHOLE

    def centred(self, X: Matrix) -> Matrix:
        if self.is_sparse:
            return sp.csr_array(X) - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(self.centre[None])
        return np.subtract(dense(X), self.centre, order="C") if self.centre.any() else dense(X)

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
        if self.name == "poly":
            return np.abs(self.gamma * _squares(self.rows) + self.coef0) ** self.degree
        return _squares(self.rows) if self.name == "linear" else np.ones(self.rows.shape[0])

    def against(self, columns: Array) -> Block:
        """The function that fills `out` with the kernel between lifted rows and these rows of the problem."""
        inner = self._inner(columns)
        if self.name == "poly":
            return lambda rows, out: _power(inner(rows, out), self.degree)
        return (lambda rows, out: self._exp(inner(rows, out))) if self.name == "rbf" else inner

    def _inner(self, columns: Array) -> Block:
        """As `against`, but before the power or the exponential."""
        if self.name == "precomputed":
            return lambda rows, out: _put(dense(rows[:, columns]), out)
        gamma = 1.0 if self.name == "linear" else self.gamma
        if self.is_sparse:
            return self._sparse_inner(self.rows[columns], gamma)
        right = self.lifted[columns]
        if self.name != "rbf":
            right *= gamma
            right[:, self.rows.shape[1] :] = self.coef0
        elif (heights := gamma * right[:, -1]).max(initial=0.0) > _FAR:
            from scipy.spatial.distance import cdist

            others = self.rows[columns]
            return lambda rows, out: np.multiply(cdist(rows[:, :-2], others, "sqeuclidean"), -gamma, out=out)
        else:
            right *= 2 * gamma
            right[:, -2], right[:, -1] = -heights, -gamma
        return lambda rows, out: np.matmul(rows, right.T, out=out)

    def _sparse_inner(self, others: Matrix, gamma: float) -> Block:
        scaled = sp.csr_array(gamma * others.T)
        if self.name != "rbf":
            shift = self.coef0 * (self.name == "poly")
            return lambda rows, out: np.add(dense(rows @ scaled), shift, out=out)
        heights = gamma * _squares(others)

        def exponents(rows: Matrix, out: Array) -> Array:
            np.subtract(2 * dense(rows @ scaled) - heights, gamma * _squares(rows)[:, None], out=out)
            if heights.max(initial=0.0) > _FAR:  # take the close pairs again, by their differences
                i, j = np.nonzero(-out < 40 + 1e-12 * heights)
                for part in np.array_split(np.arange(len(i)), 1 + len(i) // 10_000):
                    out[i[part], j[part]] = -gamma * _squares(rows[i[part]] - others[j[part]])
            return out

        return exponents

    def gram(self, columns: Array, rows: Array | None = None) -> Array:
        """The kernel between these rows of the problem, which are by default the same as the columns."""
        rows = columns if rows is None else rows
        if self.is_held:
            held, slot_of = self.holding(rows)
            if len(held) <= _WHOLE:
                return held[slot_of[rows]].take(columns, axis=1)
            return held[np.ix_(slot_of[rows], columns)]  # slower, but with no second copy
        return self.fill(self.against(columns), rows, np.empty((len(rows), len(columns))))

    def holding(self, rows: Array) -> tuple[Array, Array]:
        """The rows so far computed of a Gram matrix that `is_held`, with these among them, and where each is."""
        held, slot_of = self._held
        if len(missing := rows[slot_of[rows] < 0]):
            grown, slot_of = np.empty((len(held) + len(missing), len(slot_of))), slot_of.copy()
            grown[: len(held)], slot_of[missing] = held, np.arange(len(held), len(grown))
            self.fill(self.against(np.arange(len(slot_of))), missing, grown[len(held) :])
            self._held = held, slot_of = grown, slot_of
        return held, slot_of

    def fill(self, block: Block, rows: Array, out: Array) -> Array:
        """`block` at these rows of the problem."""
        lifted, height = self.lifted[rows], max(64, 4 * _TILE_ENTRIES // max(out.shape[1], 1))

        def work(share: slice) -> None:
            for part in blocks(share, height):
                block(lifted[part], out[part])

        self._side_by_side(work, *out.shape)
        return out

    def _side_by_side(self, work: Callable[[slice], None], rows: int, columns: int) -> None:
        cost = 3 + (0 if self.is_sparse or self.name == "precomputed" else self.rows.shape[1] // 16)
        with threads_in("slices") if cost * rows * columns > _SERIAL else nullcontext():
            in_slices(work, rows, cost * rows * columns)

    def coef(self, signed: Array) -> Array:
        """Σ signedᵢ·xᵢ, whose terms nearly cancel when C is large."""
        key, coef = self._last_coef  # a certificate asks for it at each turn
        if key != signed.tobytes():
            support = np.flatnonzero(signed)
            coef = accurate_product(self.rows[support].T, signed[support])
            self._last_coef = signed.tobytes(), coef
        return coef.copy()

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
        if self.is_held and rows is self.lifted:
            held, slot_of = self.holding(support)
            return np.bincount(slot_of[support], signed[support], len(held)) @ held
        width = len(support) if self.is_sparse else min(len(support), _TILE_WIDTH)
        strips = [support[part] for part in blocks(slice(0, len(support)), width)]
        tiles = [(self.against(strip), signed[strip]) for strip in strips]
        height = max(64, _TILE_ENTRIES // width)

        def work(share: slice) -> None:
            room = np.empty(min(height, share.stop - share.start) * width)
            for part in blocks(share, height):
                some, total = rows[part], result[part]
                for block, factors in tiles:
                    total += block(some, room[: len(total) * len(factors)].reshape(len(total), -1)) @ factors

        self._side_by_side(work, len(result), len(support))
        return result

    def terms(self, alpha: Array) -> Array:
        """A bound on the summed magnitudes of the terms in each entry of `times`."""
        return self._norms * (self._norms @ np.abs(alpha))

    @cached_property
    def _norms(self) -> Array:
        return np.sqrt(self.diagonal)


def _squares(rows: Matrix) -> Array:
    return (rows * rows).sum(axis=1) if sp.issparse(rows) else np.einsum("ij,ij->i", rows, rows)


def _put(values: Array, out: Array) -> Array:
    out[:] = values
    return out


def _power(base: Array, degree: int) -> Array:
    """In place and by squaring, which is many times faster than `**`."""
    if degree == 1:
        return base
    if degree % 2:
        return np.multiply(base, _power(base * base, degree // 2), out=base)
    return _power(np.square(base, out=base), degree // 2)


def _exp_in_place(exponents: Array) -> Array:
    return np.exp(exponents, out=exponents)
