"""Newton's correction for penalised least squares: it estimates an error and repairs a dual point."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from karush.problems.arrays import Array
from karush.problems.curvature import Curvature, curvature, quick_solve
from karush.problems.design import Design
from karush.problems.penalty import Penalty
from karush.problems.rounding import EPS, ROUNDING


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
                self._move(stray, -current[stray])
        for _ in range(attempts):
            support = self.signs.nonzero()[0]
            if not support.size:
                return True
            gradient = self.pull[support] - self.penalty.lam * self.signs[support]
            noise, l2 = ROUNDING * np.abs(self.correlations[support]), self.penalty.l2
            newton = quick_solve(self.design, support, l2, gradient, noise) if self.is_hasty else None
            if newton is None:
                self.is_hasty, system = False, curvature(self.design, support, l2)
                self.condition = max(self.condition, system.condition)
                if system.singular and self.penalty.lam > 0 and self._slide(support, system):
                    continue
                system.noise = noise
                newton = system.solve(gradient)
            if not self._advance(support, newton, 1.0).any():
                return True
        return False

    def to_optimum(self, residual_norm: float, attempts: int) -> None:
        """Also admit the columns whose correlation then exceeds lam, as an active-set method does."""
        for _ in range(attempts):
            if not self.on_support(attempts):
                return
            excess = self.penalty.excess(self.pull)
            entering = np.flatnonzero(
                (self.signs == 0) & (np.abs(excess) > self.correlation_rounding(residual_norm))
            )
            if not entering.size:
                return
            worst = entering[np.argsort(-np.abs(excess[entering]) / self.design.norms[entering])[:10]]
            self.signs[worst] = np.sign(excess[worst])

    def _slide(self, support: Array, system: Curvature) -> bool:
        """Lower the L1 norm along directions that leave the fit alone. Says if any did."""
        null, slope = system.null_space(), self.signs[support] / system.scale
        floor = 4 * ROUNDING * system.condition * np.linalg.norm(slope)
        slid = False
        while np.linalg.norm(downhill := -slope @ null) > floor:
            direction = np.where(self.signs[support] != 0, null @ downhill / system.scale, 0.0)
            dropped = self._advance(support, direction, np.inf)
            if not dropped.any():
                break
            slid = self.slid = True
            for row in np.flatnonzero(dropped):
                null = _zero_in_row(null, int(row))
        return slid

    def _advance(self, support: Array, direction: Array, longest: float) -> Array:
        """Move until a coefficient reaches zero, at most by `longest`. Marks those that did."""
        current, signs = self.coef[support] + self.step[support], self.signs[support]
        shrinking = (signs * direction < 0) & self.penalty.has_kinks
        if (
            longest < np.inf
            and not (dropped := shrinking & (signs * (current + longest * direction) <= 0)).any()
        ):
            self._move(support, longest * direction)
            return dropped
        lengths = np.full(len(support), np.inf)
        lengths[shrinking] = np.abs(current[shrinking] / direction[shrinking])
        length = min(longest, lengths.min())
        dropped = shrinking & (lengths <= length)
        if np.isfinite(length):
            self._move(support, np.where(dropped, -current, length * direction))
            self.step[support[dropped]] = -self.coef[support[dropped]]
            self.signs[support[dropped]] = 0
        return dropped

    def _move(self, chosen: Array, change: Array) -> None:
        if change.any():
            step = np.zeros(len(self.coef))
            step[chosen] = change
            fit_change = self.design.times(step)
            self.step += step
            self.fit_change += fit_change
            if self.correlations_after:
                self.correlations = self.correlations_after(self.fit_change)
            else:
                self.correlations = self.correlations - self.design.correlations(fit_change)


def _zero_in_row(basis: Array, row: int) -> Array:
    """An orthonormal basis of the vectors in this span that vanish in `row`, by one reflection."""
    mirror = basis[row].copy()
    length = np.linalg.norm(mirror)
    if length <= ROUNDING:
        return basis
    mirror[0] += np.copysign(length, mirror[0])
    return (basis - np.outer(basis @ mirror, 2 * mirror / (mirror @ mirror)))[:, 1:]


def affordable_attempts(design: Design, support: Array) -> int:
    """Each attempt refactors and passes over the data, so large problems get fewer."""
    return int(min(max(1e9 / (float(np.count_nonzero(support)) ** 3 + 10 * design.X.size + 1), 8), 200))
