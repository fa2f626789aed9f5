"""Least squares over a convex set, and its certificate."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import norm

from karush.problems import arrays
from karush.problems.arrays import Array, Matrix
from karush.problems.certificate import Certificate, Condition, duality_gap, measure
from karush.problems.convex_set import NOISE, OFFSET_FLOOR, ConvexSet, OverSet, checked_set
from karush.problems.design import Design
from karush.problems.errors import InputError
from karush.problems.faces import column_lengths, negligible_pivot, newton_step
from karush.problems.problem import Values
from karush.problems.rounding import EPS, ROUNDING
from karush.problems.svd import svd

_WIDEST = 5000


class _Repair(NamedTuple):
    """How far a feasible point is from the optimum: in x, in Ax, and in the objective."""

    step: Array
    fit: float
    gap: float


class ConstrainedLeastSquares(OverSet):
    """Minimise ½‖Ax − b‖² over x in the set `within`."""

    A: Matrix
    b: Array
    within: ConvexSet
    names: tuple[str, ...] | None

    def __init__(self, A: Any, b: Any, within: ConvexSet, *, names: Sequence[str] | None = None) -> None:
        given = arrays.column_names(A) if names is None else names
        A = arrays.matrix("A", A)
        rows, width = A.shape
        if width > _WIDEST:
            raise InputError(f"A has {width} columns, and dense factors allow {_WIDEST}: pose it as a QP")
        self._store(A=A, b=arrays.vector("b", b, rows, per="row of A"))
        self._store(
            within=checked_set("within", within, width, "A"), names=arrays.names("names", given, width)
        )

    @property
    def region(self) -> ConvexSet:
        return self.within

    @property
    def size(self) -> int:
        return self.A.shape[1]

    @cached_property
    def reduced(self) -> tuple[Array, Array]:
        """Dense (R, c) with ‖Rx − c‖ = ‖Ax − b‖, and at most one more row than columns."""
        return Design(self.A, None, False).reduced(np.arange(self.size), self.b)

    @cached_property
    def lengths(self) -> Array:
        return column_lengths(self.reduced[0])

    @cached_property
    def spectrum(self) -> tuple[Array, Array, Array]:
        """The SVD of R with unit columns, less the directions that are null up to rounding."""
        left, values, right = svd(self.reduced[0] / self.lengths)
        kept = values > negligible_pivot(self.reduced[0].shape)
        return left[:, kept], values[kept], right[kept]

    def labels(self, name: str) -> tuple[str, ...] | None:
        return self.names if name == "x" else None

    def objective(self, values: Values) -> float:
        return float(0.5 * norm(self.A @ values["x"] - self.b) ** 2)

    def predict(self, values: Values, X: Any) -> Array:
        rows = arrays.matrix("X", X)
        if rows.shape[1] != self.size:
            raise InputError(f"X has {rows.shape[1]} columns, but the problem has {self.size}")
        return rows @ values["x"]

    def scales(self, z: Array) -> tuple[float, Array]:
        """What errors in Ax and in each coordinate count against, when z is optimal."""
        (A, b), lengths = self.reduced, self.lengths
        terms, negligible = norm(lengths * z), NOISE * (norm(b) + norm(lengths * z))
        vanishes = terms <= negligible
        size = float(np.abs(z).max())
        if vanishes:
            size = max(size, min(float(norm(b) / lengths.min()), self.within.landmark))
        each = self.within.limited(size, math.inf, len(z))
        fit = next((size for size in (norm(A @ z), norm(b)) if size > negligible), norm(lengths * each))
        fit = min(np.clip(norm(b - A @ z), OFFSET_FLOOR * fit, fit), norm(lengths * each))
        return float(fit), np.minimum(each, (max(terms, norm(b)) or fit) / lengths)

    def certify(self, values: Values, tol: float) -> Certificate:
        (A, b), lengths, x = self.reduced, self.lengths, values["x"]
        z = values.get("witness", x)
        fit, scale = self.scales(z)
        magnitude = float(norm(b) + norm(lengths * z))
        noise = NOISE * np.minimum(magnitude / lengths, np.abs(z).max() + norm(b) / lengths.max() / 64)
        noise = np.minimum(noise, 1e-2 * tol * scale)  # a far b must not make slack rows look tight
        if not self.within.holds(z, noise):
            return self.without_witness(values, scale, tol)
        residual, moved = b - A @ z, A @ (x - z)
        repair = self._repair(z, residual, noise)
        spacing = 4 * EPS * norm(lengths * z)  # doubles can hold the optimum no better
        gap = 0.5 * moved @ moved - residual @ moved + repair.gap
        fit_error = max(norm(moved) + repair.fit - spacing, 0.0)
        rounding = 2 * repair.fit + ROUNDING * norm(lengths * (x - z))
        conditions = [
            self.within.feasibility(x, scale),
            measure("distance", fit_error, fit, "Ax is not the best fit", rounding=rounding),
            self._error_in_x(x, z, repair.step, fit, float(norm(residual)), magnitude),
            measure("stationarity", np.abs(moved @ A) / lengths, fit, "x is not stationary", rounding=np.inf),
            duality_gap(gap - NOISE * norm(lengths * z) * norm(residual), (norm(residual) + fit) * fit),
        ]
        if "witness" not in values and not all(c.value <= 1e-2 * tol for c in conditions):
            return self.without_witness(values, scale, tol)
        objective = self.objective(values)
        return Certificate.judge(conditions, tol, objective, objective - gap)

    def _repair(self, z: Array, residual: Array, noise: Array) -> _Repair:
        """Correct the residual along z's face until Aᵀ·residual is normal to the set, and so gives a bound."""
        (A, b), lengths = self.reduced, self.lengths
        split = self.within.split(z, residual @ A, lengths, noise)
        size = norm(residual) + norm(b) / 64 or 1.0
        for _ in range(4):
            face = split.face()
            step, change = newton_step(A, residual, face)
            pull = (residual - change[: len(b)]) @ A
            terms = lengths * size
            if face.bend is not None:
                pull -= change[len(b) :] @ face.bend
                terms += norm(face.bend, axis=0) * size
            # Each entry's rounding is its unit, so that a short column's is not spread over the others.
            split = self.within.split(z, pull, terms + split.terms, noise)
            rounding = NOISE * math.sqrt(len(z)) * (terms + split.terms)
            if np.all(np.abs(split.leftover) <= rounding):
                charge = float(np.minimum(np.abs(split.leftover) @ np.abs(z), 0.5 * residual @ residual))
                unseen = 0.0 if face.fixed.all() else EPS * norm(residual)  # lost in the residual's rounding
                gap = float(0.5 * change @ change) + split.slack + charge
                return _Repair(step, float(norm(change) + unseen), gap)
        # Zero is always a bound, and it is the best one at an exact fit.
        step = newton_step(A, residual, split.face())[0]
        return _Repair(step, float(norm(residual)), float(0.5 * residual @ residual))

    def _error_in_x(
        self, x: Array, z: Array, step: Array, fit: float, residual: float, magnitude: float
    ) -> Condition:
        """Along each singular direction, beyond what the rounding of the data leaves undetermined."""
        _, values, right = self.spectrum
        undetermined = ROUNDING * norm((residual / values + magnitude) / values)
        doubt = np.abs(right @ (self.lengths * step))
        error = np.abs(right @ (self.lengths * (x - z))) + doubt - undetermined
        scale = max(norm(self.lengths * z), fit)
        return measure(
            "distance", error, scale, "x is off in a direction that A barely sees", rounding=2 * doubt
        )
