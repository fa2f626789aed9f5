"""Least angle regression (Efron, Hastie, Johnstone and Tibshirani, 2004), plain or with the drop step.

While the active columns A = QR keep their signs s, everything is linear in lam:

    coef(lam) = R⁻¹(Qᵀy − lam·z),  correlations(lam) = at_zero + lam·slope,  where z = R⁻ᵀs.

A segment is therefore described from its far end, lam = 0, and a column has an event on it only if it
would break its condition there. A dependent column never does, so the active columns stay independent.
Tied events are taken one at a time, least column first, which cannot cycle (Murty, 1974).
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import scipy.sparse as sp
from numpy.linalg import norm
from scipy.linalg import blas

from karush.problems.arrays import Array
from karush.problems.curvature import Cholesky
from karush.problems.design import Design
from karush.problems.errors import NotApplicable
from karush.problems.lars_path import LarsPath
from karush.problems.lasso import Lasso
from karush.problems.regression import Regression
from karush.problems.rounding import ROUNDING
from karush.problems.solution import Solution
from karush.problems.threads import threads_in
from karush.reference import lars_steps as steps
from karush.reference.run import Run

_LEAST_EIGENVALUE = 1e-3  # of the columns' cosines, for Cholesky to lose at most three digits
_LEAST_SHARE = 2e-4  # of the largest lam, down to which a sweep follows the path
_LARGEST_COPY = 20_000_000
_LARGEST_FACTOR = 200_000_000


def lars(problem: LarsPath, run: Run) -> Solution:
    with _threads(problem):
        path = dict(_knots(problem.design, problem.target, 0.0, problem.lasso, problem.positive, 0.0, run))
        values = {"lams": np.array(list(path)), "coefs": np.array(list(path.values()))}
        return run.finish(problem, problem.complete(values))


def lars_at_lam(problem: Lasso, run: Run) -> Solution:
    """Follow the lasso's path down to the problem's lam."""
    coef = np.zeros(problem.design.width)
    with _threads(problem):
        for _, knot in _lasso_knots(problem, run):
            coef = knot
    return run.finish(problem, problem.with_best_intercept(coef))


def lars_at_lams(problems: Sequence[Lasso]) -> dict[int, Solution]:
    """One pass down the path, for lassos that differ only in lam. Gives their solutions by index.

    It leaves out those that warm starts would reach sooner, and the tiny ones, where nearly dependent columns
    cost the path its digits.
    """
    first, found = problems[0], dict[int, Solution]()
    rows, width = first.X.shape
    most_active = width if first.l2 else min(rows, width)
    if sp.issparse(first.X) or most_active > 2000 or len(problems) < max(5, most_active / 100):
        return found
    with _threads(first), suppress(NotApplicable):
        if any(
            (each.design, each.l2, each.positive) != (first.design, first.l2, first.positive)
            for each in problems
        ):
            return found
        least = _LEAST_SHARE * first.lam_max
        waiting = sorted(
            (k for k, each in enumerate(problems) if each.lam > least), key=lambda k: problems[k].lam
        )
        if not waiting:
            return found
        run, counted, clock = Run(), 0, time.perf_counter()
        above, before, overspent = math.inf, np.zeros(width), 0.0
        for lam, knot in _lasso_knots(problems[waiting[0]], run):
            worth, overspent = _knots_a_solve(rows, width, int(np.count_nonzero(knot))), overspent + 1
            while waiting and (problem := problems[waiting[-1]]).lam >= lam:
                share = 0.0 if problem.lam == lam else (problem.lam - lam) / (above - lam)
                values = problem.with_best_intercept((1 - share) * knot + share * before)
                taken, counted = run.iterations - counted, run.iterations
                began, clock = clock, time.perf_counter()
                found[waiting.pop()] = Solution(problem, values, "optimal", "lars", taken, clock - began)
                overspent = max(
                    overspent - worth, -3 * worth
                )  # knots come in bursts, so a few gaps are averaged
            if overspent > worth:
                break
            above, before = lam, knot
    return found


def _knots_a_solve(rows: int, width: int, support: int) -> float:
    """How many knots cost as much as one warm start: its passes over X, its work on the support, and its Python."""
    if _is_reduced(rows, width):
        return math.inf
    return 5 + 60 * support / (width + 2 * support) + 1e6 / (rows * width + 5e4)


def _threads(problem: Regression) -> threads_in:
    """BLAS threads suit a step's short product best. Narrow data has no use for them once it is reduced."""
    return threads_in("slices" if _is_reduced(*problem.X.shape) and problem.X.shape[1] < 600 else "numpy")


def _is_reduced(rows: int, width: int) -> bool:
    return rows > 2 * width and width <= 2000


def _lasso_knots(problem: Lasso, run: Run) -> Iterator[tuple[float, Array]]:
    return _knots(problem.design, problem.target, problem.l2, True, problem.positive, problem.lam, run)


