"""Penalised least squares, of which the lasso and ridge are cases, and its certificate."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from karush.problems.arrays import Array
from karush.problems.certificate import Certificate, Condition, duality_gap, measure
from karush.problems.correction import Correction, affordable_attempts, is_out_of_reach
from karush.problems.penalty import Penalty
from karush.problems.problem import Problem, Values
from karush.problems.regression import Regression
from karush.problems.rounding import EPS, ROUNDING, length
from karush.problems.squared_loss import Residuals, SquaredLoss
from karush.problems.strong_convexity import certified_by_curvature
from karush.problems.threads import blocks, threads_in

# At an exact fit the objective is zero too, and the gap is measured against this share of y's squared spread.
OBJECTIVE_FLOOR = 1e-10
_STACK_ENTRIES = 4_000_000
ILL_CONDITIONED = (
    "the columns are so nearly dependent that rounding could explain it: drop some, or add an l2 penalty"
)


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
    @np.errstate(all="ignore")
    def certify_along(
        self, points: Mapping[int, tuple[Problem, Values]], tol: float
    ) -> dict[int, Certificate]:
        if type(self).certify is not PenalisedSquares.certify:
            return {}
        mine, found = self.penalty, dict[int, Certificate]()
        alike = [
            (key, penalty.lam, values["coef"], values["intercept"])
            for key, (other, values) in points.items()
            if type(other) is type(self)
            and other.design is self.design
            and other.target is self.target
            and ((penalty := other.penalty).l2, penalty.positive) == (mine.l2, mine.positive)
        ]
        # Neighbours share most of their columns, so one factor serves a block of them.
        height = min(34, 1 + _STACK_ENTRIES // sum(self.X.shape))
        for block in blocks(slice(0, len(alike)), height):
            keys, lams, coefs, intercepts = map(np.array, zip(*alike[block], strict=True))
            penalty = replace(mine, lam=lams[:, None])
            residuals = self.residuals(coefs, len(alike))
            passed = certified_by_curvature(self, penalty, coefs, intercepts, residuals, tol)
            found |= {int(keys[k]): certificate for k, certificate in passed.items()}
        return found


@threads_in("slices")
def certify_squares(data: SquaredLoss, penalty: Penalty, values: Values, tol: float) -> Certificate:
    """The KKT residuals at the answer; then, from its Newton correction, a dual bound and its error."""
    design, coef = data.design, values["coef"]
    norms = design.norms
    spread = data.spread or (penalty.lam / norms.max() if norms.any() else 0.0)
    residual = data.target - design.times(coef)
    correlations = design.correlations(residual)
    alone = Residuals(correlations[None], np.array([residual @ residual]), np.empty(0))
    if quick := certified_by_curvature(
        data, penalty, coef[None], np.array([values["intercept"]]), alone, tol
    ):
        return quick[0]
    magnitude = float(data.magnitudes(coef))
    size = float(max(length(residual), data.residual_floor or spread))

    pull = correlations - penalty.l2 * coef
    conditions = penalty.conditions(coef, pull, norms, size, ROUNDING * magnitude, data.coef_name)
    error, rounding = data.intercept_error(values, data.best_level(coef))
    name, finding = data.intercept_finding(error)
    conditions.append(measure(name, abs(error), size / np.sqrt(design.total), finding, rounding=rounding))

    is_refuted = any(condition.proven > tol for condition in conditions)
    is_left = is_refuted and is_out_of_reach(design, penalty, penalty.signs(coef, pull, norms**2))

    def corrected(residual: Array, correlations: Array) -> Correction:
        signs = penalty.signs(coef, correlations - penalty.l2 * coef, norms**2)
        attempts = 0 if is_left else affordable_attempts(design, signs, is_refuted)
        correction = Correction(design, penalty, coef, correlations, signs)
        correction.to_optimum(length(residual), attempts)
        return correction

    correction = corrected(residual, correlations)
    noise = correction.error_from_rounding(magnitude, length(residual))
    drift = ROUNDING * magnitude  # of the residual, which the objective inherits
    if noise > 1e-2 * tol * spread:
        residual, correlations = design.accurate_residual(data.y, coef)
        correction, drift = corrected(residual, correlations), ROUNDING * length(residual)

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
    conditions += [] if is_left else distances(data, correction, max(spread, length(dual)), 16 * noise)
    if not spread:
        conditions = [
            replace(c, proven=0.0, doubt="y is zero, so the data give it no scale") for c in conditions
        ]
    return Certificate.judge(conditions, tol, objective, objective - gap - drift * (length(residual) + drift))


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
