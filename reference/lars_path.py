"""Least angle regression (Efron, Hastie, Johnstone and Tibshirani, 2004), plain or with the drop step.

While the active columns A = QR keep their signs s, everything is linear in lam:

    coef(lam) = R⁻¹(Qᵀy − lam·z),  correlations(lam) = at_zero + lam·slope,  where z = R⁻ᵀs.

A segment is therefore described from its far end, lam = 0, and a column has an event on it only if it
would break its condition there. A dependent column never does, so the active columns stay independent.
Tied events are taken one at a time, least column first, which cannot cycle (Murty, 1974).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg as la
from numba import njit
from numpy.linalg import norm

from karush.problems.arrays import Array
from karush.problems.design import Design
from karush.problems.errors import NotApplicable
from karush.problems.lars_path import LarsPath
from karush.problems.lasso import Lasso
from karush.problems.rounding import ROUNDING
from karush.problems.solution import Solution
from karush.reference.run import Run

_TIED = 1 - 1e-12
_LARGEST_FACTOR = 200_000_000


def lars(problem: LarsPath, run: Run) -> Solution:
    path = dict(_knots(problem.design, problem.target, 0.0, problem.lasso, problem.positive, 0.0, run))
    values = {"lams": np.array(list(path)), "coefs": np.array(list(path.values()))}
    return run.finish(problem, problem.complete(values))


def lars_at_lam(problem: Lasso, run: Run) -> Solution:
    """Follow the lasso's path down to the problem's lam."""
    coef = np.zeros(problem.design.width)
    for _, knot in _knots(
        problem.design, problem.target, problem.l2, True, problem.positive, problem.lam, run
    ):
        coef = knot
    return run.finish(problem, problem.with_best_intercept(coef))


def _knots(
    design: Design, target: Array, l2: float, drops: bool, positive: bool, last_lam: float, run: Run
) -> Iterator[tuple[float, Array]]:
    """Yield (lam, coef) for each event. Tied events repeat a lam."""
    active = _ActiveSet(design, target, l2)
    lam = math.inf
    for _ in run.steps(50 * active.capacity + 100):
        at_end, direction = active.coefficients()
        noise = ROUNDING * (norm(target) + active.raw_lengths[active.columns] @ np.abs(at_end))
        members = np.array(active.columns, dtype=np.int64)
        event, column, sign = _next_event(
            lam, active.at_zero, active.slope, active.signs, members, at_end, direction, active.lengths,
            noise, drops, positive, len(members) < active.capacity,
        )  # fmt: skip
        new_knot, lam = event < lam, max(event, last_lam)
        # A knot is computed without the column that enters or leaves there, whose coefficient is zero.
        if sign == 0 and event > last_lam:
            active.drop(column)
        coef = active.coef_at(lam)
        if drops:
            coef[active.signs * coef < 0] = 0.0
        if new_knot or sign == 0:
            if run.history:
                loss = 0.5 * norm(target - design.times(coef)) ** 2 + 0.5 * l2 * coef @ coef
                run.record(objective=loss + last_lam * np.abs(coef).sum(), residual=lam - last_lam)
            yield lam, coef
        if event <= last_lam:
            return
        if sign:
            active.add(column, sign)
    if lam == math.inf:
        yield float(np.abs(active.at_zero).max()), np.zeros(design.width)


@njit(cache=True)
def _next_event(
    lam: float,
    at_zero: Array,
    slope: Array,
    signs: Array,
    members: Array,
    at_end: Array,
    direction: Array,
    lengths: Array,
    noise: float,
    drops: bool,
    positive: bool,
    has_room: bool,
) -> tuple[float, int, float]:
    """The next event's lam, column and sign; the sign is zero for a drop."""
    events = np.zeros(len(signs))
    if has_room:
        for j in range(len(signs)):
            reach = at_zero[j] if positive else abs(at_zero[j])
            if signs[j] == 0 and lengths[j] > 0 and reach > noise * lengths[j]:
                closing = 1 - np.sign(at_zero[j]) * slope[j]
                events[j] = reach / closing if closing > 0 else lam
    if drops:
        for k, j in enumerate(members):
            if signs[j] * at_end[k] * lengths[j] < -noise:
                events[j] = at_end[k] / direction[k] if at_end[k] * direction[k] > 0 else lam
    first = events.max()
    if first >= _TIED * lam:
        first = lam
    column = int(np.argmax(events >= _TIED * first))
    return first, column, 0.0 if signs[column] != 0 or first == 0 else np.sign(at_zero[column])


