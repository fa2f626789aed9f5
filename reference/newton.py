"""Newton's method with equality constraints and backtracking, on a barrier function.

Boyd and Vandenberghe, Convex Optimization, sections 10.2 and 11.2.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from karush.problems.arrays import Array
from karush.problems.standard_form import Point, StandardForm, norms
from karush.problems.svd import svd
from karush.reference.run import Run

SUFFICIENT_DECREASE, SHRINK = 0.01, 0.5


@dataclass(frozen=True, eq=False)
class Barrier:
    """t·f₀(x) − Σ log(−fᵢ(x)) on Ax = b.

    Where that has no minimum, as when the optimal set is unbounded, ½‖(x − anchor)/leash‖² is added.
    Its pull, like the barrier's, fades as t grows.
    """

    form: StandardForm
    units: Array
    anchor: Array
    leash: Array | float = math.inf

    def value(self, x: Array, t: float) -> float:
        slack = -self.form.values(x)
        if not np.all(slack > 0):
            return math.inf
        pull = (x - self.anchor) / self.leash
        return t * self.form.objective.value(x) - np.log(slack).sum() + pull @ pull / 2

    def gradient(self, x: Array, t: float) -> Array:
        push = (-1 / self.form.values(x)) @ self.form.jacobian(x)
        return t * self.form.objective.gradient(x) + push + (x - self.anchor) / self.leash**2

    def hessian(self, x: Array, t: float) -> Array:
        weights = -1 / self.form.values(x)
        rows = self.form.jacobian(x) * weights[:, None]
        hessian = self.form.hessian(x, weights, t) + rows.T @ rows
        hessian.flat[:: len(x) + 1] += 1 / self.leash**2
        return hessian

    @cached_property
    def _equalities(self) -> tuple[Array, Array]:
        """The pseudo-inverse of A and a basis of its null space, which redundant rows do not disturb."""
        rows = self.form.A * self.units
        left, singular, right = svd(rows / norms(rows)[:, None], len(rows) < len(self.units))
        rank = int(np.sum(singular > 1e-13 * singular.max(initial=0.0)))
        inverse = (right[:rank].T / singular[:rank]) @ left[:, :rank].T / norms(rows)
        return self.units[:, None] * inverse, self.units[:, None] * right[rank:].T

    def to_equalities(self, x: Array) -> Array:
        """The shortest step from x to Ax = b."""
        return self._equalities[0] @ (self.form.b - self.form.A @ x)

    def solve(self, hessian: Array, gradient: Array) -> Array:
        """The step within Ax = b that minimises the quadratic model."""
        if not len(self.form.b):
            return _solve_semidefinite(hessian, -gradient)
        null = self._equalities[1]
        return null @ _solve_semidefinite(null.T @ hessian @ null, -gradient @ null)

    def dual_point(self, x: Array, t: float) -> Point:
        """lamᵢ = −1/(t·fᵢ) and nu = ν̂/t, where ν̂ is the centring problem's own multiplier."""
        return Point(x, -1 / (t * self.form.values(x)), -self.gradient(x, t) @ self._equalities[0] / t)


def _solve_semidefinite(matrix: Array, side: Array) -> Array:
    if not len(side):
        return side
    scale = np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0) ** -0.5
    scaled = matrix * scale * scale[:, None]
    for shift in (1e-15, 1e-12, 1e-8):
        _, solution, failed = lapack.dposv(scaled + shift * np.eye(len(side)), scale * side)
        if not failed:
            return scale * solution
    return np.full(len(side), np.nan)


def centre(
    barrier: Barrier, x: Array, t: float, run: Run, accuracy: float, limit: int = 150
) -> tuple[Array, bool]:
    """Minimise from a strictly feasible x until the squared Newton decrement is below `accuracy`."""
    value, previous = barrier.value(x, t), math.inf
    for count, _ in enumerate(run.steps(limit + 1)):
        gradient = barrier.gradient(x, t)
        step = barrier.solve(barrier.hessian(x, t), gradient)
        decrement = float(-gradient @ step)
        if count == limit or not np.isfinite(decrement):
            break
        if decrement <= accuracy or previous <= decrement < 1e-4:  # the second is rounding's floor
            return x, True
        for fraction in SHRINK ** np.arange(60):
            moved = x + fraction * step
            trial = barrier.value(moved, t)
            # Close to the centre the decrease is lost in the value's rounding, but the slope still shows.
            if trial <= value - SUFFICIENT_DECREASE * fraction * decrement or (
                trial < math.inf and barrier.gradient(moved, t) @ step <= decrement * 0.1 * (decrement < 0.1)
            ):
                break
        else:
            break
        x, value, previous = moved, trial, decrement
        if np.abs((x - barrier.anchor) / barrier.units).max() > 1e30:
            break
    return x, False
