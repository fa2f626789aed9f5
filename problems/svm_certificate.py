"""Judge an SVM answer against the exact KKT point that Newton steps reach from its multipliers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.linalg import norm

from karush.problems.arrays import Array
from karush.problems.certificate import Certificate, Condition, duality_gap, measure
from karush.problems.median import median
from karush.problems.problem import Values
from karush.problems.rounding import EPS, ROUNDING
from karush.problems.svm_faces import LARGEST_FACE, Face

if TYPE_CHECKING:
    from karush.problems.svm import SVM

_GROWTH = 100  # how far a residual at the free rows may grow on its way to the others


def certify_optimal(problem: SVM, values: Values, tol: float) -> Certificate:
    """`values["witness"]`, if there, holds untrusted multipliers to correct in place of the answer's."""
    scores, objective = problem.scores(values), problem.objective(values)
    rounding = _score_rounding(problem, values)
    conditions = _feasibility(problem, values, scores, rounding)
    start = values.get("witness", values.get("alpha"))
    if start is None or any(condition.proven > tol for condition in conditions):
        return Certificate.judge([*conditions, duality_gap(np.inf, 1.0)], tol, objective)
    best = Face(problem, start)
    size = len(best.free)
    best.descend(range(int(min(max(2e10 / size**3, 3), 40))))
    error = _error(problem, best)
    scale = score_scale(problem, best.values(), best.scores)
    if not error <= max(1e-3 * tol * scale.min(), 8 * best.noise()[problem.counted].max()) and not (
        size > LARGEST_FACE and error <= 1e-2 * tol * scale.min()
    ):
        doubt = "no exact solution was found near these multipliers"
        return Certificate.judge([*conditions, duality_gap(np.inf, 1.0, doubt=doubt)], tol, objective)
    error += problem.score_rounding(best.values())[problem.counted].max()
    conditions += _distances(problem, values, scores, best, scale, error, rounding)
    if "alpha" in values:
        conditions += _multipliers(problem, values, best, scale, error)
    bound = float(np.abs(best.signed).sum() - problem.squared_norm(best.values(), best.scores) / 2)
    # Stretching an answer by tol clears shortfalls of that size, which a large C would magnify.
    margins = problem.signs * (scores + problem.level(values))
    slack = problem.level_rounding(values)
    stretch = 1 / np.min(margins + slack, where=margins + slack > 1 - tol, initial=1.0) + ROUNDING
    stretched = stretch**2 * problem.squared_norm(values, scores) / 2
    gap = min(objective, stretched + problem.loss(1 - stretch * (margins + slack))) - bound
    # To refute, every margin gets the benefit of its rounding, since a row that it tips over costs C.
    blur = rounding + _offset_rounding(problem, rounding)
    least = min(objective, stretched + problem.loss(1 - stretch * (margins + slack + blur)))
    unsure = (_GROWTH * error + slack + blur[problem.counted].max()) * np.abs(best.signed).sum()
    conditions.append(duality_gap(gap, bound, improvement=least - bound - unsure))
    return Certificate.judge(conditions, tol, objective, bound)


def score_scale(problem: SVM, values: Values, scores: Array) -> Array:
    """The margin's unit, or the scores' range if less; for a far row, its own score."""
    counted = scores[problem.counted]
    alpha = values["alpha"] if "alpha" in values else problem.upper.clip(max=1e70)
    terms = problem.space.terms(alpha)[problem.counted].max()
    unit = min(1.0, max(np.ptp(counted), 0.1 * min(1.0, terms))) or 1.0
    return np.maximum(unit, np.abs(scores - median(counted)))


def _score_rounding(problem: SVM, values: Values) -> Array:
    rounding = problem.score_rounding(values)
    if "coef" in values and "alpha" in values:
        derived = problem.space.coef(problem.signs * values["alpha"])
        if np.array_equal(derived, values["coef"]):  # then it holds no more digits than alpha does
            return rounding + EPS * problem.space.terms(values["alpha"])
    return rounding


def _error(problem: SVM, best: Face) -> float:
    """The corrected point's own KKT residual, in scores: infinite unless it is dual feasible."""
    alpha = np.abs(best.signed)
    feasible = best.ray is None and abs(best.signed.sum()) <= 1e-11 * alpha.sum()
    if best.coef is not None:
        drift = np.abs(best.coef - problem.space.coef(best.signed))
        terms = abs(problem.space.rows).T @ alpha
        feasible = feasible and bool(np.all(drift <= 1e-10 * terms + 1e-12 * norm(best.coef)))
    return float(best.violations().max()) if feasible else np.inf