class _ActiveSet:
    """The QR factors of the active columns, kept up to date with one product with Aᵀ a step."""

    def __init__(self, design: Design, target: Array, l2: float) -> None:
        self._column, self._correlate, self._target = _operator(design, target, l2)
        self.capacity = design.width if l2 else min(design.width, design.rows - design.intercept)
        self.lengths = np.sqrt(design.norms**2 + l2)
        self.raw_lengths = np.sqrt(design.raw_norms**2 + l2)
        if self.capacity * len(self._target) > _LARGEST_FACTOR:
            raise NotApplicable(f"LARS would keep a dense factor of {len(self._target)} × {self.capacity}")
        self.columns: list[int] = []
        self.signs = np.zeros(design.width)
        self.at_zero, self.slope = self._correlate(self._target), np.zeros(design.width)
        self._basis = np.zeros((self.capacity, len(self._target)))  # Qᵀ
        self._triangle = np.zeros((self.capacity, self.capacity))
        self._projections = np.zeros((2, self.capacity))  # Qᵀy and z

    def coefficients(self) -> tuple[Array, Array]:
        """coef(lam) = first − lam·second, on the active columns."""
        size = len(self.columns)
        return _back_substitute(self._triangle, self._projections[0, :size]), _back_substitute(
            self._triangle, self._projections[1, :size]
        )

    def coef_at(self, lam: float) -> Array:
        along_y, along_signs = self._projections[:, : len(self.columns)]
        coef = np.zeros(len(self.signs))
        coef[self.columns] = _back_substitute(self._triangle, along_y - lam * along_signs)
        return coef

    def add(self, column: int, sign: float) -> None:
        size = len(self.columns)
        basis, fresh, inside = self._basis[:size], self._column(column), np.zeros(size)
        for _ in range(2):  # Gram-Schmidt, repeated if the first pass cancelled digits
            along = basis @ fresh
            fresh, inside = fresh - along @ basis, inside + along
            length = norm(fresh)
            if length > 0.3 * self.lengths[column]:
                break
        if length <= 4 * ROUNDING * self.raw_lengths[column]:
            self.at_zero[column] = 0.0  # it is dependent, and what it showed was rounding
            return
        self._basis[size], self._triangle[:size, size], self._triangle[size, size] = (
            fresh / length,
            inside,
            length,
        )
        self._projections[:, size] = (
            self._basis[size] @ self._target,
            (sign - inside @ self._projections[1, :size]) / length,
        )
        self.columns.append(column)
        self.signs[column] = sign
        self._account(size, 1.0)

    def drop(self, column: int) -> None:
        position = self.columns.index(column)
        _rotate_out(self._basis, self._triangle, self._projections, position, len(self.columns))
        del self.columns[position]
        self.signs[column] = 0.0
        self._account(len(self.columns), -1.0)

    def _account(self, row: int, direction: float) -> None:
        correlations = direction * self._correlate(self._basis[row])
        self.at_zero -= self._projections[0, row] * correlations
        self.slope += self._projections[1, row] * correlations


def _operator(
    design: Design, target: Array, l2: float
) -> tuple[Callable[[int], Array], Callable[[Array], Array], Array]:
    """A column, the product with the transpose, and the target: of [A; √l2·I], with tall A reduced first."""
    if design.rows > 2 * design.width and design.width <= 2000:
        block, target = design.reduced(np.arange(design.width), target)
        design = Design(block, None, intercept=False)
    rows, root, ridge_rows = design.rows, math.sqrt(l2), design.width if l2 else 0

    def column(j: int) -> Array:
        return np.concatenate([design.columns(np.array([j]))[:, 0], root * (np.arange(ridge_rows) == j)])

    def correlate(vector: Array) -> Array:
        return design.correlations(vector[:rows]) + (root * vector[rows:] if l2 else 0.0)

    return column, correlate, np.concatenate([target, np.zeros(ridge_rows)])


def _back_substitute(triangle: Array, right: Array) -> Array:
    """Solve with the leading block of an upper triangle, in place of copying it out."""
    size = len(right)
    return (
        la.lapack.dtrtrs(triangle[:size].T, right, lower=1, trans=1, lda=len(triangle))[0] if size else right
    )


@njit(cache=True)
def _rotate_out(basis: Array, triangle: Array, projections: Array, position: int, size: int) -> None:
    """Delete a column of R. Givens rotations restore the triangle and leave the freed direction last."""
    for i in range(size):
        for j in range(max(position, i - 1), size - 1):
            triangle[i, j] = triangle[i, j + 1]
    for k in range(position, size - 1):
        pivot = math.hypot(triangle[k, k], triangle[k + 1, k])
        cosine, sine = triangle[k, k] / pivot, triangle[k + 1, k] / pivot
        _rotate(triangle[k, k : size - 1], triangle[k + 1, k : size - 1], cosine, sine)
        _rotate(basis[k], basis[k + 1], cosine, sine)
        _rotate(projections[:, k], projections[:, k + 1], cosine, sine)


@njit(cache=True, inline="always")
def _rotate(upper: Array, lower: Array, cosine: float, sine: float) -> None:
    for i in range(len(upper)):
        upper[i], lower[i] = cosine * upper[i] + sine * lower[i], cosine * lower[i] - sine * upper[i]
