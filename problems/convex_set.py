"""What a certificate asks of a closed convex set. None of it projects."""

from __future__ import annotations

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from karush.problems.arrays import Array
from karush.problems.certificate import Certificate, Condition, measure
from karush.problems.errors import InputError
from karush.problems.problem import Problem, Shape, Values, _brief
from karush.problems.rounding import ROUNDING

NOISE = 4 * ROUNDING  # how far, relatively, a computed optimum may lie from the boundary that it is on
OFFSET_FLOOR = 1e-2  # a residual may stand in for the size of a solution, down to this share of it
NO_WITNESS = "no point near it could be shown to be optimal up to rounding"


class Violation(NamedTuple):
    """Each constraint's excess, which is negative where it is slack, and the rounding in that."""

    excess: Any
    rounding: Any
    reach: Callable[[Array], Any]  # how much each excess may change when x changes by so much
    finding: str | Callable[[int], str]


class Face(NamedTuple):
    """The constraints that hold a point back: coordinates that stay, and rows whose values stay."""

    fixed: Array
    rows: Array
    bend: Array | None = None  # bendᵀ·bend is the boundary's curvature, times its multiplier


class Split(NamedTuple):
    """A pull, less a vector n in the normal cone at a point z."""

    leftover: Array
    terms: Any  # the magnitudes that cancelled in each entry of `leftover`
    slack: float  # the support function at n less n·z, which is zero but for rounding
    face: Callable[[], Face]


def least_nonzero(values: Any) -> float:
    return float(np.abs(values).min(initial=math.inf, where=np.not_equal(values, 0)))


def interior(pull: Array) -> Split:
    return Split(pull, 0.0, 0.0, lambda: Face(np.zeros(len(pull), bool), np.empty((0, len(pull)))))


def blocked(pull: Array) -> Split:
    size = len(pull)
    return Split(np.zeros(size), 0.0, 0.0, lambda: Face(np.ones(size, bool), np.empty((0, size))))


def multiplier(pull: Array, normal: Array, lengths: Array) -> float:
    """The multiple of `normal` nearest to `pull`, in units of `lengths`."""
    lengths = lengths / lengths.max()  # their squares could overflow
    scaled = normal / lengths
    return float(scaled @ (pull / lengths) / (scaled @ scaled)) if scaled.any() else 0.0


class ConvexSet(ABC):
    """Immutable and validated once. Each constructor argument is kept as the attribute of that name."""

    @property
    def dimension(self) -> int | None:
        """None if the set exists in every dimension."""
        return None

    @property
    def width(self) -> Any:
        """The size of the set, or of each coordinate's range."""
        return math.inf

    @property
    def landmark(self) -> float:
        """The least nonzero bound. It sets the scale at a zero optimum, which a far point would inflate."""
        return math.inf

    @abstractmethod
    def violation(self, x: Array) -> Violation: ...

    @abstractmethod
    def split(self, z: Array, pull: Array, lengths: Array, noise: Array) -> Split:
        """Take from `pull` what the set can resist at z, leaving little in units of `lengths`.

        A constraint is tight if moving z by `noise` could make it so.
        """

    def nearer(self, point: Array) -> Array:
        """A point with the same projection, whose distance does not swamp the set in rounding."""
        return point

    def without_offset(self, x: Array) -> Array:
        """x less any part along which the whole set slides into itself."""
        return x

    def limited(self, size: float, distance: float, dimension: int) -> Array:
        """A scale for each coordinate: `size`, but no more than the set's width, which no offset changes."""
        width = np.broadcast_to(self.width, dimension)
        return np.where((width > 0) & (width < (size or math.inf)), width, size)

    def holds(self, z: Array, noise: Array) -> bool:
        excess, rounding, reach, _ = self.violation(z)
        return bool(np.all(excess <= rounding + reach(noise)))

    def feasibility(self, x: Array, scale: Array) -> Condition:
        excess, rounding, reach, finding = self.violation(x)
        return measure("primal", excess - rounding, reach(scale), finding)

    def certify_empty(self, ray: Array | None, tol: float) -> Certificate:
        return Certificate("refuted", f"called infeasible, but a {type(self).__name__} is never empty", tol)

    def _store(self, **attributes: Any) -> None:
        self.__dict__.update(attributes)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a set is immutable")

    def arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def __repr__(self) -> str:
        shown = [f"{name}={_brief(value)}" for name, value in self.arguments().items() if value is not None]
        return f"{type(self).__name__}({', '.join(shown)})"


def checked_set(name: str, value: Any, size: int, source: str) -> ConvexSet:
    if not isinstance(value, ConvexSet):
        found = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
        raise InputError(f"{name} must be a set such as karush.sets.Ball(), not {found}")
    if value.dimension not in (None, size):
        raise InputError(f"{name} is a set in {value.dimension} dimensions, but {source} gives {size}")
    return value


class OverSet(Problem):
    """A problem whose answer is one point x of a set.

    A `witness` is any point offered as the optimum. It counts only once it passes the optimality
    conditions up to rounding, and then x is measured against it. `y` proves that a set is empty.
    """

    @property
    @abstractmethod
    def region(self) -> ConvexSet: ...

    @property
    @abstractmethod
    def size(self) -> int: ...

    def answer_shapes(self) -> dict[str, Shape]:
        return {"x": (self.size,), "witness": (self.size,), "y": (None,)}

    def certify_claim(self, status: str, values: Values, tol: float) -> Certificate:
        if status == "infeasible":
            return self.region.certify_empty(values.get("y"), tol)
        return super().certify_claim(status, values, tol)

    def without_witness(self, values: Values, scale: Array, tol: float) -> Certificate:
        """Once a search for a witness has failed, only a broken constraint can settle the matter."""
        conditions = [Condition("gap", math.inf, 0.0, "the gap is open", NO_WITNESS)]
        if "witness" in values:
            conditions.insert(0, self.region.feasibility(values["x"], scale))
        return Certificate.judge(conditions, tol, self.objective(values))
