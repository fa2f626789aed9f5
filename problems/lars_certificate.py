"""Judge a whole path, a stretch of knots at a time.

Coefficients and correlations are both linear between knots, so the conditions hold along a segment if they hold at
its ends and inside each part on which the signs are constant.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from karush.problems.arrays import Array
from karush.problems.certificate import Certificate, Condition, measure
from karush.problems.penalty import Penalty
from karush.problems.problem import Values
from karush.problems.rounding import ROUNDING, length, ratio
from karush.problems.squared_loss import SquaredLoss
from karush.problems.squares import certify_squares
from karush.problems.strong_convexity import certified_by_curvature
from karush.problems.threads import blocks, in_slices, threads_in

_STRETCH_ENTRIES, _FEWEST_KNOTS = 1 << 17, 96


@threads_in("slices")
def certify_path(
    data: SquaredLoss, values: Values, tol: float, *, lasso: bool, positive: bool
) -> Certificate:
    knots, lams, norms = values["coefs"], values["lams"], data.design.norms
    reached = None if lasso else np.maximum.accumulate(np.abs(knots))
    height = max(_FEWEST_KNOTS, _STRETCH_ENTRIES // data.design.width)
    starts = range(0, max(len(knots) - 1, 1), height)

    def judge(part: slice) -> list[tuple[list[Condition], Array]]:
        stretches = (
            _Stretch(data, values, slice(k, k + height + 1), reached, positive) for k in starts[part]
        )
        return [(stretch.conditions(), stretch.quick_measures()) for stretch in stretches]

    judged = [each for part in in_slices(judge, len(starts), knots.size) for each in part]
    conditions = [
        measure("stationarity", norms * np.abs(knots[0]), data.spread, "the path does not start from zero"),
        *(condition for found, _ in judged for condition in found),
    ]
    end = certify_squares(data, Penalty(0.0, positive=positive), data.with_best_intercept(knots[-1]), tol)
    conditions += _prefixed(end.conditions, "the path must end at least squares, but there")
    if lasso and not any(condition.proven > tol for condition in conditions):
        positions, gaps, errors = np.hstack([measures for _, measures in judged])
        # The full certificate goes wherever the quick gap is open, and to the least exact points.
        doubtful = np.union1d(np.flatnonzero(~(gaps <= tol)), np.argsort(-errors)[:3])
        for point, full in zip(
            doubtful, _full_certificates(data, values, positions[doubtful], positive, tol), strict=True
        ):
            lam = along(lams, positions[point : point + 1])[0]
            conditions += _prefixed(full.conditions, _place(positions[point], lam))
            gaps[point] = 0.0
            if full.verdict == "refuted":
                break
        else:
            conditions.append(Condition("gap", float(gaps.max(initial=0.0)), 0.0, "the gap is open"))
    claim = "the lasso's optimality conditions" if lasso else "the equal-correlation conditions"
    success = f"{claim} hold within {tol:g} at and between all {len(knots)} knots"
    return Certificate.judge(conditions, tol, end.objective, end.bound, success=success)


def _full_certificates(
    data: SquaredLoss, values: Values, positions: Array, positive: bool, tol: float
) -> Iterator[Certificate]:
    """The lasso's, at these positions along the path."""
    for block in blocks(slice(0, len(positions)), 32):
        lams, coefs = (
            np.maximum(along(values["lams"], positions[block]), 0),
            along(values["coefs"], positions[block]),
        )
        intercepts = data.best_level(coefs) - coefs @ data.design.mean
        penalty, residuals = (
            Penalty(lams[:, None], positive=positive),
            data.residuals(coefs, len(values["lams"])),
        )
        passed = certified_by_curvature(data, penalty, coefs, intercepts, residuals, tol)
        for k, (lam, coef) in enumerate(zip(lams.tolist(), coefs, strict=True)):
            one = replace(penalty, lam=lam)
            yield (
                passed[k] if k in passed else certify_squares(data, one, data.with_best_intercept(coef), tol)
            )


