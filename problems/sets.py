"""Balls, boxes and the simplex: their constraints and their normal cones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.linalg import norm

from karush.problems import arrays
from karush.problems.arrays import Array
from karush.problems.convex_set import (
    NOISE,
    ConvexSet,
    Face,
    Split,
    Violation,
    blocked,
    interior,
    least_nonzero,
    multiplier,
)
from karush.problems.errors import InputError
from karush.problems.rounding import EPS


def _extent(name: str, value: Any) -> float:
    extent = arrays.number(name, value, minimum=0)
    return float(arrays.vector(name, [extent])[0])


def _each(name: str, value: Any, *, infinite: bool = False) -> Any:
    """A vector, or one number that stands for every coordinate."""
    if arrays.as_floats(name, value).ndim:
        return arrays.vector(name, value, infinite=infinite)
    return float(arrays.vector(name, [value], infinite=infinite)[0])


class Ball(ConvexSet):
    """‖x − center‖₂ ≤ radius."""

    radius: float
    center: Any

    def __init__(self, radius: float = 1.0, center: Any = None) -> None:
        self._store(radius=_extent("radius", radius))
        self._store(center=None if center is None else _each("center", center))

    @property
    def dimension(self) -> int | None:
        return len(self.center) if np.ndim(self.center) else None

    @property
    def middle(self) -> Any:
        return 0.0 if self.center is None else self.center

    @property
    def width(self) -> float:
        return self.radius

    def violation(self, x: Array) -> Violation:
        excess = norm(x - self.middle) - self.radius
        rounding = NOISE * self.radius + EPS * norm(x)
        return Violation(excess, rounding, np.max, f"x is {excess:.3g} outside the ball")

    def split(self, z: Array, pull: Array, lengths: Array, noise: Array) -> Split:
        if not self.radius:
            return blocked(pull)
        outward = z - self.middle
        excess, rounding, *_ = self.violation(z)
        weight = multiplier(pull, outward, lengths)
        if excess < -rounding or weight <= 0:
            return interior(pull)
        size = len(z)
        return Split(
            pull - weight * outward,
            weight * np.abs(outward),
            weight * self.radius * abs(excess),
            lambda: Face(np.zeros(size, bool), outward[None], math.sqrt(weight) * np.eye(size)),
        )

    def nearer(self, point: Array) -> Array:
        distance = norm(point - self.middle)
        if distance <= 2 * self.radius:
            return point
        return self.middle + (point - self.middle) * (2 * self.radius / distance)


class Box(ConvexSet):
    """lower ≤ x ≤ upper. Each is a vector or one number; None or an infinity is no bound."""

    lower: Any
    upper: Any

    def __init__(self, lower: Any, upper: Any) -> None:
        for name, bound, absent in (("lower", lower, -math.inf), ("upper", upper, math.inf)):
            if isinstance(bound, list | tuple):
                bound = [absent if entry is None else entry for entry in bound]
            self._store(**{name: absent if bound is None else _each(name, bound, infinite=True)})
        if np.ndim(self.lower) and np.ndim(self.upper) and len(self.lower) != len(self.upper):
            raise InputError(f"lower has {len(self.lower)} entries, but upper has {len(self.upper)}")
        low, high = np.broadcast_arrays(np.atleast_1d(self.lower), self.upper)
        if (crossed := np.flatnonzero((low > high) | (low == math.inf) | (high == -math.inf))).size:
            j = crossed[0]
            raise InputError(f"no number lies between lower = {low[j]:g} and upper = {high[j]:g}, at x[{j}]")

    @property
    def dimension(self) -> int | None:
        return np.size(self.width) if np.ndim(self.width) else None

    @property
    def width(self) -> Any:
        return self.upper - self.lower

    @property
    def landmark(self) -> float:
        return least_nonzero(np.append(self.lower, self.upper))

    def violation(self, x: Array) -> Violation:
        excess = np.maximum(self.lower - x, x - self.upper)
        return Violation(
            excess, EPS * np.abs(x), np.asarray, lambda j: f"x[{j}] is {excess[j]:.3g} outside its bounds"
        )

    def split(self, z: Array, pull: Array, lengths: Array, noise: Array) -> Split:
        fixed = ((z <= self.lower) & (pull < 0)) | ((z >= self.upper) & (pull > 0)) | (self.width == 0)
        return Split(np.where(fixed, 0.0, pull), 0.0, 0.0, lambda: Face(fixed, np.empty((0, len(z)))))

    def nearer(self, point: Array) -> Array:
        return np.clip(point, self.lower - np.abs(self.lower), self.upper + np.abs(self.upper))


class Orthant(Box):
    """x ≥ 0."""

    def __init__(self) -> None:
        super().__init__(0.0, math.inf)


class Simplex(ConvexSet):
    """x ≥ 0 and Σx = total."""

    total: float

    def __init__(self, total: float = 1.0) -> None:
        self._store(total=_extent("total", total))

    @property
    def width(self) -> float:
        return self.total

    def violation(self, x: Array) -> Violation:
        return Violation(
            np.append(-x, abs(x.sum() - self.total)),
            np.append(np.zeros(len(x)), NOISE * self.total),
            lambda scale: np.append(scale, min(scale.sum(), self.total or math.inf)),
            lambda j: (
                f"x[{j}] is negative" if j < len(x) else f"x sums to {x.sum():.10g}, not {self.total:g}"
            ),
        )

    def split(self, z: Array, pull: Array, lengths: Array, noise: Array) -> Split:
        if not self.total:
            return blocked(pull)
        level = multiplier(pull, 1.0 * (z > 0), lengths)
        fixed = (z <= 0) & (pull < level)
        return Split(
            np.where(fixed, 0.0, pull - level),
            abs(level),
            abs(level * (z.sum() - self.total)),
            lambda: Face(fixed, np.ones((1, len(z)))),
        )

    def nearer(self, point: Array) -> Array:
        top = point.max()
        return np.maximum(point - top, -2 * self.total) if np.abs(point).max() > 2 * self.total else point


class L1Ball(ConvexSet):
    """‖x‖₁ ≤ radius."""

    radius: float

    def __init__(self, radius: float = 1.0) -> None:
        self._store(radius=_extent("radius", radius))

    @property
    def width(self) -> float:
        return self.radius

    def violation(self, x: Array) -> Violation:
        excess = np.abs(x).sum() - self.radius
        return Violation(
            excess,
            NOISE * self.radius,
            lambda scale: min(scale.sum(), self.radius or math.inf),
            f"‖x‖₁ exceeds the radius by {excess:.3g}",
        )

    def split(self, z: Array, pull: Array, lengths: Array, noise: Array) -> Split:
        if not self.radius:
            return blocked(pull)
        excess, rounding, *_ = self.violation(z)
        level = multiplier(pull, np.sign(z), lengths)
        if excess < -rounding or level <= 0:
            return interior(pull)
        fixed, signs = (z == 0) & (np.abs(pull) < level), np.sign(np.where(z == 0, pull, z))
        leftover = np.where(fixed, 0.0, pull - level * signs)
        return Split(leftover, level, level * abs(excess), lambda: Face(fixed, signs[None]))

    def nearer(self, point: Array) -> Array:
        top = np.abs(point).max()
        if top <= 2 * self.radius:
            return point
        return np.sign(point) * np.maximum(np.abs(point) - top + 2 * self.radius, 0.0)
