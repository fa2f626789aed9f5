"""L1-penalised logistic regression and its certificate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.linalg import norm
from scipy.special import kl_div

from karush.problems import arrays
from karush.problems.arrays import Array
from karush.problems.certificate import Certificate, duality_gap, measure
from karush.problems.correction import Correction, affordable_attempts, is_out_of_reach
from karush.problems.design import Design
from karush.problems.errors import InputError
from karush.problems.penalty import Penalty
from karush.problems.problem import Values
from karush.problems.regression import Regression
from karush.problems.rounding import EPS, ROUNDING
from karush.problems.threads import threads_in


def expit(scores: Array) -> Array:
    """SciPy's formula, through NumPy's exponential, which takes several entries at once."""
    odds = np.exp(np.minimum(-scores, 709.0))
    odds += 1.0
    return np.reciprocal(odds, out=odds)


class LogisticLasso(Regression):
    """Minimise Σ wᵢ log(1 + exp(−yᵢ(xᵢ·coef + intercept))) + lam‖coef‖₁.

    Any two labels will do: `y` holds them as ±1, and `classes` says which is which.
    """

    lam: float
    classes: Array

    def __init__(
        self,
        X: Any,
        y: Any,
        lam: float,
        *,
        intercept: bool = True,
        weights: Any = None,
        names: Sequence[str] | None = None,
    ) -> None:
        signs, classes = arrays.two_labels("y", y, self._store_data(X, intercept, weights, names))
        self._store(y=signs, classes=classes, lam=arrays.number("lam", lam, minimum=0))
        if self.intercept and np.ptp(signs if self.weights is None else signs[self.weights > 0]) == 0:
            raise InputError(
                "y has only one class among the rows that count, so the best intercept is infinite"
            )

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"y": self.classes[(self.y > 0).astype(int)]}

    @property
    def penalty(self) -> Penalty:
        return Penalty(self.lam)

    @property
    def lam_max(self) -> float:
        """The least lam at which every coefficient is zero."""
        scores = np.full(len(self.y), self.best_level(np.zeros(self.X.shape[1])))
        return float(np.abs(self.correlations(scores)).max())

    def loss(self, scores: Array) -> float:
        losses = np.log1p(np.exp(-np.abs(scores))) - np.minimum(self.y * scores, 0.0)  # logaddexp is slower
        return float(self.design.weights @ losses)

    def correlations(self, scores: Array) -> Array:
        """Minus the loss's gradient in the coefficients."""
        return self.design.correlations(self.design.root * self.y * expit(-self.y * scores))

    def best_level(self, coef: Array) -> float:
        return self._level_for(self.design.centred_times(coef)) if self.intercept else 0.0

    def _level_for(self, scores: Array) -> float:
        """Newton's method on the one free number, kept inside a bracket."""
        if not self.intercept:
            return 0.0
        weights = self.design.weights
        level = float(np.log(weights[self.y > 0].sum() / weights[self.y < 0].sum()))
        low, high = level - scores.max() - 1, level - scores.min() + 1
        for _ in range(200):
            misfit = expit(-self.y * (scores + level))
            pull, curve = weights @ (self.y * misfit), weights @ (misfit * (1 - misfit))
            if abs(pull) <= 4 * EPS * (weights @ misfit + curve * abs(level)):
                break
            low, high = (level, high) if pull > 0 else (low, level)
            inside = (low - level) * curve < pull < (high - level) * curve
            level = level + pull / curve if inside else (low + high) / 2
        return float(level)

    def objective(self, values: Values) -> float:
        coef = values["coef"]
        scores = self.design.centred_times(coef) + (values["intercept"] + self.design.mean @ coef)
        return self.loss(scores) + self.penalty.value(coef)

    def predict(self, values: Values, X: Any) -> Array:
        return self.classes[(super().predict(values, X) > 0).astype(int)]

    def remarks(self, values: Values) -> list[str]:
        return [*super().remarks(values), f"a positive score predicts {self.classes[1]}"]

    @threads_in("slices")
    def certify(self, values: Values, tol: float) -> Certificate:
        """Log-odds have no units, so errors in the intercept and the scores are absolute."""
        design, coef = self.design, values["coef"]
        scores = design.centred_times(coef)
        level = self._level_for(scores)
        error, rounding = self.intercept_error(values, level)
        scores = scores + level
        objective = self.loss(scores + error) + self.penalty.value(coef)
        score_rounding = ROUNDING * (1 + design.norms @ np.abs(coef) / np.sqrt(design.total))

        model = Quadratic(self, scores, np.arange(design.width))
        misfit = float(norm(design.root * model.misfit))
        # Measured against the curvature at the answer, a coefficient's step is Newton's own.
        conditions = self.penalty.conditions(
            coef,
            model.correlations,
            model.design.norms,
            float(norm(model.residual)),
            score_rounding * misfit,
            self.coef_name,
        )
        name, finding = self.intercept_finding(error)
        conditions.append(measure(name, abs(error), 1.0, finding, rounding=rounding + score_rounding))

        refuted = any(condition.proven > tol for condition in conditions)
        signs = self.penalty.signs(coef, model.correlations, model.design.norms**2)
        if refuted and is_out_of_reach(design, self.penalty, signs):
            idle = Correction(model.design, self.penalty, coef, model.correlations, signs)
            gap = self._gap(coef, scores + error, coef, idle, model)
            return Certificate.judge(
                [*conditions, duality_gap(gap, objective)], tol, objective, objective - gap
            )
        optimum, best_scores, correction, model = self._corrected(coef, model, refuted)
        best = self.loss(best_scores) + self.penalty.value(optimum)
        gap = self._gap(coef, scores + error, optimum, correction, model)
        improvement = objective - best - (score_rounding + rounding) * objective
        separable = self.lam == 0 and np.all((self.y * best_scores > 0) | (design.weights == 0))
        doubt = "the classes can be separated, so with lam = 0 there is no optimum: use lam > 0"
        if separable:
            return Certificate(
                "refuted", doubt, tol, objective, 0.0, (*conditions, duality_gap(objective, objective))
            )
        conditions.append(duality_gap(gap, objective, improvement=improvement))

        rms = design.norms / np.sqrt(design.total)
        noise = correction.error_from_rounding(0.0, float(norm(model.residual))) / np.sqrt(
            model.design.total or 1.0
        )
        size = max(1.0, float(norm(design.root * best_scores)) / np.sqrt(design.total))
        moved = norm(design.root * (best_scores - scores)) / np.sqrt(design.total)
        conditions.append(
            measure("distance", moved, size, "the scores are off", rounding=score_rounding + noise)
        )
        errors = rms * np.abs(optimum - coef)

        def misplaced(j: int) -> str:
            if errors[j] < noise / 4:
                return "the data do not fix the coefficients to this accuracy"
            return f"{self.coef_name(j)} is {coef[j]:.10g} and should be {optimum[j]:.10g}"

        if not correction.slid:
            conditions.append(
                measure(
                    "distance",
                    np.maximum(errors, noise / 4),
                    np.maximum(rms * np.abs(optimum), size),
                    misplaced,
                    rounding=16 * noise + correction.condition * score_rounding,
                    doubt="the columns are so nearly dependent that rounding could explain it",
                )
            )
        return Certificate.judge(conditions, tol, objective, objective - gap)

    def _corrected(
        self, coef: Array, model: Quadratic, is_refuted: bool
    ) -> tuple[Array, Array, Correction, Quadratic]:
        """Newton corrections, repeated while they are too long for the quadratic model to hold."""
        for remaining in reversed(range(1 if is_refuted else 8)):
            signs = self.penalty.signs(coef, model.correlations, model.design.norms**2)
            correction = Correction(model.design, self.penalty, coef, model.correlations, signs)
            correction.to_optimum(
                float(norm(model.residual)), affordable_attempts(model.design, signs, is_refuted)
            )
            change = model.score_change(correction.step)
            longest = np.abs(change[self.design.weights > 0]).max()
            damping = 1 / max(longest, 1.0)
            coef, scores = coef + damping * correction.step, model.scores + damping * change
            if longest < 1e-4 or not remaining:
                break
            model = Quadratic(self, scores, model.columns)
        return coef, scores, correction, model

    def _gap(
        self, coef: Array, scores: Array, optimum: Array, correction: Correction, model: Quadratic
    ) -> float:
        """The dual point is the misfit as the quadratic model predicts it after the correction."""
        weights = self.design.weights
        dual = model.misfit - self.y * model.curve * model.score_change(correction.step)
        correlations = correction.correlations
        if not np.all(((dual >= 0) & (dual <= 1)) | (weights == 0)):
            if self.intercept and abs(weights @ (self.y * model.misfit)) > ROUNDING * (
                weights @ model.misfit
            ):
                return self.loss(scores) + self.penalty.value(coef)  # the bound is zero
            dual, correlations = model.misfit, model.correlations
        rounding = correction.correlation_rounding(float(norm(model.residual)))
        gaps = []
        for factor, penalty_gap in self.penalty.dual_gaps(coef, optimum, correlations, rounding):
            alpha, margins = np.clip(factor * dual, 0, 1), self.y * scores
            divergence = kl_div(alpha, np.maximum(expit(-margins), 1e-300)) + kl_div(
                1 - alpha, np.maximum(expit(margins), 1e-300)
            )
            underflow = np.maximum(np.abs(margins) - 690, 0) * np.where(margins > 0, alpha, 1 - alpha)
            gaps.append(weights @ (divergence + underflow) + penalty_gap)
        return float(min(gaps))


@dataclass
class Quadratic:
    """The loss's second-order model at `scores`, over some columns: ½‖residual − design·step‖²."""

    problem: LogisticLasso
    scores: Array
    columns: Array

    def __post_init__(self) -> None:
        problem = self.problem
        margins = problem.y * self.scores
        self.misfit = expit(-margins)
        # A badly misclassified row has almost no curvature, and would get an infinite working response.
        fit = np.maximum(expit(margins), 1e-10)
        self.curve = np.maximum(self.misfit, 1e-200) * fit
        stored = problem.design.stored
        block = stored if len(self.columns) == stored.shape[1] else stored[:, self.columns]
        self.design = Design(block, problem.design.weights * self.curve, problem.intercept)
        self.design.raw_norms *= np.maximum(problem.design.offset_ratios[self.columns], 1.0)
        response = problem.y / fit
        self.level_change = self.design.weights @ response / self.design.total if problem.intercept else 0.0
        self.residual = self.design.root * (response - self.level_change)

    @cached_property
    def correlations(self) -> Array:
        return self.design.correlations(self.residual)

    def score_change(self, step: Array) -> Array:
        """With the intercept moved to its best value in the model."""
        return self.design.centred_times(step) + self.level_change
