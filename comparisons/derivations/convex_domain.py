"""A user's function with extended values: where it is finite, and what rounding does to it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from karush.problems import arrays
from karush.problems.arrays import Array
from karush.problems.errors import InputError
from karush.problems.rounding import ROUNDING
from karush.problems.sets import Box

Function = Callable[..., Any]


def checked_function(name: str, function: Any) -> Function:
    if not callable(function):
        raise InputError(f"{name} must be a function, not {type(function).__name__}")
    return function


class Extended:
    """f on its domain. Its value is inf outside, and NaN where doubles cannot hold it."""

    def __init__(self, f: Function, dim: int, domain: Any, seed: int) -> None:
        self.f, self.dim = checked_function("f", f), arrays.count("dim", dim)
        self.rng = np.random.default_rng(arrays.count("seed", seed, minimum=0))
        self.predicate = domain if callable(domain) else None
        self.bounded = domain is not None and not callable(domain)
        self.low, self.high = _bounds(domain if self.bounded else (None, None), self.dim)
        width = self.high - self.low
        self.unit = np.where(np.isfinite(width), width / 4, 1.0)
        self.floor = 0.0  # the rounding of terms that cancel, as in cosh(x) − 1 near zero
        self.error: Exception | None = None
        self.flags: set[str] = set()
        self._nudges = np.random.default_rng(0).uniform(-1, 1, (8, self.dim))

    def values(self, x: Array) -> Array | None:
        """f(x), of any shape, or None outside the domain."""
        self.flags.clear()
        if self.bounded and ((x < self.low) | (x > self.high)).any():
            return None
        try:
            with np.errstate(all="ignore", over="call", under="call", call=self._note):
                if self.predicate and not np.all(self.predicate(x.copy())):
                    return None
                found = self.f(x.copy())
        except (ValueError, ArithmeticError) as error:  # as from math.log or a Cholesky factorisation
            self.error = self.error or error
            if isinstance(error, OverflowError):
                self.flags.add("overflow")
            return None
        return arrays.as_floats("f(x)", found)

    def _note(self, kind: str, _: int) -> None:
        self.flags.add(kind)

    def __call__(self, x: Array) -> float:
        found = self.values(x)
        if found is not None and found.size != 1:
            raise InputError(f"f must return one number, but returned shape {found.shape}")
        value = math.inf if found is None else found.item()
        if math.isfinite(value):
            return value
        return math.nan if self.flags or value < 0 else math.inf

    def holds(self, x: Array) -> bool:
        found = self.values(x)
        return found is not None and bool(np.isfinite(found).all())

    def nudged(self, x: Array, size: Any) -> Array:
        return x + size * self._nudges

    def noise(self, x: Array, magnitude: Array) -> float:
        """What rounding can do to f(x), when x itself was computed from numbers of this magnitude."""
        value, underflowed = self(x), "underflow" in self.flags
        moves = np.abs([self(near) - value for near in self.nudged(x, 1e-12 * magnitude)])
        if underflowed and value and not moves.any():  # the stairs of subnormal numbers
            return math.inf
        return 4 * float(moves[np.isfinite(moves)].max(initial=0.0)) + ROUNDING * abs(value) + self.floor

    def points(self, count: int, decades: tuple[float, float]) -> list[Array]:
        """Points of the domain. Every other one is of ordinary size, and the rest span the decades."""
        found: list[Array] = []
        for attempt in range(40 * count + 2000):
            spread = len(found) % 2 or attempt > 20 * count
            scale = 10 ** self.rng.uniform(*(decades if spread else (-0.3, 0.3)))
            if found and attempt % 4 == 3 and attempt > 4 * len(found):  # a small domain: stay near it
                x = found[self.rng.integers(len(found))] + self.step(10 ** self.rng.uniform(-4, 0))
            else:
                x = self._drawn(scale, attempt % 7 if attempt > 2 * len(found) + 4 else 0)
            if self.holds(x):
                found.append(x)
            if len(found) == count:
                break
        if not found:
            cause = f" (it raised {type(self.error).__name__}: {self.error})" if self.error else ""
            raise InputError(
                f"f is finite at no point tried{cause}: check dim={self.dim}, or give domain=(low, high)"
            )
        return found

    def step(self, length: float) -> Array:
        return length * self.unit * self.rng.normal(size=self.dim)

    def _drawn(self, scale: float, shape: int) -> Array:
        z = scale * self.rng.normal(size=self.dim)
        if shape:  # the usual domains, which a normal sample seldom meets
            size = np.abs(z)
            z = (size, -size, np.sort(z), size / size.sum(), z / self.dim, scale + size / 10)[shape - 1]
        below, above = np.isfinite(self.low), np.isfinite(self.high)
        with np.errstate(invalid="ignore"):
            middle = np.where((self.low < 0) & (self.high > 0), 0.0, self.low)
            anywhere = self.rng.uniform(size=self.dim) * (self.high - self.low) + self.low
            near = middle + z * np.minimum(self.unit, 1.0)
            use_near = (near > self.low) & (near < self.high) & (self.rng.random() < 0.4)
            one_sided = np.where(below, self.low + np.abs(z), np.where(above, self.high - np.abs(z), z))
        return np.where(use_near, near, np.where(below & above, anywhere, one_sided))


def ordinary_size(values: Any) -> Array:
    """The lower quartile of the magnitudes, entry by entry, which a steep function does not inflate."""
    return np.quantile(np.nan_to_num(np.abs(values), posinf=0.0), 0.25, axis=0)


def _bounds(domain: Any, dim: int) -> tuple[Array, Array]:
    if not isinstance(domain, tuple | list | np.ndarray) or len(domain) != 2:
        raise InputError("domain must be bounds (low, high), or a function that says whether x is inside")
    try:
        box = Box(*domain)
    except InputError as error:
        raise InputError(f"domain: {error}") from None
    if box.dimension not in (None, dim):
        raise InputError(f"domain has bounds for {box.dimension} coordinates, but dim is {dim}")
    return np.full(dim, box.lower), np.full(dim, box.upper)
