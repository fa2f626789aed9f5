"""The compiled loops over a matrix's columns.

A matrix is (starts, rows, entries), as in CSC. A dense one lists no rows, so one loop serves both kinds.
"""

from __future__ import annotations

import math
from typing import TypeAlias

import numpy as np
from numba import njit

from karush.problems.arrays import Array, Matrix
from karush.problems.threads import in_slices

Columns: TypeAlias = tuple[Array, Array, Array]
_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
_in_order = njit(cache=True, error_model="numpy")  # for differences that must not be regrouped
# These stay free of branches on the kind of matrix, which would bring back reference counting in every call.
_inlined = njit(forceinline=True, fastmath={"reassoc", "contract"})


def columns_of(matrix: Matrix) -> Columns:
    """Unsigned, which spares a test on every index; and read-only, so that each loop is compiled once."""
    if isinstance(matrix, np.ndarray):
        starts = np.arange(0, matrix.size + 1, len(matrix), dtype=np.uint64)
        return starts, read_only(np.empty(0, np.uint32)), read_only(matrix.ravel("F"))
    rows = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return matrix.indptr.astype(np.uint64), read_only(rows), read_only(matrix.data)


def read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(write=False)
    return view


@_inlined
def _sparse_dot(first: int, last: int, rows: Array, entries: Array, vector: Array) -> float:
    total = 0.0
    for k in range(first, last):
        total += entries[k] * vector[rows[k]]
    return total


@_inlined
def _dense_dot(first: int, last: int, entries: Array, vector: Array) -> float:
    total = 0.0
    for i in range(last - first):
        total += entries[first + i] * vector[i]
    return total


@_inlined
def _sparse_add(
    first: int, last: int, rows: Array, entries: Array, by: float, weights: Array, to: Array
) -> None:
    """to += by · weights · column. No weights means ones."""
    for k in range(first, last):
        to[rows[k]] += by * entries[k] * (weights[rows[k]] if len(weights) else 1.0)


@_inlined
def _dense_add(first: int, last: int, entries: Array, by: float, weights: Array, to: Array) -> None:
    for i in range(last - first):
        to[i] += by * entries[first + i] * (weights[i] if len(weights) else 1.0)


@_in_order
def _best_change(pull: float, old: float, curvature: float, lam: float, positive: bool) -> float:
    """Soft-threshold the pull that the coordinate would feel at zero."""
    alone = pull + curvature * old
    if alone > lam:
        return (pull - lam) / curvature
    if alone < -lam and not positive:
        return (pull + lam) / curvature
    return -old


@_in_order
def violations(
    coef: Array, correlations: Array, norms: Array, lam: float, l2: float, positive: bool
) -> Array:
    """Each coordinate's unbalanced pull, in the residual's units. Negative for a zero with room to spare."""
    found = np.empty(len(coef))
    for j in range(len(coef)):
        curvature, pull = norms[j] ** 2 + l2, correlations[j] - l2 * coef[j]
        if norms[j] == 0:
            found[j] = -math.inf
        elif coef[j] == 0:
            found[j] = ((pull if positive else abs(pull)) - lam) / norms[j]
        else:
            found[j] = abs(_best_change(pull, coef[j], curvature, lam, positive)) * curvature / norms[j]
    return found


@_compiled
def epochs(
    columns: Columns,
    working: Array,
    weights: Array,
    is_gram: bool,
    shift: Array,
    total_weight: float,
    squares: Array,
    correlations: Array,
    terms: tuple[float, float, bool],
    coef: Array,
    state: Array,
    count: int,
    tol: float,
) -> bool:
    """Up to `count` cycles over the working columns. Says if one moved the fit by no more than `tol`.

    `correlations` are those before any step, and `state` is weights · (columns @ step). Centring it would touch
    every row, so its sum is tracked instead.
    """
    starts, rows, entries = columns
    lam, l2, positive = terms
    for _ in range(count):
        largest, state_sum = 0.0, 0.0
        for i in range(len(state)):
            state_sum += state[i]
        for k in range(len(working)):
            first, last = starts[working[k]], starts[working[k] + 1]
            if is_gram:
                spent = state[k]
            elif len(rows):
                spent = _sparse_dot(first, last, rows, entries, state) - shift[k] * state_sum
            else:
                spent = _dense_dot(first, last, entries, state) - shift[k] * state_sum
            change = _best_change(
                correlations[k] - spent - l2 * coef[k], coef[k], squares[k] + l2, lam, positive
            )
            if change != 0.0:
                coef[k] += change
                if len(rows):
                    _sparse_add(first, last, rows, entries, change, weights, state)
                else:
                    _dense_add(first, last, entries, change, weights, state)
                state_sum += change * shift[k] * total_weight
                largest = max(largest, change * change * (squares[k] + l2))
        if largest <= tol * tol:
            return True
    return False


@_compiled
def combine(columns: Columns, working: Array, step: Array, product: Array) -> None:
    """product += the working columns @ step, without gathering them."""
    starts, rows, entries = columns
    ones = step[:0]
    for k in range(len(working)):
        first, last = starts[working[k]], starts[working[k] + 1]
        if step[k] != 0 and len(rows):
            _sparse_add(first, last, rows, entries, step[k], ones, product)
        elif step[k] != 0:
            _dense_add(first, last, entries, step[k], ones, product)


def weighted_moments(columns: Columns, working: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted sums of the working columns, and of their squares."""
    starts, _, entries = columns
    sums, squares = np.empty((2, len(working)))
    in_slices(
        lambda part: _fill_moments(columns, working[part], weights, sums[part], squares[part]),
        len(working),
        len(entries) * len(working) // (2 * len(starts)),
    )
    return sums, squares


@_compiled
def _fill_moments(columns: Columns, working: Array, weights: Array, sums: Array, squares: Array) -> None:
    starts, rows, entries = columns
    for k in range(len(working)):
        first, plain, squared = starts[working[k]], 0.0, 0.0
        for i in range(starts[working[k] + 1] - first):
            weighted = entries[first + i] * (weights[rows[first + i]] if len(rows) else weights[i])
            plain += weighted
            squared += weighted * entries[first + i]
        sums[k], squares[k] = plain, squared


@_compiled
def bidiagonal_step(
    columns: Columns,
    begin: int,
    end: int,
    shift: Array,
    inverse_scale: Array,
    root: float,
    upper: Array,
    upper_sum: float,
    lower: Array,
    beta: float,
    v: Array,
    product: Array,
) -> tuple[float, float]:
    """Both of a Golub-Kahan step's products, while each column is in the cache.

    With B = [columns − shift; root·I]·inverse_scale and u = (upper, lower): v ← Bᵀu − beta·v on these columns,
    and product += columns @ (inverse_scale·v). Gives ‖v‖² and the shift's share of that product.
    """
    starts, rows, entries = columns
    squared, shifted, ones = 0.0, 0.0, v[:0]
    for j in range(begin, end):
        first, last = starts[j], starts[j + 1]
        along = (
            _sparse_dot(first, last, rows, entries, upper)
            if len(rows)
            else _dense_dot(first, last, entries, upper)
        )
        v[j] = (along - shift[j] * upper_sum + root * lower[j]) * inverse_scale[j] - beta * v[j]
        by = v[j] * inverse_scale[j]
        if len(rows):
            _sparse_add(first, last, rows, entries, by, ones, product)
        else:
            _dense_add(first, last, entries, by, ones, product)
        squared += v[j] * v[j]
        shifted += by * shift[j]
    return squared, shifted
