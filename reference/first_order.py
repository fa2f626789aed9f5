"""The proximal gradient loop, and the subgradient method.

Projected gradient is the first with a projection as its prox, and gradient descent has no prox.
Acceleration follows Beck and Teboulle (2009), with the restarts of O'Donoghue and Candès (2015).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from karush.problems.arrays import Array
from karush.problems.rounding import EPS
from karush.reference.run import Run

# As one solver among many, a method that converges slowly should give up soon.
SOLVER_STEPS, SOLVER_TOL = 1000, 1e-12
DIVERGED = "the iterates left the range of a double: shorten the step, or check the gradient and the optimum"


@dataclass(frozen=True)
class Composite:
    """Minimise smooth(x) + penalty(x), where prox(v, t) minimises t·penalty(x) + ½‖x − v‖²."""

    smooth: Callable[[Array], float]
    gradient: Callable[[Array], Array]
    prox: Callable[[Array, float], Array] = lambda point, step: point
    penalty: Callable[[Array], float] = lambda x: 0.0
    gap: Callable[[Array], float] = lambda x: math.nan

    def objective(self, x: Array) -> float:
        return self.smooth(x) + self.penalty(x)

    def record(self, run: Run, x: Array, residual: float, keep: bool) -> None:
        if run.history:
            iterate = {"x": x} if keep else {}
            run.record(objective=self.objective(x), residual=residual, gap=self.gap(x), **iterate)


def _length(x: Array) -> float:
    return math.sqrt(np.vdot(x, x))


@np.errstate(all="ignore")  # a trial step may overflow or leave the domain
def proximal_descent(
    problem: Composite,
    x: Array,
    run: Run,
    *,
    step: float | None = None,
    accelerated: bool = False,
    tol: float = SOLVER_TOL,
    limit: int | None = None,
    keep: bool = False,
) -> Array:
    """Stop when the move is `tol` of the distance travelled and its gradient `tol` of the first one."""
    start, ahead, momentum, first = x, x, 1.0, 0.0
    size = step or _first_step(problem, x)
    for _ in run.steps(limit or run.patience(SOLVER_STEPS)):
        gradient = problem.gradient(ahead)
        if step is None:
            new, size = _backtrack(problem, ahead, gradient, size * (1.1 if accelerated else 2.0))
        else:
            new = problem.prox(ahead - size * gradient, size)
        move = new - ahead
        moved = _length(move)
        if not math.isfinite(moved + _length(new)):
            run.stopped_by = DIVERGED
            break
        previous, x, first = x, new, first or moved / size
        problem.record(run, x, moved / size, keep)
        if moved <= 2 * EPS * _length(x):
            if _is_stuck(problem, x, size):
                run.stopped_by = (
                    "the step is too short to move x: check it, the gradient, and that f is smooth"
                )
            break
        if moved <= tol * first * size and moved <= tol * _length(x - start):
            break
        ahead = x
        if accelerated and np.vdot(move, x - previous) > 0:
            last, momentum = momentum, (1 + math.sqrt(1 + 4 * momentum**2)) / 2
            ahead = x + (last - 1) / momentum * (x - previous)
            if step is None and not math.isfinite(problem.smooth(ahead)):
                ahead, momentum = x, 1.0
        else:
            momentum = 1.0
    return x


def _is_stuck(problem: Composite, x: Array, step: float) -> bool:
    """Whether x rests only because the step is far shorter than the curvature calls for."""
    natural = _first_step(problem, x)
    move = problem.prox(x - natural * problem.gradient(x), natural) - x
    return step < 1e-6 * natural and _length(move) > 1e-6 * _length(x)


def _first_step(problem: Composite, x: Array) -> float:
    """The inverse of the curvature along the gradient, so that it has the problem's units."""
    gradient = problem.gradient(x)
    if not (slope := _length(gradient)):
        return 1.0
    reach = max(_length(x), abs(problem.smooth(x)) / slope) or slope
    for _ in range(30):
        change = _length(problem.gradient(x - reach / slope * gradient) - gradient)
        if change <= 4 * slope:
            return reach / max(change, 1e-3 * slope)
        reach /= 16
    return reach / slope


def _backtrack(problem: Composite, x: Array, gradient: Array, step: float) -> tuple[Array, float]:
    """Halve the step until the quadratic model with curvature 1/step lies above the function."""
    value = problem.smooth(x)
    while True:
        new = problem.prox(x - step * gradient, step)
        move = new - x
        allowed = np.vdot(move, move) / (2 * step)
        if _length(move) <= EPS * _length(x) or not 1e-300 < step < 1e300:
            return new, step
        rise = problem.smooth(new) - value - np.vdot(gradient, move)
        if abs(rise) + allowed < 1e-10 * abs(value):  # lost in the values' rounding, but not the gradients'
            rise = np.vdot(problem.gradient(new) - gradient, move) / 2
        if rise <= allowed and math.isfinite(rise):
            return new, step
        step /= 2


def subgradient_descent(
    problem: Composite,
    x: Array,
    run: Run,
    *,
    step: Callable[[int], float] | float | None = None,
    tol: float = SOLVER_TOL,
    limit: int = SOLVER_STEPS,
    keep: bool = False,
) -> Array:
    """The best iterate, since a subgradient step need not descend. The prox must be a projection.

    The default step is the distance travelled over the root of the summed squared subgradients
    (Ivgi, Hinder and Carmon, "DoG is SGD's best friend", 2023), which needs no constant with units.
    """
    start = best = x = problem.prox(x, 1.0)
    least, squares, reach, travelled = problem.objective(x), 0.0, 0.0, 0.0
    for count in run.steps(limit):
        direction = problem.gradient(x)
        slope = _length(direction)
        problem.record(run, x, slope, keep)
        if not slope:
            return x
        squares += slope**2
        reach = max(reach, travelled) or 1e-2 * (_length(x) or abs(least) / slope or 1.0)
        size = reach / math.sqrt(squares) if step is None else step(count) if callable(step) else step
        previous, x = x, problem.prox(x - size * direction, size)
        if not math.isfinite(value := problem.objective(x)):
            run.stopped_by = DIVERGED
            break
        if value <= least + 4 * EPS * abs(least):
            best, least = x, min(value, least)
        travelled = _length(x - start)
        if _length(x - previous) <= tol * min(travelled, size * math.sqrt(squares)):
            break
    return best