def _feasibility(problem: SVM, values: Values, scores: Array, rounding: Array) -> list[Condition]:
    conditions = []
    if "alpha" in values:
        alpha, upper = values["alpha"], problem.upper
        balance = problem.signs @ alpha
        conditions += [
            measure(
                "dual",
                np.maximum(-alpha, alpha - upper),
                np.abs(alpha).max(),
                lambda i: f"alpha[{i}] is {alpha[i]:.6g}, outside [0, {upper[i]:g}]",
            ),
            measure("dual", abs(balance), np.abs(alpha).sum(), f"Σ tᵢ·alphaᵢ is {balance:.3g}, not zero"),
        ]
    if problem.is_hard:
        margins = problem.signs * (scores + problem.level(values))
        conditions.append(
            measure(
                "primal",
                (1 - margins - problem.level_rounding(values)) * (problem.upper > 0),
                1.0,
                lambda i: f"row {i} has a margin of {margins[i]:.9g}, below 1",
                rounding=rounding,
            )
        )
    return conditions


def _distances(
    problem: SVM, values: Values, scores: Array, best: Face, scale: Array, error: float, rounding: Array
) -> list[Condition]:
    counted = problem.counted
    shift = float(median((scores - best.scores)[counted]))
    apart = np.abs(scores - best.scores - shift)
    low, high = problem.best_levels(best.scores)
    level = problem.level(values) + shift
    outside = level - min(max(level, low), high)
    doubt = "the scores' terms cancel beyond double precision: lower C or rescale X"
    conditions = [
        measure(
            "distance",
            (apart + error) * (problem.upper > 0),
            scale,
            lambda i: f"row {i}'s decision value is {apart[i]:.3g} from the optimal one",
            rounding=_GROWTH * error + rounding,
            doubt=doubt,
        ),
        measure(
            "distance",
            abs(outside) - problem.level_rounding(values),
            max(1.0, abs(low + float(median(best.scores[counted])))),
            f"the intercept is {outside:.3g} from the optimal ones",
            rounding=_GROWTH * error + rounding[counted].max() + _offset_rounding(problem, rounding),
        ),
    ]
    if best.coef is not None:
        radius = np.sqrt(problem.space.diagonal[counted].max()) or np.inf
        wrong = np.abs(values["coef"] - best.coef)
        conditions.append(
            measure(
                "distance",
                wrong,
                max(float(norm(best.coef)), scale.min() / radius) or np.sqrt(np.abs(best.signed).sum()),
                lambda j: f"{problem.coef_name(j)} is {wrong[j]:.3g} from the optimal one",
                rounding=(_GROWTH * error + rounding[counted].max()) / radius,
                doubt=doubt,
            )
        )
    return conditions


def _offset_rounding(problem: SVM, rounding: Array) -> float:
    """The rounding of coef, carried from the rows out to the origin."""
    radius = np.sqrt(problem.space.diagonal.max())
    return (
        float(rounding.max() * norm(problem.space.centre) / radius) if problem.is_linear and radius else 0.0
    )


def _multipliers(problem: SVM, values: Values, best: Face, scale: Array, error: float) -> list[Condition]:
    """alpha need not be unique: any that gives the optimal w and is complementary to its margins is right."""
    alpha, upper = values["alpha"], problem.upper
    beyond = -problem.signs * best.pulls()
    room = np.where(beyond > 0, alpha, upper - alpha) / np.abs(best.signed).max()
    conditions = [
        measure(
            "complementarity",
            np.minimum(room, (np.abs(beyond) - 2 * error) / scale),
            1.0,
            lambda i: f"alpha[{i}] is {alpha[i]:.6g}, but the row's optimal margin is {1 + beyond[i]:.9g}",
        )
    ]
    if problem.is_linear:
        residual = np.abs(values["coef"] - problem.space.coef(problem.signs * alpha))
        terms = np.sqrt(problem.space.diagonal) @ np.abs(alpha) + norm(values["coef"])
        conditions.append(
            measure(
                "stationarity",
                residual,
                terms if problem.space.diagonal[problem.counted].any() else np.inf,
                lambda j: f"{problem.coef_name(j)} differs from Σ tᵢ·alphaᵢ·xᵢ by {residual[j]:.3g}",
            )
        )
    return conditions
