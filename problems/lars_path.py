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

    def certify(self, values: Values, tol: float) -> Certificate:
        """Coefficients and correlations are both linear between knots, so the conditions hold along a
        segment if they hold at its ends and inside each stretch on which the signs are constant."""
        design, norms = self.design, self.design.norms
        knots = values["coefs"]
        knot_residuals = self.target[:, None] - design.times(knots.T)
        positions = checkpoints(knots * norms)
        lams, coefs = along(values["lams"], positions)[:, None], along(knots, positions)
        correlations = along(design.correlations(knot_residuals).T, positions)
        residual_norms = norm(along(knot_residuals.T, positions), axis=1, keepdims=True)
        sizes = np.maximum(residual_norms, self.residual_floor)
        rounding = ROUNDING * (norm(self.target) + np.abs(coefs) @ norms)[:, None]

        def place(point: int) -> str:
            knot = int(positions[point])
            where = f"at knot {knot}" if knot == positions[point] else f"between knots {knot} and {knot + 1}"
            return f"{where} (lam = {lams[point, 0]:.8g})"

        def name(index: int) -> str:
            point, column = divmod(index, design.width)
            return f"{place(point)}, {self.coef_name(column)}"

        # A knot's lam is only as sharp as the coarsest correlation that equals it.
        lam_scale = (norms.max() * sizes + np.abs(lams))[:, 0]
        rises = np.diff(lams[:, 0], prepend=np.inf)
        conditions = [
            measure("dual", -lams[:, 0], lam_scale, lambda k: f"{place(k)}, lam is negative"),
            measure("dual", rises, lam_scale, lambda k: f"{place(k)}, lam rises"),
            measure(
                "stationarity", norms * np.abs(knots[0]), self.spread, "the path does not start from zero"
            ),
            self._intercepts(values, sizes[positions % 1 == 0, 0]),
        ]
        penalty = Penalty(np.maximum(lams, 0), positive=self.positive)
        if self.lasso:
            conditions += penalty.conditions(coefs, correlations, norms, sizes, rounding, name)
        else:
            scale, noise = norms * sizes + penalty.lam, norms * rounding
            joined = norms**2 * np.maximum.accumulate(np.abs(coefs))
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
            gaps, errors = self._screen(penalty, coefs, correlations, residual_norms, sizes)
            # The full certificate goes wherever the quick gap is open, and to the least exact points.
            doubtful = set(np.flatnonzero(~(gaps[:-1] <= tol))) | set(np.argsort(-errors[:-1])[:3])
            for point in sorted(map(int, doubtful)):
                one = replace(penalty, lam=float(penalty.lam[point, 0]))
                full = certify_squares(self, one, self.with_best_intercept(coefs[point]), tol)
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

    def _screen(
        self, penalty: Penalty, coefs: Array, correlations: Array, residual_norms: Array, sizes: Array
    ) -> tuple[Array, Array]:
        """At every point: the relative gap to the scaled residual's bound, and the KKT error."""
        norms, lams = self.design.norms, penalty.lam[:, 0]
        excess = np.abs(penalty.excess(correlations)).max(axis=1)
        factors = 1 - ratio(excess, lams + excess)
        loss, l1 = 0.5 * residual_norms[:, 0] ** 2, lams * np.abs(coefs).sum(axis=1)
        gaps = (1 - factors) ** 2 * loss + l1 - factors * np.einsum("kj,kj->k", correlations, coefs)
        errors = ratio(np.abs(penalty.imbalance(coefs, correlations, norms**2)), norms * sizes + penalty.lam)
        return ratio(gaps, loss + l1), errors.max(axis=1)


def checkpoints(coefs: Array) -> Array:
    """Positions along the path, in knots: each knot, each midpoint, and both sides of a change of sign."""
    before, after = coefs[:-1], coefs[1:]
    crossing = np.where(before * after < 0, np.minimum(np.abs(before), np.abs(after)), 0.0)
    segments = np.flatnonzero(crossing.any(axis=1))
    columns = crossing[segments].argmax(axis=1)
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
