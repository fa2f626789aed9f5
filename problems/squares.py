"""Penalised least squares, of which the lasso and ridge are cases, and its certificate."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from karush.problems.arrays import Array
from karush.problems.certificate import Certificate, Condition, duality_gap, measure
from karush.problems.correction import Correction, affordable_attempts
from karush.problems.penalty import Penalty
from karush.problems.problem import Values
from karush.problems.regression import Regression
from karush.problems.rounding import EPS, ROUNDING, length
from karush.problems.threads import threads_in

# At an exact fit the objective is zero too, and the gap is measured against this share of y's squared spread.
OBJECTIVE_FLOOR = 1e-10
ILL_CONDITIONED = (
    "the columns are so nearly dependent that rounding could explain it: drop some, or add an l2 penalty"
)


class SquaredLoss(Regression):
    """A regression whose loss is ½‖target − A·coef‖² once the intercept is centred away."""

    @cached_property
    @threads_in("slices")
    def _centred(self) -> tuple[Array, Array]:
        return self.design.centre(self.y)

    @cached_property
    def target(self) -> Array:
        return self.design.root * (self._centred[0] if self.intercept else self.y)

    @cached_property
    @threads_in("slices")
    def spread(self) -> float:
        """The size of y without its offset, which would hide errors. Zero only if y is."""
        varying, whole = length(self.design.root * self._centred[0]), length(self.design.root * self.y)
        # Without an intercept to absorb it, an offset's rounding is in every residual.
        return float(max(varying, 0.0 if self.intercept else 1e-4 * whole) if varying else whole)

    @property
    def residual_floor(self) -> float:
        """The residual vanishes at an exact fit, so the KKT scale never falls below this."""
        return min(self.spread, 1e-2 * max(length(self.target), self.spread))

    @cached_property
    def correlations(self) -> Array:
        return self.design.correlations(self.target)

    def best_level(self, coef: Array) -> float:
        return float(self._centred[1]) if self.intercept else 0.0


class PenalisedSquares(SquaredLoss):
    @property
    def penalty(self) -> Penalty:
        raise NotImplementedError

    def objective(self, values: Values) -> float:
        coef = values["coef"]
        error = self.intercept_error(values, self.best_level(coef))[0]
        residual = self.target - self.design.times(coef) - self.design.root * error
        return float(0.5 * residual @ residual + self.penalty.value(coef))

    def certify(self, values: Values, tol: float) -> Certificate:
        return certify_squares(self, self.penalty, values, tol)


@threads_in("slices")
def certify_squares(data: SquaredLoss, penalty: Penalty, values: Values, tol: float) -> Certificate:
    """The KKT residuals at the answer; then, from its Newton correction, a dual bound and its error."""
    design, coef = data.design, values["coef"]
    norms = design.norms
    spread = data.spread or (penalty.lam / norms.max() if norms.any() else 0.0)
    magnitude = length(data.target) + norms @ np.abs(coef)
    residual = data.target - design.times(coef)
    correlations = design.correlations(residual)
    size = float(max(length(residual), data.residual_floor or spread))

    pull = correlations - penalty.l2 * coef
    conditions = penalty.conditions(coef, pull, norms, size, ROUNDING * magnitude, data.coef_name)
    error, rounding = data.intercept_error(values, data.best_level(coef))
    name, finding = data.intercept_finding(error)
    conditions.append(measure(name, abs(error), size / np.sqrt(design.total), finding, rounding=rounding))

    level_gap = 0.5 * error * (design.total * error - 2 * design.root @ residual) if error else 0.0
    if penalty.l2 and not penalty.has_kinks and design.is_large and spread:
        objective = 0.5 * residual @ residual + level_gap + penalty.value(coef)
        gap, bounds = _by_strong_convexity(data, penalty.l2, pull, length(residual), magnitude)
        gap += level_gap
        found = Certificate.judge(
            [*conditions, duality_gap(gap, objective), *bounds], tol, objective, objective - gap
        )
        if found.ok:
            return found

    def corrected(residual: Array, correlations: Array) -> Correction:
        signs = penalty.signs(coef, correlations - penalty.l2 * coef, norms**2)
        attempts = affordable_attempts(design, signs)
        if any(condition.proven > tol for condition in conditions):
            attempts //= 8  # already refuted: the bound is only for the report
        correction = Correction(design, penalty, coef, correlations, signs)
        correction.to_optimum(length(residual), attempts)
        return correction

    correction = corrected(residual, correlations)
    noise = correction.error_from_rounding(magnitude, length(residual))
    if noise > 1e-2 * tol * spread:
        residual, correlations = design.accurate_residual(data.y, coef)
        correction = corrected(residual, correlations)

    loss = 0.5 * length(residual - design.root * error) ** 2
    objective = loss + penalty.value(coef)
    optimum, dual = coef + correction.step, residual - correction.fit_change
    level_gap = loss - 0.5 * residual @ residual if error else 0.0
    rounding_of_correlations = correction.correlation_rounding(length(residual))
    gap = level_gap + min(
        0.5 * length(residual - factor * dual) ** 2 + penalty_gap
        for factor, penalty_gap in penalty.dual_gaps(
            coef, optimum, correction.correlations, rounding_of_correlations
        )
    )
    moved = correction.fit_change
    improvement = level_gap + residual @ moved - 0.5 * moved @ moved - penalty.change(coef, correction.step)
    improvement -= ROUNDING * (
        magnitude * length(moved) + length(residual) * (norms @ np.abs(correction.step))
    )
    improvement -= design.total * rounding * abs(error)
    best = 0.5 * dual @ dual + penalty.value(optimum)
    exact_fit = best <= 0.5 * (1e7 * EPS * max(magnitude, spread)) ** 2
    scale = max(objective, 0.5 * OBJECTIVE_FLOOR * spread**2 * exact_fit)
    conditions.append(duality_gap(gap, scale, improvement=improvement))
    conditions += distances(data, correction, max(spread, length(dual)), 16 * noise)
    if not spread:
        conditions = [
            replace(c, proven=0.0, doubt="y is zero, so the data give it no scale") for c in conditions
        ]
    return Certificate.judge(conditions, tol, objective, objective - gap)


def _by_strong_convexity(
    data: SquaredLoss, l2: float, pull: Array, residual_norm: float, magnitude: float
) -> tuple[float, list[Condition]]:
    """Bounds on a ridge's gap and errors from its gradient, which spare a factorisation but cannot refute."""
    design, drift = data.design, ROUNDING * magnitude  # the residual's rounding
    slope = length(pull) + ROUNDING * length(design.raw_norms) * residual_norm
    scale, root = max(data.spread, residual_norm), math.sqrt(l2)
    fit, coefs = slope / (2 * root) + drift, design.norms.max() * (slope / l2 + drift / (2 * root))
    return 0.5 * (slope / root + drift) ** 2, [Condition("distance", max(fit, coefs) / scale, 0.0, "")]


def distances(data: Regression, correction: Correction, scale: float, rounding: float) -> list[Condition]:
    """The error in the fit, and in the coefficients as far as the data determine them."""
    fit_error = length(correction.fit_change)
    found = [
        measure("distance", fit_error, scale, "the fit is off", rounding=rounding / correction.condition)
    ]
    if not correction.slid:
        norms, optimum = correction.design.norms, correction.coef + correction.step
        found.append(
            measure(
                "distance",
                norms * np.abs(correction.step),
                np.maximum(norms * np.abs(optimum), scale),
                lambda j: f"{data.coef_name(j)} is {correction.coef[j]:.10g} and should be {optimum[j]:.10g}",
                rounding=rounding,
                doubt=ILL_CONDITIONED,
            )
        )
    return found
