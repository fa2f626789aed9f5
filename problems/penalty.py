"""The elastic-net penalty and the optimality conditions that it brings."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from karush.problems.arrays import Array
from karush.problems.certificate import Condition, measure


@dataclass(frozen=True)
class Penalty:
    """lam‖coef‖₁ + (l2/2)‖coef‖², and coef ≥ 0 if `positive`.

    Throughout, `pull` is minus the gradient of the smooth part: the correlations less l2·coef.
    """

    lam: Any  # a number, or one for each row of a stack of answers
    l2: float = 0.0
    positive: bool = False

    @property
    def has_kinks(self) -> bool:
        return self.positive or self.lam > 0

    def value(self, coef: Array) -> float:
        return float(self.lam * np.abs(coef).sum() + 0.5 * self.l2 * (coef @ coef))

    def values(self, coefs: Array) -> Array:
        return np.vecdot(np.abs(coefs), self.lam + 0.5 * self.l2 * np.abs(coefs))

    def change(self, coef: Array, step: Array) -> float:
        """value(coef + step) − value(coef), without cancellation."""
        moved = coef + step
        absolute = np.where(coef * moved > 0, np.sign(coef) * step, np.abs(moved) - np.abs(coef))
        return float(self.lam * absolute.sum() + 0.5 * self.l2 * (step @ (coef + moved)))

    def subgradient(self, pull: Array) -> Array:
        """The nearest subgradient at zero."""
        return np.minimum(pull if self.positive else np.maximum(pull, -self.lam), self.lam)

    def excess(self, pull: Array) -> Array:
        """How far, and which way, a pull is from dual feasibility."""
        return pull - self.subgradient(pull)

    def imbalance(self, coef: Array, pull: Array, squares: Array) -> Array:
        """The proximal residual: each coordinate's own optimal step, times its curvature."""
        return pull - self.subgradient((squares + self.l2) * coef + pull)

    def signs(self, coef: Array, pull: Array, squares: Array) -> Array:
        """The signs after each coordinate's own optimal step, which need no exact zeros in `coef`."""
        curvatures = squares + self.l2
        signs = np.sign(self.excess(curvatures * coef + pull)) if self.has_kinks else np.ones(len(coef))
        return np.where(curvatures > 0, signs, 0.0)

    def residuals(self, coef: Array, pull: Array, norms: Array, size: Any) -> tuple[Array, ...]:
        """Of stationarity, dual feasibility and complementarity, and then the magnitude of each column's terms."""
        ridge = self.l2 * np.abs(coef).max(axis=-1, keepdims=True, initial=0.0)
        scale = np.where(norms > 0, norms, math.sqrt(self.l2)) * size + self.lam + ridge
        squares = norms**2
        slack = np.minimum((squares + self.l2) * np.abs(coef), self.lam - np.sign(coef) * pull)
        return np.abs(self.imbalance(coef, pull, squares)), np.abs(self.excess(pull)), slack, scale

    def conditions(
        self, coef: Array, pull: Array, norms: Array, size: Any, rounding: Any, name: Callable[[int], str]
    ) -> list[Condition]:
        """The four KKT residuals."""
        imbalance, excess, slack, scale = self.residuals(coef, pull, norms, size)
        noise = norms * rounding
        lengths = np.where(norms > 0, norms, norms.max() or 1.0)  # a zero column's sign still counts
        negative = -lengths * coef if self.positive else 0.0
        return [
            measure("primal", negative, size, lambda j: f"{name(j)} is negative", rounding=rounding),
            measure(
                "stationarity",
                imbalance,
                scale,
                lambda j: (
                    f"{name(j)} is not stationary: it is {coef.flat[j]:.8g}, and its gradient is "
                    f"{-pull.flat[j]:.8g}"
                ),
                rounding=noise,
            ),
            measure(
                "dual",
                excess,
                scale,
                lambda j: f"the correlation of {name(j)} exceeds lam",
                rounding=noise,
            ),
            measure(
                "complementarity",
                slack,
                scale,
                lambda j: f"{name(j)} is not zero although its correlation is below lam",
                rounding=noise,
            ),
        ]

    def dual_gaps(
        self, coef: Array, optimum: Array, correlations: Array, rounding: Array
    ) -> list[tuple[float, float]]:
        """Ways to make a dual point with these correlations feasible: (factor on it, the penalty's gap).

        The penalty's share of the duality gap is h(coef) + h*(c) − c·coef.
        """

        def gap(c: Array) -> float:
            inside = self.subgradient(c)
            linear = (self.lam * np.abs(coef) - inside * coef).sum()
            return float(
                linear + (np.sum((self.l2 * coef - (c - inside)) ** 2) / (2 * self.l2) if self.l2 else 0)
            )

        excess = np.abs(self.excess(correlations))
        factor = self.lam / (self.lam + excess.max()) if excess.any() else 1.0
        options = [(factor, gap(factor * correlations))]
        if self.l2:
            options.append((1.0, gap(correlations)))
        if (excess <= rounding).all():  # feasible up to rounding, which is charged at the optimum
            options.append((1.0, gap(self.subgradient(correlations)) + float(excess @ np.abs(optimum))))
        return options