class _Stretch:
    """The checkpoints among consecutive knots. For plain LAR, `reached` is each coefficient's largest size so far.

    A zero coefficient with a correlation inside lam meets every condition exactly. The others are listed point by
    point, with the longest column, which sets the scale of a zero one.
    """

    def __init__(
        self, data: SquaredLoss, values: Values, part: slice, reached: Array | None, positive: bool
    ) -> None:
        self.data, self.first = data, part.start
        knots, knot_lams, norms = values["coefs"][part], values["lams"][part], data.design.norms
        self.knots = {"coef": knots, "intercept": values["intercepts"][part]}
        knot_correlations, squares, products, _ = data.residuals(knots, len(values["lams"]))
        self.positions = checkpoints(knots, norms)
        before, after, share = (
            self.positions.astype(int),
            np.ceil(self.positions).astype(int),
            self.positions % 1,
        )
        self.lams = along(knot_lams, self.positions)
        cross = 2 * share * (1 - share) * np.append(products, 0.0)[before]
        self.losses = 0.5 * np.maximum(
            (1 - share) ** 2 * squares[before] + cross + share**2 * squares[after], 0
        )
        self.sizes = np.maximum(np.sqrt(2 * self.losses), data.residual_floor)

        pulls = knot_correlations if positive else np.abs(knot_correlations)
        live = ((knots if reached is None else reached[part]) != 0) | ~(pulls <= knot_lams[:, None])
        live[:, norms.argmax()] = True
        live = live[before] | live[after]
        self.counts = counts = np.count_nonzero(live, axis=1)
        self.starts, self.points = np.cumsum(counts) - counts, np.repeat(np.arange(len(live)), counts)
        self.columns = np.flatnonzero(live) - len(norms) * self.points
        left, right = (np.repeat(len(norms) * knot, counts) + self.columns for knot in (before, after))
        shares = np.repeat(share, counts)
        self.coefs, self.correlations = (
            (1 - shares) * each.take(left) + shares * each.take(right) for each in (knots, knot_correlations)
        )
        self.reached = None if reached is None else reached[part].take(left)
        self.lengths, self.size = norms[self.columns], np.repeat(self.sizes, counts)
        self.penalty = Penalty(np.repeat(np.maximum(self.lams, 0), counts), positive=positive)

    def place(self, point: int) -> str:
        return _place(self.first + self.positions[point], self.lams[point])

    def name(self, entry: int) -> str:
        return f"{self.place(self.points[entry])}, {self.data.coef_name(int(self.columns[entry]))}"

    def conditions(self) -> list[Condition]:
        lams, lengths = self.lams, self.lengths
        # A knot's lam is only as sharp as the coarsest correlation that equals it.
        lam_scale = self.data.design.norms.max() * self.sizes + np.abs(lams)
        found = [
            measure("dual", -lams, lam_scale, lambda k: f"{self.place(k)}, lam is negative"),
            measure(
                "dual", np.diff(lams, prepend=np.inf), lam_scale, lambda k: f"{self.place(k)}, lam rises"
            ),
            self._intercepts(),
        ]
        magnitudes = length(self.data.target) + np.add.reduceat(np.abs(self.coefs) * lengths, self.starts)
        rounding = np.repeat(ROUNDING * magnitudes, self.counts)
        if self.reached is None:
            terms = self.coefs, self.correlations, lengths, self.size, rounding
            return found + self.penalty.conditions(*terms, self.name)
        scale, noise = lengths * self.size + self.penalty.lam, lengths * rounding
        joined = lengths**2 * np.maximum(self.reached, np.abs(self.coefs))
        return [
            *found,
            measure(
                "dual",
                np.abs(self.penalty.excess(self.correlations)),
                scale,
                lambda j: f"{self.name(j)} has a correlation above lam",
                rounding=noise,
            ),
            measure(
                "complementarity",
                np.minimum(joined, self.penalty.lam - np.abs(self.correlations)),
                scale,
                lambda j: f"{self.name(j)} has joined but is not equally correlated",
                rounding=noise,
            ),
        ]

    def _intercepts(self) -> Condition:
        data = self.data
        errors, rounding = data.intercept_error(self.knots, data.best_level(self.knots["coef"]))
        return measure(
            data.intercept_finding(0.0)[0],
            np.abs(errors),
            self.sizes[self.positions % 1 == 0] / np.sqrt(data.design.total),
            lambda k: f"at knot {self.first + k}, {data.intercept_finding(errors[k])[1]}",
            rounding=rounding,
        )

    def quick_measures(self) -> Array:
        """Each point's position, its relative gap to the scaled residual's bound, and its worst stationarity.

        The last point is left to the next stretch.
        """
        penalty, starts, coefs, correlations = self.penalty, self.starts, self.coefs, self.correlations
        lams = penalty.lam[starts]
        excess = np.maximum.reduceat(np.abs(penalty.excess(correlations)), starts)
        factors = 1 - ratio(excess, lams + excess)
        l1 = lams * np.add.reduceat(np.abs(coefs), starts)
        gaps = (1 - factors) ** 2 * self.losses + l1 - factors * np.add.reduceat(correlations * coefs, starts)
        imbalance = np.abs(penalty.imbalance(coefs, correlations, self.lengths**2))
        errors = np.maximum.reduceat(ratio(imbalance, self.lengths * self.size + penalty.lam), starts)
        return np.array([self.first + self.positions, ratio(gaps, self.losses + l1), errors])[:, :-1]


def _place(position: float, lam: float) -> str:
    knot = int(position)
    where = f"at knot {knot}" if knot == position else f"between knots {knot} and {knot + 1}"
    return f"{where} (lam = {lam:.8g})"


def checkpoints(coefs: Array, norms: Array) -> Array:
    """Positions along the path, in knots: each knot, each midpoint, and both sides of a change of sign."""
    above, below = coefs > 0, coefs < 0
    crosses = ((above[:-1] & below[1:]) | (below[:-1] & above[1:])) & (norms > 0)
    segments = np.flatnonzero(crosses.any(axis=1))
    before, after = coefs[:-1], coefs[1:]
    nearer = np.minimum(np.abs(before[segments]), np.abs(after[segments]))
    columns = np.where(crosses[segments], norms * nearer, -1.0).argmax(axis=1)
    zero = before[segments, columns] / (before[segments, columns] - after[segments, columns])
    halves = np.arange(2 * len(coefs) - 1) / 2
    return np.unique(np.concatenate([halves, segments + zero / 2, segments + (1 + zero) / 2]))


def along(at_knots: Array, positions: Array) -> Array:
    """Interpolate between knots."""
    knots = positions.astype(int)
    share = positions - knots
    return ((1 - share) * at_knots[knots].T + share * at_knots[np.minimum(knots + 1, len(at_knots) - 1)].T).T


def _prefixed(conditions: Sequence[Condition], prefix: str) -> list[Condition]:
    return [replace(condition, finding=f"{prefix} {condition.finding}") for condition in conditions]
