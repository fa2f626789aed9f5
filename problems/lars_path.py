"""The whole piecewise-linear path of the lasso, or of plain least angle regression."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.linalg import norm

from karush.problems import arrays
from karush.problems.arrays import Array
from karush.problems.certificate import Certificate, Condition, measure
from karush.problems.errors import InputError
from karush.problems.lasso import Lasso
from karush.problems.penalty import Penalty
from karush.problems.problem import Shape, Values
from karush.problems.rounding import ROUNDING, ratio
from karush.problems.squares import SquaredLoss, certify_squares
from karush.problems.threads import threads_in


class LarsPath(SquaredLoss):
    """The answer is `lams`, falling from ‖Xᵀy‖∞ to zero, and `coefs`: one row per knot, linear between.

    With `lasso`, every point on the path solves the lasso. Without it no feature ever leaves. The
    objective is that of the path's end, which is least squares.
    """

    lasso: bool
    positive: bool

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        lasso: bool = True,
        intercept: bool = True,
        positive: bool = False,
        names: Sequence[str] | None = None,
    ) -> None:
        rows = self._store_data(X, intercept, None, names)
        self._store(
            y=arrays.vector("y", y, rows, per="row of X"),
            lasso=arrays.flag("lasso", lasso),
            positive=arrays.flag("positive", positive),
        )
        if self.positive and not self.lasso:
            raise InputError(
                "positive needs lasso=True: plain LAR has no drop step to keep a coefficient's sign"
            )

    def at(self, lam: float) -> Lasso:
        return Lasso(self.X, self.y, lam, intercept=self.intercept, positive=self.positive, names=self.names)

    def answer_shapes(self) -> dict[str, Shape]:
        return {"coefs": (None, self.X.shape[1]), "lams": (None,), "intercepts": (None,)}

    def complete(self, values: Values) -> Values:
        coefs = values["coefs"]
        if not len(coefs):
            raise InputError("coefs has no knots")
        for name in ("lams", "intercepts"):
            if name in values and len(values[name]) != len(coefs):
                raise InputError(f"{name} has {len(values[name])} entries, but coefs has {len(coefs)} knots")
        lams = values.get("lams")
        if lams is None:  # on the path, lam is the largest correlation
            correlations = self.design.correlations(self.target[:, None] - self.design.times(coefs.T))
            lams = np.abs(Penalty(0.0, positive=self.positive).excess(correlations)).max(axis=0)
        intercepts = values.get("intercepts", self.best_level(coefs) - coefs @ self.design.mean)
        return {"lams": lams, "coefs": coefs, "intercepts": intercepts}

    def objective(self, values: Values) -> float:
        return 0.5 * float(norm(self.target - self.design.times(values["coefs"][-1]))) ** 2

    def predict(self, values: Values, X: Any) -> Array:
        """One column for each knot."""
        return self.new_rows(X) @ values["coefs"].T + values["intercepts"]

    def remarks(self, values: Values) -> list[str]:
        moving = (values["coefs"] != 0) | np.roll(values["coefs"] != 0, -1, axis=0)
        changes = np.diff(moving[:-1].astype(int), axis=0, prepend=0)
        moves = [
            f"{'+' if changes[k, j] > 0 else '−'}{self.names[j] if self.names else j}"
            for k, j in np.argwhere(changes)
        ]
        return (
            [f"features enter (+) and leave (−): {' '.join(moves[:60])}{' …' * (len(moves) > 60)}"]
            if moves
            else []
        )

    @threads_in("slices")
    def certify(self, values: Values, tol: float) -> Certificate:
        """Coefficients and correlations are both linear between knots, so the conditions hold along a
        segment if they hold at its ends and inside each stretch on which the signs are constant."""
        design, norms = self.design, self.design.norms
        knots = values["coefs"]
        magnitudes = norm(self.target) + np.abs(knots) @ norms
        knot_correlations, squares, products = self._residual_products(knots, magnitudes)
        positions = checkpoints(knots, norms)
        before, share = positions.astype(int), positions % 1
        after = np.ceil(positions).astype(int)
        lams = along(values["lams"], positions)
        cross = 2 * share * (1 - share) * np.append(products, 0.0)[before]
        losses = 0.5 * np.maximum((1 - share) ** 2 * squares[before] + cross + share**2 * squares[after], 0)
        sizes = np.maximum(np.sqrt(2 * losses), self.residual_floor)

        # A zero coefficient with a correlation inside lam meets every condition exactly. The others
        # are listed point by point, with the longest column, which sets the scale of a zero one.
        reached = np.abs(knots) if self.lasso else np.maximum.accumulate(np.abs(knots))
        pulls = knot_correlations if self.positive else np.abs(knot_correlations)
        live = (reached > 0) | ~(pulls <= values["lams"][:, None])
        live[:, norms.argmax()] = True
        live = live[before] | live[after]
        counts = np.count_nonzero(live, axis=1)
        starts, points = np.cumsum(counts) - counts, np.repeat(np.arange(len(positions)), counts)
        columns = np.flatnonzero(live) - design.width * points
        left, right = (np.repeat(design.width * knot, counts) + columns for knot in (before, after))
        shares = np.repeat(share, counts)
        coefs, correlations = (
            (1 - shares) * each.take(left) + shares * each.take(right) for each in (knots, knot_correlations)
        )
        lengths, size = norms[columns], np.repeat(sizes, counts)
        rounding = np.repeat(
            ROUNDING * (norm(self.target) + np.add.reduceat(np.abs(coefs) * lengths, starts)), counts
        )

        def place(point: int) -> str:
            knot = int(positions[point])
            where = f"at knot {knot}" if knot == positions[point] else f"between knots {knot} and {knot + 1}"
            return f"{where} (lam = {lams[point]:.8g})"

        def name(index: int) -> str:
            return f"{place(points[index])}, {self.coef_name(int(columns[index]))}"

        # A knot's lam is only as sharp as the coarsest correlation that equals it.
        lam_scale = norms.max() * sizes + np.abs(lams)
        rises = np.diff(lams, prepend=np.inf)
        conditions = [
            measure("dual", -lams, lam_scale, lambda k: f"{place(k)}, lam is negative"),
            measure("dual", rises, lam_scale, lambda k: f"{place(k)}, lam rises"),
            measure(
                "stationarity", norms * np.abs(knots[0]), self.spread, "the path does not start from zero"
            ),
            self._intercepts(values, sizes[share == 0]),
        ]
        floored = np.maximum(lams, 0)
        penalty = Penalty(np.repeat(floored, counts), positive=self.positive)
        if self.lasso:
            conditions += penalty.conditions(coefs, correlations, lengths, size, rounding, name)
        else:
            scale, noise = lengths * size + penalty.lam, lengths * rounding
            joined = lengths**2 * np.maximum(reached.take(left), np.abs(coefs))
            behind = np.minimum(joined, penalty.lam - np.abs(correlations))
            excess = np.abs(penalty.excess(correlations))
            conditions += [
                measure(
                    "dual", excess, scale, lambda j: f"{name(j)} has a correlation above lam", rounding=noise
                ),
                measure(
                    "complementarity",
                    behind,
                    scale,
                    lambda j: f"{name(j)} has joined but is not equally correlated",
                    rounding=noise,
                ),
            ]

        end = certify_squares(self, replace(penalty, lam=0.0), self.with_best_intercept(knots[-1]), tol)
        conditions += _prefixed(end.conditions, "the path must end at least squares, but there")
        if self.lasso and not any(condition.proven > tol for condition in conditions):
            gaps = _quick_gaps(penalty, coefs, correlations, losses, starts)
            errors = np.maximum.reduceat(
                ratio(
                    np.abs(penalty.imbalance(coefs, correlations, lengths**2)), lengths * size + penalty.lam
                ),
                starts,
            )
            # The full certificate goes wherever the quick gap is open, and to the least exact points.
            doubtful = set(np.flatnonzero(~(gaps[:-1] <= tol))) | set(np.argsort(-errors[:-1])[:3])
            for point in sorted(map(int, doubtful)):
                one = replace(penalty, lam=float(floored[point]))
                coef = along(knots, positions[point : point + 1])[0]
                full = certify_squares(self, one, self.with_best_intercept(coef), tol)
                conditions += _prefixed(full.conditions, place(point))
                gaps[point] = 0.0
                if full.verdict == "refuted":
                    break
            else:
                conditions.append(Condition("gap", float(gaps[:-1].max(initial=0.0)), 0.0, "the gap is open"))
        claim = "the lasso's optimality conditions" if self.lasso else "the equal-correlation conditions"
        success = f"{claim} hold within {tol:g} at and between all {len(knots)} knots"
        return Certificate.judge(conditions, tol, end.objective, end.bound, success=success)

    def _intercepts(self, values: Values, sizes: Array) -> Condition:
        knots = zip(values["coefs"], values["intercepts"], strict=True)
        errors, rounding = np.transpose(
            [
                self.intercept_error({"coef": coef, "intercept": level}, self.best_level(coef))
                for coef, level in knots
            ]
        )
        return measure(
            self.intercept_finding(0.0)[0],
            np.abs(errors),
            sizes / np.sqrt(self.design.total),
            lambda k: f"at knot {k}, {self.intercept_finding(errors[k])[1]}",
            rounding=rounding,
        )

    def _residual_products(self, knots: Array, magnitudes: Array) -> tuple[Array, Array, Array]:
        """Each knot's residual times the columns, times itself, and times the next knot's."""
        design = self.design
        if design.rows > 2 * design.width and 4 * len(knots) > design.width:
            correlations = self.correlations - knots @ design.gram(np.arange(design.width))
            with_target = self.target @ self.target - knots @ self.correlations
            squares = with_target - _row_products(knots, correlations)
            if np.all(squares > 1e-6 * magnitudes**2):  # or else cancellation took too many digits
                return correlations, squares, with_target[:-1] - _row_products(knots[1:], correlations[:-1])
        residuals = self.target - design.times(knots.T).T
        return (
            design.correlations(residuals.T).T,
            _row_products(residuals, residuals),
            _row_products(residuals[:-1], residuals[1:]),
        )


def _row_products(first: Array, second: Array) -> Array:
    return np.einsum("kj,kj->k", first, second)


def _quick_gaps(penalty: Penalty, coefs: Array, correlations: Array, losses: Array, starts: Array) -> Array:
    """The relative gap to the scaled residual's bound at each point, whose entries begin at `starts`."""
    lams = penalty.lam[starts]
    excess = np.maximum.reduceat(np.abs(penalty.excess(correlations)), starts)
    factors = 1 - ratio(excess, lams + excess)
    l1 = lams * np.add.reduceat(np.abs(coefs), starts)
    gaps = (1 - factors) ** 2 * losses + l1 - factors * np.add.reduceat(correlations * coefs, starts)
    return ratio(gaps, losses + l1)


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
