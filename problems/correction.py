"""Newton's correction for penalised least squares: it estimates an error and repairs a dual point."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from karush.problems.arrays import Array
from karush.problems.curvature import Curvature, curvature, quick_solve
from karush.problems.design import Design
from karush.problems.penalty import Penalty
from karush.problems.rounding import EPS, ROUNDING, across, length

_FEWEST_SLIDES = 300
_FEW, _MOST_HELD = 30, 1000


@dataclass
class Correction:
    """A step from `coef`, kept apart from it so that a tiny step keeps its digits."""

    design: Design
    penalty: Penalty
    coef: Array
    correlations: Array  # at coef + step
    signs: Array  # zero off the support
    # A solver's shortcut from the whole `fit_change` to the correlations after it.
    correlations_after: Callable[[Array], Array] | None = None
    is_hasty: bool = False  # a solver's, which may iterate without learning the condition number

    def __post_init__(self) -> None:
        self.step = np.zeros(len(self.coef))
        self.fit_change = np.zeros(self.design.rows)  # A @ step
        self.condition = 1.0
        self.slid = False  # whether the step moved among equally good fits

    @property
    def pull(self) -> Array:
        l2 = self.penalty.l2
        return self.correlations - l2 * self.coef - l2 * self.step if l2 else self.correlations

    def error_from_rounding(self, magnitude: float, residual_norm: float) -> float:
        """How far rounding alone can move norms·coef: the usual least-squares bound."""
        return EPS * self.condition * (magnitude + self.condition * residual_norm)

    def correlation_rounding(self, residual_norm: float) -> Array:
        norms = self.design.norms
        # On the support, columns that are dependent up to the rounding of their offsets leave a trace.
        lengths = np.where(self.signs != 0, self.design.raw_norms, norms)
        return 4 * ROUNDING * (lengths * (residual_norm + norms @ np.abs(self.step)) + self.penalty.lam)

    def on_support(self, attempts: int) -> bool:
        """Minimise with the signs held, dropping coefficients that reach zero. Says if it got there."""
        if self.penalty.has_kinks:
            current = self.coef + self.step
            if (stray := ((self.signs * current <= 0) & (current != 0)).nonzero()[0]).size:
                self.step[stray] -= current[stray]
                self._refit(stray, -current[stray])
        for _ in range(attempts):
            support = self.signs.nonzero()[0]
            if not support.size:
                return True
            gradient = self.pull[support] - self.penalty.lam * self.signs[support]
            noise, l2 = ROUNDING * np.abs(self.correlations[support]), self.penalty.l2
            newton = quick_solve(self.design, support, l2, gradient, noise) if self.is_hasty else None
            system = None
            if newton is None:
                self.is_hasty, system = False, curvature(self.design, support, l2)
                self.condition = max(self.condition, system.condition)
                if system.singular and self.penalty.lam > 0 and self._slide(support, system):
                    continue
                system.noise = noise
                newton = system.solve(gradient)
            if self._follow(support, newton, system if system and system.is_factored else None):
                return True
        return False

    def _follow(self, support: Array, newton: Array, system: Curvature | None) -> bool:
        """Take Newton's step, and say if nothing dropped. Given the factor, go on past a drop with that one held.

        Holding a coefficient eliminates it from the inverse, as a step of Cholesky's method does.
        """
        total, dropped = self._advance(support, newton, 1.0)
        if not dropped.any() or system is None or len(support) <= _FEW:
            self._refit(support, total)
            return not dropped.any()
        held, left = np.empty((min(len(support) // 2, _MOST_HELD), len(support))), newton - total
        waiting = np.flatnonzero(dropped).tolist()
        for count in range(len(held)):
            row = waiting.pop()
            column = system.solve(np.eye(1, len(support), row)[0])
            whole, column = column[row], column - held[:count, row] @ held[:count]
            if not column[row] > 1e-4 * whole > 0:  # the elimination has taken too many digits
                break
            held[count] = column / np.sqrt(column[row])
            left = left - column * (left[row] / column[row])
            if not waiting:
                change, dropped = self._advance(support, left * (self.signs[support] != 0), 1.0)
                total, left, waiting = total + change, left - change, np.flatnonzero(dropped).tolist()
                if not waiting:
                    break
        self._refit(support, total)
        return False

    def to_optimum(self, residual_norm: float, attempts: int) -> None:
        """Also admit the columns whose correlation then exceeds lam, as an active-set method does."""
        for _ in range(attempts):
            if not self.on_support(attempts):
                return
            excess = self.penalty.excess(self.pull)
            entering = np.flatnonzero(
                (self.signs == 0)
                & (self.design.norms > 0)
                & (np.abs(excess) > self.correlation_rounding(residual_norm))
            )
            if not entering.size:
                return
            worst = entering[np.argsort(-np.abs(excess[entering]) / self.design.norms[entering])[:10]]
            self.signs[worst] = np.sign(excess[worst])

    def _slide(self, support: Array, system: Curvature) -> bool:
        """Lower the L1 norm along directions that leave the fit alone. Says if any did.

        Those directions are too many to list on wide data, so it keeps what they are orthogonal to: the rows, and
        each coefficient that has reached zero.
        """
        rows, downhill = system.row_space(), -self.signs[support] / system.scale
        floor, filled = 4 * ROUNDING * system.condition * length(downhill), len(rows)
        # Past this room another factorisation, of fewer columns, is the cheaper way on.
        barred = np.empty((min(len(support), filled + max(filled, _FEWEST_SLIDES)), len(support)))
        barred[:filled], total, projected = rows, np.zeros(len(support)), np.inf
        while True:
            if length(downhill) < projected / 2:  # it has shrunk enough for its rounding to show
                projected = length(downhill := across(barred[:filled], downhill))
            if not length(downhill) > floor:
                break
            direction = np.where(self.signs[support] != 0, downhill / system.scale, 0.0)
            change, dropped = self._advance(support, direction, np.inf)
            total += change
            if not dropped.any() or filled + np.count_nonzero(dropped) > len(barred):
                break
            for row in np.flatnonzero(dropped):
                normal = -barred[:filled, row] @ barred[:filled]
                normal[row] += 1.0
                normal = normal if length(normal) > 0.7 else across(barred[:filled], normal)
                if length(normal) > ROUNDING:
                    barred[filled] = normal = normal / length(normal)
                    downhill, filled = downhill - downhill @ normal * normal, filled + 1
        self._refit(support, total)
        self.slid |= (slid := not self.signs[support].all())
        return slid

    def _advance(self, support: Array, direction: Array, longest: float) -> tuple[Array, Array]:
        """Step until a coefficient reaches zero, at most by `longest`. Gives the change, and marks those that did."""
        current, signs = self.coef[support] + self.step[support], self.signs[support]
        shrinking = (signs * direction < 0) & self.penalty.has_kinks
        if (
            longest < np.inf
            and not (dropped := shrinking & (signs * (current + longest * direction) <= 0)).any()
        ):
            self.step[support] += (change := longest * direction)
            return change, dropped
        lengths = np.full(len(support), np.inf)
        lengths[shrinking] = np.abs(current[shrinking] / direction[shrinking])
        shortest = min(longest, lengths.min())
        dropped = shrinking & (lengths <= shortest)
        if not np.isfinite(shortest):
            return np.zeros(len(support)), dropped
        self.step[support] += (change := np.where(dropped, -current, shortest * direction))
        self.step[support[dropped]] = -self.coef[support[dropped]]
        self.signs[support[dropped]] = 0
        return change, dropped

    def _refit(self, chosen: Array, change: Array) -> None:
        """Bring the fit and the correlations up to date with this change in the step."""
        if change.any():
            step = np.zeros(len(self.coef))
            step[chosen] = change
            self.fit_change += (fit_change := self.design.times(step))
            if self.correlations_after:
                self.correlations = self.correlations_after(self.fit_change)
            else:
                self.correlations = self.correlations - self.design.correlations(fit_change)


def is_out_of_reach(design: Design, penalty: Penalty, signs: Array) -> bool:
    """Whether so many coefficients must go to zero, one at a time, that a refuted answer is not worth correcting."""
    return penalty.has_kinks and int(np.count_nonzero(signs)) > max(design.rows, _FEWEST_SLIDES)


def affordable_attempts(design: Design, support: Array, is_refuted: bool = False) -> int:
    """Each refactors and passes over the data, so large problems get fewer. A refuted answer's only fill the report."""
    attempts = int(min(max(1e9 / (float(np.count_nonzero(support)) ** 3 + 10 * design.X.size + 1), 8), 200))
    return attempts // 8 if is_refuted else attempts
