"""Judge an isotonic fit against the optimum that its own pools, or an untrusted solve's, lead to."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from karush.problems.arrays import Array
from karush.problems.certificate import Certificate, Condition, duality_gap, measure
from karush.problems.problem import Values
from karush.problems.qp_correction import Corrected
from karush.problems.qp_scales import Scales
from karush.problems.rounding import EPS, ROUNDING

if TYPE_CHECKING:
    from karush.problems.isotonic import Isotonic


class Optimum(NamedTuple):
    """A fit, less `centre`, that meets the KKT conditions up to `error`."""

    fitted: Array
    error: float
    pressed: Array  # for each pair of neighbouring levels, whether its multiplier is positive


def certify_isotonic(problem: Isotonic, values: Values, tol: float) -> Certificate:
    centre, spread = _centre_and_spread(problem)
    y, fitted, weights = problem.y - centre, values["fitted"] - centre, problem.row_weights
    objective = problem.objective(values)
    levels = (
        values["levels"] - centre
        if "levels" in values
        else None
        if problem.grid
        else problem.ties.first(fitted)
    )
    # A double cannot hold a fit more finely than this.
    spacing = 4 * EPS * abs(centre)
    conditions = [] if levels is None else _feasibility(problem, fitted, levels, spread, spacing)
    optimum = _optimum(problem, y, levels, values.get("hint"), centre)
    if optimum is None or optimum.error > 1e-3 * tol * spread + ROUNDING * problem.span[1]:
        conditions.append(duality_gap(np.inf, 1.0, doubt="its pools do not lead to the optimum"))
        return Certificate.judge(conditions, tol, objective)

    errors = fitted - optimum.fitted
    errors -= np.clip(errors, -spacing, spacing)
    errors *= weights > 0
    scale = np.maximum(np.abs(optimum.fitted), spread)
    residual = y - optimum.fitted
    best = 0.5 * float(weights @ residual**2)
    # The first-order term is the multipliers times the slacks. It vanishes if pools stay level.
    change = 0.5 * weights @ errors**2 - weights @ (residual * (fitted - optimum.fitted))
    blur = (0 if problem.grid is None else spacing) * (weights @ np.abs(residual))
    change -= np.clip(change, -blur, blur)
    rounding = ROUNDING * weights @ ((np.abs(residual) + np.abs(errors)) * scale)
    exact_fit = best <= 0.5 * weights @ (1e7 * EPS * scale) ** 2
    size = max(objective, 0.5e-10 * weights.sum() * spread**2 * exact_fit)
    conditions += [
        measure(
            "distance",
            np.abs(errors),
            scale if spread else 0.0,
            lambda i: (
                f"fitted[{i}] is {values['fitted'][i]:.10g} and should be {optimum.fitted[i] + centre:.10g}"
            ),
            rounding=optimum.error + 16 * spacing,
        ),
        measure(
            "stationarity",
            abs(weights @ errors),
            weights @ scale * bool(spread),
            "the residuals do not sum to zero",
        ),
        measure("dual", optimum.error, spread + problem.span[1], "a pool should be split"),
    ]
    if levels is not None:
        slack = np.where(optimum.pressed, _rises(problem, levels) - spacing, 0.0)
        conditions.append(measure("complementarity", slack, problem.span[1] or spread, "a pool is not level"))
    conditions.append(duality_gap(abs(change), size, improvement=change - rounding))
    if -change - rounding > tol * size > 0:
        finding = f"it is not monotone, which puts the objective {-change:.3g} below the optimum"
        conditions.append(Condition("gap", -change / size, (-change - rounding) / size, finding))
    return Certificate.judge(conditions, tol, objective, best)


def _centre_and_spread(problem: Isotonic) -> tuple[float, float]:
    """A typical y and a typical deviation from it, so that neither an offset nor an outlier hides errors."""
    counted = problem.y if problem.weights is None else problem.y[problem.weights > 0]
    sample = np.unique(counted[:: 1 + len(counted) // 10_000])
    centre = float(sample[len(sample) // 2])
    return centre, max(float(np.median(np.abs(sample - centre))), 1e-6 * problem.span[1]) or abs(centre)


def _rises(problem: Isotonic, levels: Array) -> Array:
    return (
        problem.directions[0] * np.diff(levels)
        if problem.grid is None
        else problem.program.A @ levels.ravel()
    )


def _feasibility(
    problem: Isotonic, fitted: Array, levels: Array, spread: float, spacing: float
) -> list[Condition]:
    expected = problem.ties.spread(levels) if problem.grid is None else problem.interpolation @ levels.ravel()
    cause = "does not equal the level for its x"
    conditions = [
        measure(
            "primal",
            np.abs(fitted - expected) - spacing,
            np.maximum(np.abs(expected), spread) if spread else 0.0,
            lambda i: f"fitted[{i}] {cause}",
            rounding=ROUNDING * problem.span[1],
        )
    ]

    def place(index: int) -> str:
        if problem.x.ndim == 1:
            return f"x = {problem.thresholds[index]:.10g}"
        return f"levels{list(map(int, np.unravel_index(index, levels.shape)))}"

    for axis, direction in enumerate(problem.directions):
        # Against the running maximum, so that many tiny falls count as one large one.
        falls = np.maximum.accumulate(direction * levels, axis=axis) - direction * levels
        scale = np.maximum(np.abs(levels), spread) if spread else 0.0
        conditions.append(
            measure("primal", falls - spacing, scale, lambda k: f"the fit is not monotone at {place(k)}")
        )
    return conditions


def _optimum(
    problem: Isotonic, y: Array, levels: Array | None, hint: Values | None, centre: float
) -> Optimum | None:
    if problem.grid is None:
        proposal = levels if hint is None else hint["levels"]
        assert proposal is not None
        return _pooled(problem, y, proposal)
    program = problem.program
    if hint is not None:
        start = hint["x"], hint["y"]
    elif levels is not None:
        start = problem.standard(levels.ravel() + centre), np.zeros(len(program.l))
    else:
        return None
    best = Corrected(program, *start, Scales.at(program, *start).filled(program, *start), rounds=10)
    if not (best.feasible and best.bounding):
        return None
    fitted = problem.interpolation @ (best.x - 1) * problem.span[1] + (problem.span[0] - centre)
    return Optimum(fitted, ROUNDING * problem.span[1], best.y < -1e-6)


def _pooled(problem: Isotonic, y: Array, proposal: Array) -> Optimum:
    """Give each run of equal levels its mean. By the max-min formula this is the optimum, to within the most
    that any pool's leading rows fall below its mean, its last rows rise above it, or the means decrease."""
    direction = problem.directions[0]
    means, totals = problem.ties.means(direction * y, problem.weights)
    counted = np.arange(len(means)) if totals is None else np.flatnonzero(totals)
    masses = np.ones(len(means)) if totals is None else totals[counted]
    starts = np.flatnonzero(np.diff(proposal[counted], prepend=np.inf))
    lengths = np.diff(starts, append=len(counted))
    shares = masses / np.repeat(np.add.reduceat(masses, starts), lengths)
    pools = np.add.reduceat(shares * means[counted], starts)
    pooled = np.repeat(pools, lengths)
    residual = shares * (means[counted] - pooled)
    leading = _running_means(residual, shares, starts, lengths)
    trailing = _running_means(
        residual[::-1], shares[::-1], (len(counted) - starts - lengths)[::-1], lengths[::-1]
    )
    error = max(-leading.min(), trailing.max(), (np.maximum.accumulate(pools) - pools).max(), 0.0)
    levels, pressed = np.zeros(len(means)), np.zeros(len(means), dtype=bool)
    levels[counted], pressed[counted] = pooled, leading > 1e-6 * problem.span[1]
    return Optimum(direction * problem.ties.spread(levels), float(error), pressed[:-1])


def _running_means(weighted: Array, shares: Array, starts: Array, lengths: Array) -> Array:
    """Within each pool. Both sums return to about zero after each pool, so a light row keeps its digits."""
    ends = starts + lengths - 1
    shares = shares.copy()
    shares[ends] -= 1

    def within(terms: Array) -> Array:
        sums = np.cumsum(terms)
        return sums - np.repeat(np.concatenate([[0.0], sums[ends[:-1]]]), lengths)

    masses = within(shares)
    masses[ends] = 1
    return within(weighted) / np.maximum(masses, EPS**2)
