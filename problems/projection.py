"""The nearest point of a convex set, and its certificate."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import norm

from karush.problems import arrays
from karush.problems.arrays import Array
from karush.problems.certificate import Certificate, duality_gap, measure
from karush.problems.convex_set import NOISE, ConvexSet, OverSet, checked_set
from karush.problems.problem import Values
from karush.problems.rounding import EPS


class Projection(OverSet):
    """Minimise ½‖x − point‖² over x in the set `onto`."""

    point: Array
    onto: ConvexSet

    def __init__(self, point: Any, onto: ConvexSet) -> None:
        point = arrays.vector("point", point)
        self._store(point=point, onto=checked_set("onto", onto, len(point), "point"))

    @property
    def region(self) -> ConvexSet:
        return self.onto

    @property
    def size(self) -> int:
        return len(self.point)

    def objective(self, values: Values) -> float:
        return float(0.5 * norm(values["x"] - self.point) ** 2)

    def scale(self, z: Array) -> Array:
        """What an error in each coordinate counts against, when the projection is z."""
        onto, point = self.onto, self.point
        negligible = NOISE * np.abs(onto.nearer(point)).max()
        sizes = [np.abs(part).max() for part in (onto.without_offset(z), onto.without_offset(point), point)]
        size = next((size for size in sizes if size > negligible), 0.0)
        size = max(min(size, onto.landmark), sizes[0])
        return onto.limited(size, float(np.abs(point - z).max()), len(z))

    def certify(self, values: Values, tol: float) -> Certificate:
        """If point − z − e is normal to the set at z, then z is within ‖e‖ of the projection."""
        x, onto = values["x"], self.onto
        z, point = values.get("witness", x), onto.nearer(self.point)
        scale, magnitude = self.scale(z), float(max(np.abs(z).max(), np.abs(point).max()))
        noise = np.full(len(z), NOISE * np.abs(z).max() + EPS * magnitude)
        noise = np.minimum(noise, 1e-2 * tol * scale)  # a far point must not make slack rows look tight
        if not onto.holds(z, noise):
            return self.without_witness(values, scale, tol)
        leftover, terms, slack, _ = onto.split(z, point - z, np.ones(len(z)), noise)
        # Doubles can hold the projection no better than `spacing`.
        spacing = 4 * EPS * np.abs(z)
        doubt = norm(np.maximum(np.abs(leftover) - 2 * EPS * np.abs(z).max(), 0.0))
        if np.any(terms):
            doubt += 2 * EPS * (np.abs(point - z).max() + np.max(terms))
        if "witness" not in values and not np.all(doubt <= 1e-2 * tol * scale):
            return self.without_witness(values, scale, tol)
        error, pull = x - z, self.point - z
        beyond = np.maximum(np.abs(error) - spacing, 0.0)
        gain = 0.5 * error @ error - pull @ error
        gap = gain + 0.5 * leftover @ leftover + slack
        gap_scale = (np.abs(pull) + scale) @ scale
        conditions = [
            onto.feasibility(x, scale),
            measure(
                "distance",
                beyond + doubt,
                scale,
                lambda j: f"x[{j}] is {x[j]:.10g} and should be {z[j]:.10g}",
                rounding=2 * doubt + 4 * np.abs(leftover),
            ),
            measure("stationarity", beyond, scale, "point − x is not normal to the set", rounding=np.inf),
            duality_gap(gap - 2 * (np.abs(pull) + np.abs(error) + spacing) @ spacing, gap_scale),
        ]
        objective = self.objective(values)
        return Certificate.judge(conditions, tol, objective, objective - gap)
