"""Judge an isotonic fit against the optimum that its own pools, or an untrusted solve's, lead to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from karush.problems.arrays import Array
from karush.problems.certificate import Certificate, Condition, duality_gap, measure
from karush.problems.isotonic_blocks import in_blocks
from karush.problems.isotonic_pools import Optimum, pooled
from karush.problems.median import median
from karush.problems.problem import Values
from karush.problems.qp_correction import Corrected
from karush.problems.qp_scales import Scales
from karush.problems.rounding import EPS, ROUNDING

if TYPE_CHECKING:
    from karush.problems.isotonic import Isotonic


def certify_isotonic(problem: Isotonic, values: Values, tol: float) -> Certificate:
    centre, spread = _centre_and_spread(problem)
    objective, levels = problem.objective(values), values.get("levels")
    if levels is None and problem.grid is None:
        levels = problem.ties.first(values["fitted"])
    # A double cannot hold a fit more finely than this.
    spacing = 4 * EPS * abs(centre)
    conditions = []
    if levels is not None:
        conditions += _feasibility(problem, values["fitted"], levels, centre, spread, spacing)
    optimum = _optimum(problem, levels, values.get("hint"), centre)
    if optimum is None or optimum.error > 1e-3 * tol * spread + ROUNDING * problem.span[1]:
        conditions.append(duality_gap(np.inf, 1.0, doubt="its pools do not lead to the optimum"))
        return Certificate.judge(conditions, tol, objective)

    def compare(rows: slice) -> tuple[Condition, Array]:
        given, best = values["fitted"][rows], optimum.fitted[rows]
        weights = np.ones(len(best)) if problem.weights is None else problem.weights[rows]
        apart, residual = given - centre - best, problem.y[rows] - centre - best
        errors = (apart - apart.clip(-spacing, spacing)) * (weights > 0)
        sizes, scale = np.abs(errors), np.maximum(np.abs(best), spread)
        distance = measure(
            "distance",
            sizes,
            scale if spread else 0.0,
            lambda i: f"fitted[{rows.start + i}] is {given[i]:.10g} and should be {best[i] + centre:.10g}",
            rounding=optimum.error + 16 * spacing,
        )
        pulls, reach = weights * residual, weights * scale
        # The first-order term is the multipliers times the slacks. It vanishes if pools stay level.
        change = 0.5 * (weights * errors) @ errors - pulls @ apart
        misfit = np.abs(residual)
        sums = [pulls @ residual / 2, change, weights @ misfit, reach @ misfit + reach @ sizes]
        return distance, np.array([*sums, reach @ scale, reach.sum(), weights @ errors, weights.sum()])

    distances, sums = zip(*in_blocks(compare, len(problem.y), 20), strict=True)
    best, change, misfit, terms, squares, reach, imbalance, weight = np.sum(sums, axis=0).tolist()
    blur, rounding = (0 if problem.grid is None else spacing) * misfit, ROUNDING * terms
    change -= min(max(change, -blur), blur)
    exact_fit = best <= 0.5 * (1e7 * EPS) ** 2 * squares
    size = max(objective, 0.5e-10 * weight * spread**2 * exact_fit)
    conditions += [
        _worst(distances),
        measure("stationarity", abs(imbalance), reach * bool(spread), "the residuals do not sum to zero"),
        measure("dual", optimum.error, spread + problem.span[1], "a pool should be split"),
    ]
    if levels is not None:
        slack = _rises(problem, levels, centre).max(where=optimum.pressed, initial=0.0) - spacing
        conditions.append(measure("complementarity", slack, problem.span[1] or spread, "a pool is not level"))
    conditions.append(duality_gap(abs(change), size, improvement=change - rounding))
    if -change - rounding > tol * size > 0:
        finding = f"it is not monotone, which puts the objective {-change:.3g} below the optimum"
        conditions.append(Condition("gap", -change / size, (-change - rounding) / size, finding))
    return Certificate.judge(conditions, tol, objective, best)


def _worst(conditions: Sequence[Condition]) -> Condition:
    """One condition from its measures on each block."""
    worst = max(conditions, key=lambda each: (each.proven, each.value))
    return worst if len(conditions) == 1 else replace(worst, value=max(each.value for each in conditions))


def _centre_and_spread(problem: Isotonic) -> tuple[float, float]:
    """A typical y and a typical deviation from it, so that neither an offset nor an outlier hides errors."""
    counted = problem.y if problem.weights is None else problem.y[problem.weights > 0]
    sample = np.sort(counted[:: 1 + len(counted) // 10_000])
    sample = sample[np.concatenate([[True], sample[1:] != sample[:-1]])]
    centre = float(sample[len(sample) // 2])
    return centre, max(float(median(np.abs(sample - centre))), 1e-6 * problem.span[1]) or abs(centre)


def _rises(problem: Isotonic, levels: Array, centre: float) -> Array:
    if problem.grid is not None:
        return problem.program.A @ (levels.ravel() - centre)
    return levels[1:] - levels[:-1] if problem.directions[0] > 0 else levels[:-1] - levels[1:]


def _feasibility(
    problem: Isotonic, fitted: Array, levels: Array, centre: float, spread: float, spacing: float
) -> list[Condition]:
    if problem.grid is None:
        expected, shift = problem.ties.spread(levels), centre
    else:
        expected, shift = problem.interpolation @ (levels.ravel() - centre), 0.0

    def mismatch(rows: slice) -> Condition:
        wanted = expected[rows] - shift
        return measure(
            "primal",
            np.abs(fitted[rows] - centre - wanted) - spacing,
            np.maximum(np.abs(wanted), spread) if spread else 0.0,
            lambda i: f"fitted[{rows.start + i}] does not equal the level for its x",
            rounding=ROUNDING * problem.span[1],
        )

    def place(index: int) -> str:
        if problem.x.ndim == 1:
            return f"x = {problem.thresholds[index]:.10g}"
        return f"levels{list(map(int, np.unravel_index(index, levels.shape)))}"

    conditions = [_worst(in_blocks(mismatch, len(fitted), 4))]
    for axis, direction in enumerate(problem.directions):
        along = levels.swapaxes(0, axis)[:: int(direction)]
        if (along[1:] >= along[:-1]).all():
            continue
        # Against the running maximum, so that many tiny falls count as one large one.
        rising = direction * (levels - centre)
        falls = np.maximum.accumulate(rising, axis=axis) - rising
        scale = np.maximum(np.abs(rising), spread) if spread else 0.0
        conditions.append(
            measure("primal", falls - spacing, scale, lambda k: f"the fit is not monotone at {place(k)}")
        )
    return conditions


def _optimum(problem: Isotonic, levels: Array | None, hint: Values | None, centre: float) -> Optimum | None:
    if problem.grid is None:
        proposal = levels if hint is None else hint["levels"]
        assert proposal is not None
        return pooled(problem, proposal, centre)
    program = problem.program
    if hint is not None:
        start = hint["x"], hint["y"]
    elif levels is not None:
        start = problem.standard(levels.ravel()), np.zeros(len(program.l))
    else:
        return None
    best = Corrected(program, *start, Scales.at(program, *start).filled(program, *start), rounds=10)
    if not (best.feasible and best.bounding):
        return None
    fitted = problem.interpolation @ (best.x - 1) * problem.span[1] + (problem.span[0] - centre)
    return Optimum(fitted, ROUNDING * problem.span[1], best.y < -1e-6)
