"""Cyclic coordinate descent on a few columns, with Anderson extrapolation (Bertrand and Massias, 2021).

An epoch updates the coefficients and a `state` that is linear in their step: its effect on the fit, or for tall
data on the correlations, which a Gram matrix updates without touching the rows (Friedman, Hastie and
Tibshirani, 2010).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from karush.problems.arrays import Array
from karush.problems.design import Design
from karush.problems.penalty import Penalty
from karush.reference import column_kernels as kernels

_ITERATES_A_ROUND, _USUAL_EPOCHS = 10, 10
_UNWEIGHTED = np.empty(0)


@dataclass
class Subproblem:
    """½‖A·step‖² − correlations·step, over the working columns of a design's data under some row weights."""

    design: Design
    columns: kernels.Columns
    working: Array
    weights: Array
    total: float
    shift: Array  # the columns' weighted means
    squares: Array
    correlations: Array
    gram: Callable[[], Array]
    gram_cost: int  # in epochs over the columns

    @classmethod
    def of(cls, design: Design, columns: kernels.Columns, working: Array, correlations: Array) -> Subproblem:
        """Under the design's own weights."""
        weights = design.weights.copy() if design.weighted else _UNWEIGHTED
        moments = design.total, design.shift[working], design.norms[working] ** 2
        gram = partial(design.gram, working)
        cost = 1 + design.gram.cost(working) // 20
        return cls(design, columns, working, weights, *moments, correlations, gram, cost)

    def centred_times(self, step: Array) -> Array:
        product = np.full(self.design.rows, -float(self.shift @ step))
        kernels.combine(self.columns, self.working, step, product)
        return product


class _Cycler:
    """Epochs over the columns themselves, or over their Gram matrix if it is given."""

    def __init__(self, part: Subproblem, penalty: Penalty, step: Array, gram: Array | None) -> None:
        self.part, self.penalty, self.gram, size = part, penalty, gram, len(step)
        self._state = (
            self._effect(step)[1] if step.any() else np.zeros(part.design.rows if gram is None else size)
        )
        if gram is None:
            self._over, self._sweeps = (part.columns, part.working, part.weights, False), 1
        else:
            self._over = kernels.columns_of(gram.T), np.arange(size), _UNWEIGHTED, True
            self._sweeps = 1 if size > 300 else 3 if size > 30 else 15  # a small epoch costs less than a call

    def settles(self, coef: Array, tol: float) -> bool:
        part, penalty = self.part, self.penalty
        terms = part.shift, part.total, part.squares, part.correlations, terms_of(penalty)
        return kernels.epochs(*self._over, *terms, coef, self._state, self._sweeps, tol)

    def try_jump(self, coef: Array, jump: Array) -> None:
        """Take it if it lowers the objective."""
        if not self.penalty.positive or (coef + jump).min() >= 0:
            fit, push = self._effect(jump)
            if (
                fit @ (self._state + push / 2)
                - self.part.correlations @ jump
                + self.penalty.change(coef, jump)
                < 0
            ):
                coef += jump
                self._state += push

    def _effect(self, step: Array) -> tuple[Array, Array]:
        """Two vectors whose product is ‖A·step‖². The second is the change in the state."""
        if self.gram is not None:
            return step, self.gram @ step
        fit = self.part.centred_times(step)
        return fit, self.part.weights * fit if len(self.part.weights) else fit


def terms_of(penalty: Penalty) -> tuple[float, float, bool]:
    return float(penalty.lam), float(penalty.l2), penalty.positive


def descend(
    part: Subproblem, penalty: Penalty, start: Array, tol: float, rounds: int = 50
) -> tuple[Array, bool]:
    """Cycle until no coordinate moves the fit by `tol`. Gives the step, and whether it stalled."""
    suits_gram = not part.design.sparse and len(start) <= max(300, 1.5 * part.design.rows)
    coef, iterates = start.copy(), np.empty((_ITERATES_A_ROUND + 1, len(start)))
    # A costly Gram matrix waits until the epochs without it have cost as much.
    patience = math.inf if not suits_gram else part.gram_cost if part.gram_cost > _USUAL_EPOCHS else 0
    if not patience and part.design.is_large and part.design.rows > 20 * len(start):
        tol *= 1e-3  # epochs over so small a Gram matrix cost nothing beside a pass over the data
    cycler, count = _Cycler(part, penalty, coef - start, None if patience else part.gram()), 0
    for _ in range(rounds):
        iterates[0] = coef
        for iterate in iterates[1:]:
            if count == patience > 0:
                cycler = _Cycler(part, penalty, coef - start, part.gram())
            if cycler.settles(coef, tol):
                return coef - start, False
            iterate[:], count = coef, count + 1
        shares = _cancelling((iterates[1:] - iterates[:-1]) * np.sqrt(part.squares))
        if shares is None:  # the epochs only circle in the last digits
            return coef - start, False
        cycler.try_jump(coef, shares @ (iterates[1:] - coef))
    return coef - start, True


def _cancelling(steps: Array) -> Array | None:
    """The shares, summing to one, in which these steps most nearly cancel."""
    products = steps @ steps.T
    if not (largest := products.max()):
        return None
    shares = np.linalg.solve(products / largest + 1e-14 * np.eye(len(steps)), np.ones(len(steps)))
    return shares / shares.sum()
