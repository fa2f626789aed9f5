"""The sizes of a QP's variables, rows, multipliers and objective near a point."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from karush.problems.arrays import Array
from karush.problems.magnitudes import NOTICEABLE, Magnitudes

if TYPE_CHECKING:
    from karush.problems.qp import QP

_STRAY = 1e-9
_FAINTEST = 1e-250  # a state that decays further soon underflows, and keeps no digits


@dataclass(frozen=True)
class Scales:
    """Each is zero where the data give no scale."""

    x: Array
    y: Array
    gradient: Array  # of the entries of Px + q + Aᵀy
    rows: Array  # of the entries of Ax

    @classmethod
    def at(cls, problem: QP, x: Array, y: Array) -> Scales:
        level = problem.A @ x
        nearest = np.where(level - problem.l < problem.u - level, problem.l, problem.u)
        bounds = np.where(np.isfinite(nearest), np.abs(nearest), 0.0)
        violated = (level < problem.l) | (level > problem.u)
        # A far-off bound says nothing about the size of x while anything else does.
        tight = violated | (problem.row_terms(x) > NOTICEABLE * bounds)
        constants = np.concatenate([np.abs(problem.q), bounds * tight])
        n, values = len(x), np.abs(np.concatenate([x, y]))
        # Nor does a 1e-16 left where zero was meant. Set suspects aside, and see how large their equations are.
        widths = problem.kkt_magnitudes.widths
        relative = constants / np.where(widths > 0, widths, np.inf)
        largest = np.repeat(
            [relative[:n].max(), max(relative[n:].max(initial=0.0), values[:n].max())], [n, len(y)]
        )
        suspect = (relative > 0) & (relative < _STRAY * largest)
        sizes = Magnitudes(problem.kkt_magnitudes, values, constants * ~suspect)
        stray = suspect & (constants < _STRAY * sizes.equations)
        if not np.array_equal(stray, suspect):
            sizes = Magnitudes(problem.kkt_magnitudes, values, constants * ~stray)
        cost = constants[:n] * ~stray[:n]

        def through_the_objective() -> None:
            """What no constraint ties to the rest is sized by its share of the objective."""
            size = _objective_size(problem, x, sizes.unknowns[:n])
            by_cost = size / np.where(cost > 0, cost, np.inf)
            by_curvature = np.sqrt(size / np.where(problem.curvatures > 0, problem.curvatures, np.inf))
            sizes.suggest(
                unknowns=np.concatenate([np.where(cost > 0, by_cost, by_curvature), np.zeros(len(y))])
            )
            rows = sizes.equations[n:]
            sizes.suggest(unknowns=np.concatenate([np.zeros(n), size / np.where(rows > 0, rows, np.inf)]))

        if not sizes.unknowns.all():
            through_the_objective()
        if not sizes.unknowns.all():
            ends = np.abs([problem.l, problem.u])
            any_bound = np.where(bounds > 0, bounds, np.where(np.isfinite(ends), ends, 0.0).max(axis=0))
            sizes.suggest(equations=np.concatenate([np.zeros(n), any_bound]))
            through_the_objective()
            # What is left is tied to no number in the problem, and borrows a small size from the rest.
            sizes.suggest(unknowns=np.repeat([1e-3 * sizes.unknowns[:n].max(), 0.0], [n, len(y)]))
        unknowns, equations = (
            np.maximum(each, _FAINTEST * (each > 0)) for each in (sizes.unknowns, sizes.equations)
        )
        return cls(unknowns[:n], unknowns[n:], equations[:n], equations[n:])

    def with_floor(self, worth: float) -> Scales:
        """For judging multipliers: none need be sharper than it takes to move the objective by `worth`."""
        gradient = np.maximum(self.gradient, worth / np.where(self.x > 0, self.x, np.inf))
        return replace(
            self, gradient=gradient, y=np.maximum(self.y, worth / np.where(self.rows > 0, self.rows, np.inf))
        )

    def filled(self, problem: QP, x: Array, y: Array) -> Scales:
        """With something positive in place of each zero, for linear algebra."""

        def fill(sizes: Array, own: Array) -> Array:
            return np.where(sizes > 0, sizes, own.max(initial=0.0) or 1.0)

        filled_x, filled_y = fill(self.x, np.abs(x)), fill(self.y, np.abs(y))
        equations = np.concatenate([self.gradient, self.rows])
        if not equations.min() > 0:
            terms = problem.kkt_magnitudes @ np.concatenate([filled_x, filled_y])
            equations = np.where(equations > 0, equations, np.where(terms > 0, terms, 1.0))
        return Scales(filled_x, filled_y, equations[: len(x)], equations[len(x) :])

    def objective(self, problem: QP, optimum: Array) -> float:
        return _objective_size(problem, optimum, self.x)


def _objective_size(problem: QP, x: Array, sizes: Array) -> float:
    """What a relative change in x does to the objective, in which the constant r has no part. Where x
    vanishes, it is the largest term at x's sizes."""
    x = x * ((sizes > 0) & (np.abs(x) > 1e-5 * sizes))
    curved = problem.curved(x)
    linear = np.abs(x) @ np.abs(problem.q)
    size = max(np.abs(x) @ np.abs(curved + problem.q) + 1e-2 * abs(x @ curved), 1e-3 * linear)
    floor = np.max(sizes * (np.abs(problem.q) + problem.curvatures * sizes))
    return float(size if linear or size > 1e-12 * floor else floor)