def _knots(
    design: Design, target: Array, l2: float, drops: bool, positive: bool, last_lam: float, run: Run
) -> Iterator[tuple[float, Array]]:
    """Yield (lam, coef) for each event. Tied events repeat a lam."""
    active = _ActiveSet(design, target, l2)
    lam = math.inf
    for _ in run.steps(50 * active.capacity + 100):
        event, column, sign = active.next_event(lam, drops, positive)
        new_knot, lam = event < lam, max(event, last_lam)
        # A knot is computed without the column that enters or leaves there, whose coefficient is zero.
        if sign == 0 and event > last_lam:
            active.drop(column)
        if new_knot or sign == 0:
            coef = active.coef_at(lam, drops)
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


class _ActiveSet:
    """The QR factors of the active columns, kept up to date with one product with Aᵀ a step."""

    def __init__(self, design: Design, target: Array, l2: float) -> None:
        self._column, self._correlate, self._target = _operator(design, target, l2)
        self.capacity = design.width if l2 else min(design.width, design.rows - design.intercept)
        if self.capacity * len(self._target) > _LARGEST_FACTOR:
            raise NotApplicable(f"LARS would keep a dense factor of {len(self._target)} × {self.capacity}")
        self._lengths = np.sqrt(design.norms**2 + l2)
        self._roundings = ROUNDING * np.sqrt(design.raw_norms**2 + l2)
        self._target_rounding = ROUNDING * math.sqrt(target @ target)
        self._size, self._members = 0, np.zeros(self.capacity, dtype=np.int64)
        self.at_zero = self._correlate(self._target)
        self._slope, self._signs, self._events = np.zeros((3, design.width))
        self._basis = np.zeros((self.capacity, len(self._target)))  # Qᵀ
        self._triangle = np.zeros((self.capacity, self.capacity))
        self._projections = np.zeros((2, self.capacity))  # Qᵀy and z
        self._solved = np.zeros((2, self.capacity))

    def next_event(self, lam: float, drops: bool, positive: bool) -> tuple[float, int, float]:
        return steps.next_event(
            lam, self._triangle, self._projections, self._members[: self._size], self._signs, self.at_zero,
            self._slope, self._lengths, self._roundings, self._target_rounding, drops, positive,
            self._solved, self._events,
        )  # fmt: skip

    def coef_at(self, lam: float, keep_signs: bool) -> Array:
        coef = np.zeros(len(self._signs))
        steps.fill_coef(
            coef, lam, self._triangle, self._projections, self._members[: self._size], self._signs,
            keep_signs, self._solved[0],
        )  # fmt: skip
        return coef

    def add(self, column: int, sign: float) -> None:
        size = self._size
        self._basis[size] = self._column(column)
        if not steps.append(
            self._basis, self._triangle, self._projections, size, self._target, sign,
            self._lengths[column], self._roundings[column],
        ):  # fmt: skip
            self.at_zero[column] = 0.0  # it is dependent, and what it showed was rounding
            return
        self._members[size], self._signs[column], self._size = column, sign, size + 1
        self._account(size, 1.0)

    def drop(self, column: int) -> None:
        members = self._members[: self._size]
        position = int((members == column).argmax())
        steps.rotate_out(self._basis, self._triangle, self._projections, position, self._size)
        members[position:-1] = members[position + 1 :]
        self._signs[column], self._size = 0.0, self._size - 1
        self._account(self._size, -1.0)

    def _account(self, row: int, direction: float) -> None:
        correlations = self._correlate(self._basis[row])
        steps.add_multiple(self.at_zero, -direction * self._projections[0, row], correlations)
        steps.add_multiple(self._slope, direction * self._projections[1, row], correlations)


def _operator(
    design: Design, target: Array, l2: float
) -> tuple[Callable[[int], Array], Callable[[Array], Array], Array]:
    """A column, the product with the transpose, and the target: of [A; √l2·I], with tall A reduced first."""
    column: Callable[[int], Array]
    correlate: Callable[[Array], Array]
    if _is_reduced(design.rows, design.width):
        block, target = _reduced(design, target)
        column, correlate = block.T.__getitem__, block.T.__matmul__
    elif design.sparse or design.X.size > _LARGEST_COPY:
        column, correlate = lambda j: design.columns(np.array([j]))[:, 0], design.correlations
    else:
        is_plain = not (design.intercept or design.weighted)
        block = design.stored if is_plain else design.columns(np.arange(design.width))
        column, correlate = block.T.__getitem__, block.T.__matmul__
    if not l2:
        return column, correlate, np.array(target)
    rows, root = len(target), math.sqrt(l2)
    return (
        lambda j: np.concatenate([column(j), root * (np.arange(design.width) == j)]),
        lambda vector: correlate(vector[:rows]) + root * vector[rows:],
        np.concatenate([target, np.zeros(design.width)]),
    )


def _reduced(design: Design, target: Array) -> tuple[Array, Array]:
    """A triangle and a target with the same path. Cholesky is much faster than QR, but squares the condition."""
    everything = np.arange(design.width)
    if design.norms.all():
        with suppress(np.linalg.LinAlgError):
            if (factor := Cholesky(design, everything, 0.0)).condition ** -2 > _LEAST_EIGENVALUE:
                upper = np.asfortranarray(factor.upper())
                return upper, blas.dtrsv(upper, design.correlations(target), trans=1)
    return design.reduced(everything, target)
