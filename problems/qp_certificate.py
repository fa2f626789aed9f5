"""Judge the claim that a point solves a QP."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from karush.problems.arrays import Array
from karush.problems.certificate import Certificate, Condition, duality_gap, measure
from karush.problems.qp_correction import EXACT, Corrected
from karush.problems.qp_scales import Scales
from karush.problems.rounding import EPS, ROUNDING, ratio
from karush.problems.solution import Solution

if TYPE_CHECKING:
    from karush.problems.qp import QP


def certify_optimal(problem: QP, x: Array, y: Array | None, hint: Solution | None, tol: float) -> Certificate:
    """`hint` is an untrusted solve, which only proposes where to look for a dual bound or a better point."""
    objective = problem.objective({"x": x})
    if not problem.has_objective:
        y = np.zeros(len(problem.l))  # with no objective, multipliers have no scale and no meaning
    starts = [(x, np.zeros(len(problem.l)) if y is None else y)]
    if hint is not None and "x" in hint.values and "y" in hint.values:
        starts = [(x, hint["y"]), (hint["x"], hint["y"])]
    scales = Scales.at(problem, *starts[0])
    conditions = [feasibility(problem, x, scales)]
    if y is not None:
        conditions += _multiplier_conditions(
            problem, x, y, scales if hint is None else Scales.at(problem, x, y)
        )
    size = len(x) + len(problem.l)
    refuted = any(condition.proven > tol for condition in conditions)
    if refuted and size > 500:
        return Certificate.judge(conditions, tol, objective)

    for start in starts:
        sizes = scales if start[0] is x else Scales.at(problem, *start)
        best = Corrected(
            problem, *start, sizes.filled(problem, *start), 3 if refuted else 30 if size < 5000 else 10
        )
        if best.feasible and best.bounding:
            break
    optimal = best.feasible and best.bounding
    if y is None:  # derived multipliers testify only once they are known to be optimal
        derived = _multiplier_conditions(
            problem, x, best.y, Scales.at(problem, x, best.y) if optimal else scales
        )
        conditions += (
            derived
            if optimal
            else [replace(c, proven=0.0, doubt="no multipliers were found") for c in derived]
        )

    gap, bound = _gap(problem, x, best, scales.objective(problem, best.x if optimal else x))
    conditions.insert(1 if y is None else len(conditions), gap)
    if optimal and problem.P is not None:
        conditions += _distances(problem, x, best, scales, is_local=start[0] is x)
    return Certificate.judge(conditions, tol, objective, objective - problem.sense * bound)


def feasibility(problem: QP, x: Array, scales: Scales) -> Condition:
    violations = problem.violations(x)

    def finding(row: int) -> str:
        level = (problem.A @ x)[row]
        side, bound = (
            ("above its upper", problem.u[row])
            if level > problem.u[row]
            else ("below its lower", problem.l[row])
        )
        return f"{problem.row_name(row)} is {level:.10g}, {side} bound {bound:.10g}"

    return _measure("primal", violations, scales.rows, problem.row_terms(x), finding)


def _measure(name: str, residual: Array, scale: Array, terms: Array, finding: Any) -> Condition:
    """Where the data give no scale, a residual still holds if it is small beside its own terms."""
    unscaled = (scale == 0) & (residual > EXACT * terms)
    return measure(
        name, residual, np.where(unscaled, 0.0, np.maximum(scale, terms)), finding, rounding=ROUNDING * terms
    )


def _multiplier_conditions(problem: QP, x: Array, y: Array, scales: Scales) -> list[Condition]:
    scales = scales.with_floor(1e-4 * scales.objective(problem, x))
    residual = problem.stationarity(x, y)
    terms = (problem.kkt_magnitudes @ np.abs(np.concatenate([x, y])))[: len(x)]
    level, pressed = problem.A @ x, np.where(y > 0, problem.u, problem.l)
    absent = np.isinf(pressed)
    slack = np.where(
        absent | (problem.l == problem.u),
        0.0,
        np.maximum(np.sign(y) * (np.where(absent, 0, pressed) - level), 0),
    )
    weight = np.minimum(ratio(np.abs(y), scales.y), 1.0)

    def side(row: int) -> str:
        return f"{problem.row_name(row)} has y = {y[row]:.6g}, but its {'upper' if y[row] > 0 else 'lower'} bound"

    return [
        measure("dual", np.abs(y) * absent, scales.y, lambda i: f"{side(i)} is infinite"),
        _measure(
            "stationarity",
            np.abs(residual),
            scales.gradient,
            terms,
            lambda j: (
                f"{problem.variable_name(j)} is not stationary: Px + q + Aᵀy is {residual[j]:.3g} there"
            ),
        ),
        _measure(
            "complementarity",
            weight * slack,
            np.where(scales.rows > 0, np.maximum(scales.rows, slack), 0.0),
            problem.row_terms(x),
            lambda i: f"{side(i)} is {slack[i]:.3g} away",
        ),
    ]


def _gap(problem: QP, x: Array, best: Corrected, scale: float) -> tuple[Condition, float]:
    """The condition, and how far the dual bound is below the objective.

    A point that breaks the constraints slightly can lie far below the optimum. So the bound counts only
    beside a corrected point that is feasible, and the gap counts in both directions.
    """
    step = x - best.x
    change = step @ (problem.q + problem.curved(x + best.x) / 2)
    rounding = ROUNDING * np.abs(step) @ (np.abs(problem.q) + best.gradient_terms)
    pressed = np.where(best.y > 0, problem.u, np.where(best.y < 0, problem.l, 0.0))
    slack = best.y @ (pressed - problem.A @ best.x)
    charge = (np.abs(best.dual_residual) + EPS * best.gradient_terms) @ np.abs(best.x)
    below = float(change + slack + charge) if best.bounding else np.nan
    improvement = change - rounding - abs(slack) if best.feasible else 0.0
    if not best.bounding:
        return duality_gap(
            np.inf, scale, improvement=improvement, doubt="no dual-feasible multipliers were found"
        ), below
    deficit = -below - rounding
    if deficit > 0 and scale > 0 and best.feasible:
        finding = f"small violations put the objective {deficit:.3g} below the optimum"
        return Condition("gap", (abs(change) + abs(slack) + charge) / scale, deficit / scale, finding), below
    if not best.feasible:
        return duality_gap(
            np.inf, scale, doubt="no feasible point was found nearby to price its violations"
        ), below
    if scale == 0 and abs(change) + abs(slack) + charge <= EXACT * (
        np.abs(x) @ (np.abs(problem.q) + best.gradient_terms)
    ):
        return duality_gap(0.0, 0.0), below
    return duality_gap(abs(change) + abs(slack) + charge, scale, improvement=improvement), below


def _distances(problem: QP, x: Array, best: Corrected, scales: Scales, is_local: bool) -> list[Condition]:
    """Every optimum has the same Px, and the nearest one gives the error in each curved variable."""
    curved = problem.curvatures > 0
    # A corrected point that began elsewhere may be another optimum. Stationarity has compared their Px.
    is_apart = not is_local and np.any(problem.kkt_magnitudes.P.sum(axis=0) > problem.curvatures)
    start = x if is_apart else best.x
    weak, curvature = best.weak_error(start)
    error = x - start + weak
    # Rounding the gradient's terms can move the optimum along any step that has less energy than it is worth.
    is_explained = error @ problem.curved(error) <= 4 * EPS * (np.abs(error) @ best.gradient_terms)
    return [
        measure(
            "distance",
            np.abs(error) * curved,
            np.where(
                scales.x > 0,
                np.maximum(scales.x, np.abs(best.x)),
                np.abs(best.x) * (np.abs(error) < np.abs(best.x) / 2),
            ),
            lambda j: f"{problem.variable_name(j)} is {x[j]:.10g} and should be {x[j] - error[j]:.10g}",
            rounding=np.inf if is_explained or is_apart else ROUNDING / curvature * scales.x,
            doubt="P is so nearly singular that rounding could explain it",
        )
    ]
