"""The lasso and ridge regression by first-order methods, on columns scaled to unit length."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from karush.problems.arrays import Array
from karush.problems.solution import Solution
from karush.problems.squares import PenalisedSquares
from karush.reference.first_order import Composite, proximal_descent, subgradient_descent
from karush.reference.run import Run

_WIDEST_GRAM = 300


class _Scaled:
    """The problem in u = lengths·coef. The smooth part has the loss and the l2 penalty."""

    def __init__(self, problem: PenalisedSquares, run: Run) -> None:
        self.problem, self.run = problem, run
        design, penalty = problem.design, problem.penalty
        lengths = np.sqrt(design.norms**2 + penalty.l2)
        self.lengths = np.where(design.norms > 0, lengths, np.inf)  # a zero column's coefficient stays zero
        self.lams, self.ridge = penalty.lam / self.lengths, penalty.l2 / self.lengths**2
        self.lower = -np.inf if penalty.positive else -self.lams
        self.start = np.zeros(design.width) if run.start is None else lengths * run.start["coef"]
        self.linear = problem.correlations / self.lengths
        self.gram, self.step = None, None  # without the Gram matrix, backtracking finds the step
        if design.width <= _WIDEST_GRAM:
            self.gram = design.gram(np.arange(design.width)) / np.outer(self.lengths, self.lengths)
            self.gram += np.diag(self.ridge)
            self.step = 1 / max(float(np.linalg.eigvalsh(self.gram)[-1]), 1.0)
        self.constant = 0.5 * problem.target @ problem.target
        self.composite = Composite(self.smooth, self.gradient, self.shrink, self.penalty, self.gap)

    def residual(self, u: Array) -> Array:
        return self.problem.target - self.problem.design.times(u / self.lengths)

    def smooth(self, u: Array) -> float:
        if self.gram is not None:
            return float(u @ (0.5 * (self.gram @ u) - self.linear) + self.constant)
        residual = self.residual(u)
        return float(0.5 * (residual @ residual + self.ridge @ u**2))

    def gradient(self, u: Array) -> Array:
        if self.gram is not None:
            return self.gram @ u - self.linear
        return self.ridge * u - self.problem.design.correlations(self.residual(u)) / self.lengths

    def penalty(self, u: Array) -> float:
        return float(self.lams @ np.abs(u))

    def shrink(self, u: Array, step: float) -> Array:
        """Soft thresholding."""
        return u - np.minimum(np.maximum(u, step * self.lower), step * self.lams)

    def gap(self, u: Array) -> float:
        """To the dual bound at the residual, shrunk until it is feasible."""
        residual, coef = self.residual(u), u / self.lengths
        correlations = self.problem.design.correlations(residual)
        options = self.problem.penalty.dual_gaps(coef, coef, correlations, np.zeros(len(u)))
        return min(0.5 * (1 - factor) ** 2 * float(residual @ residual) + gap for factor, gap in options)

    def finish(self, u: Array) -> Solution:
        return self.run.finish(self.problem, self.problem.with_best_intercept(u / self.lengths))


def proximal_gradient(problem: PenalisedSquares, run: Run, *, accelerated: bool = False) -> Solution:
    """ISTA or FISTA. For ridge regression the prox does nothing, which leaves gradient descent."""
    scaled = _Scaled(problem, run)
    return scaled.finish(
        proximal_descent(scaled.composite, scaled.start, run, step=scaled.step, accelerated=accelerated)
    )


def projected_gradient(problem: PenalisedSquares, run: Run, *, accelerated: bool = False) -> Solution:
    """The split QP over x = (θ⁺, θ⁻) ≥ 0. H is never formed, since Hx = (g, −g) for g = ΦΦᵀ(θ⁺ − θ⁻)."""
    scaled = _Scaled(problem, run)
    signs = np.array([[1.0], [-1.0]])
    upper = np.array([[math.inf], [0.0 if problem.penalty.positive else math.inf]])
    split = Composite(
        smooth=lambda x: scaled.smooth(x[0] - x[1]) + float(scaled.lams @ (x[0] + x[1])),
        gradient=lambda x: scaled.lams + signs * scaled.gradient(x[0] - x[1]),
        prox=lambda x, step: np.minimum(np.maximum(x, 0.0), upper),
        gap=lambda x: scaled.gap(x[0] - x[1]),
    )
    step = scaled.step and scaled.step / 2  # H's eigenvalues are twice those of ΦΦᵀ
    x = proximal_descent(
        split, split.prox(signs * scaled.start, 1.0), run, step=step, accelerated=accelerated
    )
    return scaled.finish(x[0] - x[1])


def subgradient(problem: PenalisedSquares, run: Run) -> Solution:
    scaled = _Scaled(problem, run)
    least = 0.0 if problem.penalty.positive else -math.inf

    def shortest(u: Array) -> Array:
        gradient = scaled.gradient(u)
        return np.where(u == 0, -scaled.shrink(-gradient, 1.0), gradient + scaled.lams * np.sign(u))

    whole = replace(scaled.composite, gradient=shortest, prox=lambda u, step: np.maximum(u, least))
    return scaled.finish(subgradient_descent(whole, scaled.start, run))
