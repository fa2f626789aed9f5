"""Newton's correction of a QP's answer: the nearby point that meets the KKT conditions up to rounding."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from karush.problems.arrays import Array
from karush.problems.convexity import is_definite
from karush.problems.qp_scales import Scales
from karush.problems.rounding import EPS, ROUNDING, accurate_product
from karush.problems.saddle import saddle_solver, scaled_by, stacked

if TYPE_CHECKING:
    from karush.problems.qp import QP

EXACT = 16 * ROUNDING  # a relative residual this small is rounding
# Regularisation keeps the step short where x or y is not unique. It is lowered only if it holds the step back.
_REGULARISATIONS = (1e-8, 1e-12, 1e-16)
_SIEVINGS, _NEGLIGIBLE = 12, 1e-13


class Corrected:
    """`x` and `y` after the correction. `feasible` and `bounding` say which of them can be relied on."""

    x: Array
    y: Array

    def __init__(self, problem: QP, x: Array, y: Array, scales: Scales, rounds: int) -> None:
        self.problem, self.scales = problem, scales
        self._units = np.sqrt(scales.x / scales.gradient), np.sqrt(scales.y / scales.rows)
        self._start = x, y
        level, weight = problem.A @ x, y / scales.y
        # A row is active if its multiplier outweighs its slack. With no multipliers, if it is nearly tight.
        margin = 0.0 if y.any() else 1e-7
        above = weight + (level - problem.u) / scales.rows + margin
        below = -weight + (problem.l - level) / scales.rows + margin
        self._equality = problem.l == problem.u
        self.sides = np.where(
            self._equality | ((above > 0) & (above >= below)), 1, np.where(below > 0, -1, 0)
        )
        stage, seen, sound = 0, set(), None
        for _ in range(rounds):
            converged = self._newton(_REGULARISATIONS[stage])
            seen.add(self.sides.tobytes())
            sides = self._revised_sides(converged)
            if self._settle() and converged:
                sound = self.sides, stage
            elif converged and sides.tobytes() in seen:  # changing many rows at once can cycle
                every = np.arange(len(sides))
                singly = (
                    np.where(every == row, sides, self.sides) for row in np.flatnonzero(sides != self.sides)
                )
                sides = next((changed for changed in singly if changed.tobytes() not in seen), sides)
            if sides.tobytes() not in seen:
                self.sides = sides
            elif converged or stage + 1 == len(_REGULARISATIONS):
                break
            else:
                stage, seen = stage + 1, set()
        # Multipliers that are zero but for rounding can send the revisions round in a circle, past the answer.
        if sound and not (self.feasible and self.bounding):
            self.sides = sound[0]
            self._newton(_REGULARISATIONS[sound[1]])
            self._settle()

    def _settle(self) -> bool:
        """Drop the multipliers of the wrong sign, and say whether the KKT conditions then hold."""
        problem, scales = self.problem, self.scales
        self.y = np.where(self._equality | (self.sides * self.y > 0), self.y, 0.0) * problem.has_objective
        self.dual_residual = problem.stationarity(self.x, self.y)
        terms = problem.kkt_magnitudes @ np.abs(np.concatenate([self.x, self.y]))
        self.gradient_terms, row_terms = terms[: len(self.x)], terms[len(self.x) :]
        self.bounding = bool(
            np.all(np.abs(self.dual_residual) <= EXACT * np.maximum(scales.gradient, self.gradient_terms))
        )
        self.feasible = bool(np.all(problem.violations(self.x) <= EXACT * np.maximum(scales.rows, row_terms)))
        return self.feasible and self.bounding

    def _newton(self, regularisation: float) -> bool:
        """Solve the KKT equations of the active rows by iterative refinement. Says if it converged."""
        problem, scales, n = self.problem, self.scales, len(self._start[0])
        self._active = active = np.flatnonzero(self.sides)
        self._bounds = np.where(self.sides > 0, problem.u, problem.l)[active]
        self._solve: Callable[[Array], Array] | None = None
        x, y = self._start[0], np.where(self.sides, self._start[1], 0.0)
        sizes, least = np.concatenate([scales.gradient, scales.rows[active]]), np.inf
        self.x, self.y = x, y
        for iteration in range(20):
            residual = np.concatenate([problem.stationarity(x, y), (problem.A @ x)[active] - self._bounds])
            error = np.max(np.abs(residual) / sizes)
            if error < least or iteration == 1:
                self.x, self.y = x, y
            if not error > 4 * EPS or (error > 0.7 * least and iteration > 1):
                break
            least = min(least, error) if iteration > 1 else error
            self._solve = self._solve or self._factor(regularisation, regularisation)
            step = self._solve(residual)
            x, y = x - step[:n], y.copy()
            y[active] -= step[n:]
        return bool(min(error, least) <= EXACT)

    def _factor(self, primal: float, dual: float) -> Callable[[Array], Array]:
        problem, columns, rows = self.problem, self._units[0], self._units[1][self._active]
        H = sp.csc_array((len(columns),) * 2) if problem.P is None else scaled_by(problem.P, columns, columns)
        solve = saddle_solver(H, scaled_by(problem.A[self._active], rows, columns), primal, dual)
        units = np.concatenate([columns, rows])
        return lambda residual: units * solve(units * residual)

    def _revised_sides(self, converged: bool) -> Array:
        """Activate the rows that the step broke, and release those whose multiplier changed sign."""
        problem, scales = self.problem, self.scales
        before, after = problem.A @ self._start[0], problem.A @ self.x
        broken = (self.sides == 0) & (problem.violations(self.x) > EXACT / 4 * scales.rows)
        released = ~self._equality & (self.sides * self.y < -EPS * scales.y)
        changed = broken | released
        if (
            changed.any() and not converged
        ):  # the step is long and only its direction counts: stop at the first
            room = np.where(
                broken,
                np.where(after > problem.u, problem.u - before, before - problem.l),
                self.sides * self._start[1],
            )
            travel = np.abs(np.where(broken, after - before, self.y - self._start[1]))
            fractions = np.maximum(room[changed], 0) / travel[changed]
            changed[changed] = fractions <= 10 * fractions.min() + 1e-6
        return np.where(changed, np.where(broken, np.where(after > problem.u, 1, -1), 0), self.sides)

    def weak_error(self, x: Array) -> tuple[Array, float]:
        """The error left in x along directions of very little curvature, which residuals cannot see, and
        that curvature. Directions with none are ignored, since x is not unique along them."""
        problem, n = self.problem, len(self.x)
        nothing, mild = np.zeros(n), _REGULARISATIONS[0]
        if problem.P is None or is_definite(problem.P, self._units[0], -100 * mild):
            return nothing, 1.0
        probe = np.random.default_rng(0).normal(size=n) * (problem.curvatures > 0) / self._units[0]
        response = (self._solve or self._factor(mild, mild))(
            np.concatenate([probe, np.zeros(len(self._active))])
        )[:n]
        if np.max(np.abs(response) * (problem.curvatures > 0) / self._units[0]) < 1e-2 / mild:
            return nothing, 1.0
        solve, rows = self._factor(4 * EPS, 1e-12), problem.A[self._active]
        both = stacked(problem.P, rows).T
        dual = accurate_product(both, np.concatenate([x, self.y[self._active]]), problem.q)
        step = solve(np.concatenate([dual, accurate_product(rows, x, -self._bounds)]))[:n]
        found = nothing, 1.0
        for _ in range(_SIEVINGS):
            if not np.any(np.abs(step) > _NEGLIGIBLE * self.scales.x):
                return nothing, 1.0
            curved = accurate_product(problem.P, step)
            curvature = step @ curved / (np.abs(step) @ (problem.kkt_magnitudes.P @ np.abs(step)) or 1.0)
            if found[0] is not nothing and curvature < 2 * found[1]:
                break
            found = (step, float(curvature)) if curvature > 4 * EPS else found
            # Rounding's long step along flat directions may hide a real one. This shrinks only the former.
            step = solve(np.concatenate([curved, np.zeros(len(self._active))]))[:n]
        return found
