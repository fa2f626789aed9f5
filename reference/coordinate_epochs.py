"""Cyclic coordinate descent on a few columns, with Anderson extrapolation (Bertrand and Massias, 2021).

An epoch updates the coefficients and a `state` that is linear in them: the residual, or for tall data the
correlations, which a Gram matrix updates without touching the rows (Friedman, Hastie and Tibshirani, 2010).
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from numba import njit

from karush.problems.arrays import Array
from karush.problems.design import Design
from karush.problems.penalty import Penalty

_MOST_ROUNDS, _EPOCHS_A_ROUND = 100, 5
_REORDER = {"reassoc", "contract"}  # lets sums vectorise


def descend(
    design: Design,
    penalty: Penalty,
    working: Array,
    coef: Array,
    residual: Array,
    correlations: Array,
    tol: float,
) -> tuple[Array, bool]:
    """Cycle until no coordinate moves the fit by `tol`. Gives the step, and whether it stalled."""
    start = coef[working]
    epoch, state, loss = _scheme(design, working, start, residual, correlations)
    terms = (design.norms[working] ** 2, float(penalty.lam), float(penalty.l2), penalty.positive)
    moved, sweeps = start.copy(), 1 if len(state) > 300 else 6  # a small epoch costs less than extrapolating
    coefs, states = np.empty((_EPOCHS_A_ROUND + 1, len(moved))), np.empty((_EPOCHS_A_ROUND + 1, len(state)))
    for _ in range(_MOST_ROUNDS):
        coefs[0] = moved
        for k in range(1, _EPOCHS_A_ROUND + 1):
            for _ in range(sweeps):
                if epoch(state, moved, *terms) <= tol * tol:
                    return moved - start, False
            coefs[k], states[k] = moved, state
        # The affine combination of the last iterates whose own steps most nearly cancel.
        steps = np.diff(coefs, axis=0) * design.norms[working]
        products = steps @ steps.T
        if not products.any():  # the epochs only circle in the last digits
            return moved - start, False
        shares = np.linalg.solve(products / products.max() + 1e-14 * np.eye(len(steps)), np.ones(len(steps)))
        shares /= shares.sum()
        leap, landing = moved + shares @ (coefs[1:] - moved), state + shares @ (states[1:] - state)
        is_allowed = not penalty.positive or leap.min() >= 0
        if is_allowed and loss(leap, landing) - loss(moved, state) + penalty.change(moved, leap - moved) < 0:
            moved, state = leap, landing
    return moved - start, True


def _scheme(
    design: Design, working: Array, start: Array, residual: Array, correlations: Array
) -> tuple[Callable[..., float], Array, Callable[[Array, Array], float]]:
    """The cheapest epoch for these columns, its first state, and the loss (up to a constant) from a state."""
    if design.sparse:
        block = design.stored[:, working]
        columns = (block.indptr.astype(np.uint64), block.indices.astype(np.uint32), block.data)
        epoch = partial(_sparse_epoch, *columns, design.shift[working], design.root.copy(), design.total)
        offset = design.root / design.total if design.intercept else 0.0
        return (
            epoch,
            residual.copy(),
            lambda _, state: 0.5 * (state @ state - (design.root @ state) * np.sum(offset * state)),
        )
    if 4 * len(working) < design.rows or len(working) <= 300:
        first = correlations[working]
        return (
            partial(_gram_epoch, design.gram(working)),
            first.copy(),
            lambda coef, state: -0.5 * (first + state) @ (coef - start),
        )
    return (
        partial(_dense_epoch, design.columns(working).T),
        residual.copy(),
        lambda _, state: 0.5 * state @ state,
    )


@njit(cache=True, inline="always")
def _best_coordinate(
    correlation: float, old: float, square: float, lam: float, l2: float, positive: bool
) -> float:
    """Soft-threshold the column's correlation with the residual that leaves it out."""
    alone = correlation + square * old
    if alone > lam:
        return (alone - lam) / (square + l2)
    if alone < -lam and not positive:
        return (alone + lam) / (square + l2)
    return 0.0


@njit(cache=True, nogil=True, fastmath=_REORDER)
def _dense_epoch(
    columns: Array, residual: Array, coef: Array, squares: Array, lam: float, l2: float, positive: bool
) -> float:
    """Like the other epochs, it gives the square of the largest move."""
    largest = 0.0
    for j in range(len(coef)):
        correlation = 0.0
        for i in range(len(residual)):
            correlation += columns[j, i] * residual[i]
        new = _best_coordinate(correlation, coef[j], squares[j], lam, l2, positive)
        change, coef[j] = new - coef[j], new
        if change != 0.0:
            for i in range(len(residual)):
                residual[i] -= change * columns[j, i]
            largest = max(largest, change * change * (squares[j] + l2))
    return largest


@njit(cache=True, nogil=True, fastmath=_REORDER)
def _gram_epoch(
    gram: Array, correlations: Array, coef: Array, squares: Array, lam: float, l2: float, positive: bool
) -> float:
    largest = 0.0
    for j in range(len(coef)):
        new = _best_coordinate(correlations[j], coef[j], squares[j], lam, l2, positive)
        change, coef[j] = new - coef[j], new
        if change != 0.0:
            for k in range(len(coef)):
                correlations[k] -= change * gram[j, k]
            largest = max(largest, change * change * (squares[j] + l2))
    return largest


@njit(cache=True, nogil=True, fastmath=_REORDER)
def _sparse_epoch(
    starts: Array,
    rows: Array,
    entries: Array,
    shift: Array,
    root: Array,
    total_weight: float,
    residual: Array,
    coef: Array,
    squares: Array,
    lam: float,
    l2: float,
    positive: bool,
) -> float:
    # Centring would touch every row, so the residual is left off-centre and its sum is tracked instead.
    largest, residual_sum = 0.0, 0.0
    for i in range(len(root)):
        residual_sum += root[i] * residual[i]
    for j in range(len(coef)):
        correlation = -shift[j] * residual_sum
        for k in range(starts[j], starts[j + 1]):
            correlation += entries[k] * root[rows[k]] * residual[rows[k]]
        new = _best_coordinate(correlation, coef[j], squares[j], lam, l2, positive)
        change, coef[j] = new - coef[j], new
        if change != 0.0:
            for k in range(starts[j], starts[j + 1]):
                residual[rows[k]] -= change * entries[k] * root[rows[k]]
            residual_sum -= change * shift[j] * total_weight
            largest = max(largest, change * change * (squares[j] + l2))
    return largest
