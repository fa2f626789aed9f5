"""Sets given by linear rows, which may be empty."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.linalg import norm

from karush.problems import arrays
from karush.problems.arrays import Array, Matrix
from karush.problems.certificate import Certificate, Condition, measure
from karush.problems.convex_set import (
    NOISE,
    OFFSET_FLOOR,
    ConvexSet,
    Face,
    Split,
    Violation,
    interior,
    least_nonzero,
)
from karush.problems.errors import InputError
from karush.problems.rounding import EPS
from karush.problems.svd import least_squares

MOST_ENTRIES = 50_000_000


class LinearRows(ConvexSet):
    """Ax ≤ b, or Ax = b if `equal`."""

    equal: ClassVar[bool] = False
    A: Matrix
    b: Any

    def __init__(self, A: Any, b: Any) -> None:
        A = arrays.matrix("A", A)
        if A.shape[0] * A.shape[1] > MOST_ENTRIES:
            raise InputError(f"A is {A.shape[0]} × {A.shape[1]}, too large to hold densely: pose it as a QP")
        self._store(A=A, b=arrays.vector("b", b, A.shape[0], per="row of A"))

    @property
    def dimension(self) -> int:
        return self.A.shape[1]

    @cached_property
    def row_lengths(self) -> Array:
        lengths = norm(arrays.dense(self.A), axis=1)
        return np.where(lengths > 0, lengths, 1.0)

    @cached_property
    def unit_rows(self) -> tuple[Array, Array]:
        return arrays.dense(self.A) / self.row_lengths[:, None], self.b / self.row_lengths

    @property
    def landmark(self) -> float:
        return least_nonzero(self.unit_rows[1])

    def limited(self, size: float, distance: float, dimension: int) -> Array:
        """These sets have no known width, so the distance moved stands in for one."""
        if not size:
            return np.full(dimension, self.landmark if self.landmark < math.inf else 0.0)
        return np.full(dimension, np.clip(distance, OFFSET_FLOOR * size, size))

    def violation(self, x: Array) -> Violation:
        rows, limits = self.unit_rows
        excess = np.abs(rows @ x - limits) if self.equal else rows @ x - limits
        return Violation(
            excess,
            NOISE * (np.abs(rows) @ np.abs(x) + np.abs(limits)),
            # A zero row that fails does so by its whole right-hand side.
            lambda scale: np.where(rows.any(axis=1), norm(rows * scale, axis=1), EPS * np.abs(limits)),
            lambda i: f"row {i} is violated by {excess[i] * self.row_lengths[i]:.3g}",
        )

    def split(self, z: Array, pull: Array, lengths: Array, noise: Array) -> Split:
        from scipy.optimize import nnls  # its multipliers are checked, through what they leave over

        excess, rounding, reach, _ = self.violation(z)
        tight = (excess >= -rounding - reach(noise)) & self.unit_rows[0].any(axis=1)
        if not tight.any():
            return interior(pull)
        rows = self.unit_rows[0][tight]
        sizes = norm(rows / lengths, axis=1)
        normals, target = (rows / lengths).T / sizes, pull / lengths
        if self.equal:
            weights = least_squares(normals, target)
        else:
            unit = norm(target) or 1.0
            weights = unit * nnls(normals, target / unit, maxiter=100 * len(rows))[0]
        weights /= sizes
        return Split(
            pull - weights @ rows,
            np.abs(weights) @ np.abs(rows),
            float(np.abs(weights) @ np.abs(excess[tight])),
            lambda: Face(np.zeros(len(z), bool), rows[(weights > 0) | self.equal]),
        )

    def certify_empty(self, ray: Array | None, tol: float) -> Certificate:
        """Farkas: Aᵀy = 0 and b·y < 0, with y ≥ 0 for inequalities."""
        if ray is None:
            return Certificate("inconclusive", "called infeasible, with no ray y to prove it", tol)
        if len(ray) != len(self.row_lengths):
            raise InputError(f"y has {len(ray)} entries, but needs {len(self.row_lengths)}: one per row")
        rows, limits = self.unit_rows
        y = ray * self.row_lengths
        if not limits @ y < 0:
            return Certificate("refuted", "called infeasible, but b·y is not negative", tol)
        signs = measure("dual", 0.0 if self.equal else -y, np.abs(y).max(), lambda i: f"y[{i}] is negative")
        y = y if self.equal else np.maximum(y, 0.0)
        imbalance = np.abs(y @ rows)
        balance = measure(
            "stationarity", imbalance, np.abs(y).sum(), lambda j: f"entry {j} of Aᵀy is not zero"
        )
        exact = np.all(imbalance <= NOISE * np.abs(y) @ np.abs(rows))
        proved = exact and limits @ y < -NOISE * np.abs(limits) @ np.abs(y)
        margin = Condition("gap", 0.0 if proved else np.inf, 0.0, "the ray is not exact")
        return Certificate.judge(
            [signs, balance, margin], tol, success="the ray y proves that the set is empty"
        )


class Polyhedron(LinearRows):
    """Ax ≤ b."""


class Affine(LinearRows):
    """Ax = b. Rows may be redundant."""

    equal = True


class Halfspace(LinearRows):
    """a·x ≤ b."""

    a: Array

    def __init__(self, a: Any, b: float) -> None:
        a = arrays.vector("a", a)
        if not a.any():
            raise InputError("a is zero, so it is the normal of no halfspace")
        self._store(a=a, A=a[None], b=arrays.number("b", b))
