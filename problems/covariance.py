"""Stationary, isotropic covariance models."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from karush.problems import arrays
from karush.problems.arrays import Array
from karush.problems.errors import InputError

MODELS = ("exponential", "gaussian", "spherical", "matern")
_SMOOTHEST = 30.0  # beyond it the Bessel function overflows where the correlation is not yet 1
_IN_CACHE = 1 << 16
COST = 6  # of one correlation, in passes over an entry
InPlace = Callable[[Array], Array]


def _exp(exponents: Array) -> Array:
    return np.exp(exponents, out=exponents)


def _distances(a: Array, b: Array, out: Array) -> None:
    """Between the rows of each matrix in the stack `a` and those of its partner in `b`."""
    if len(a) == 1:
        cdist(a[0], b[0], "sqeuclidean", out=out[0])
    else:
        out[:] = 0.0
        for axis in range(a.shape[2]):
            steps = a[:, :, None, axis] - b[:, None, :, axis]
            out += np.square(steps, out=steps)
    np.sqrt(out, out=out)


class Arithmetic(NamedTuple):
    """The two costly steps of a correlation, of which a solver has compiled versions."""

    distances: Callable[[Array, Array, Array], None] = _distances
    exp: InPlace = _exp


NUMPY = Arithmetic()


@dataclass(frozen=True)
class Covariance:
    """C(h) = sill·ρ(h/range), plus the nugget at h = 0. `sill` is the partial sill."""

    model: str
    sill: float
    range: float
    nugget: float = 0.0
    smoothness: float = 1.5

    def __post_init__(self) -> None:
        model = self.model.replace("é", "e") if isinstance(self.model, str) else self.model
        self.__dict__.update(
            model=arrays.choice("model", model, MODELS),
            sill=arrays.number("sill", self.sill, minimum=0),
            range=arrays.number("range", self.range, minimum=0, above=True),
            nugget=arrays.number("nugget", self.nugget, minimum=0),
            smoothness=arrays.number("smoothness", self.smoothness, minimum=0, above=True),
        )
        if not arrays.SMALLEST <= self.total <= arrays.LARGEST:
            raise InputError(f"sill plus nugget must be positive, from 1e-70 to 1e70; not {self.total:g}")
        if self.smoothness > _SMOOTHEST:
            raise InputError(f"smoothness must be at most {_SMOOTHEST:g}: use the gaussian model, its limit")

    @property
    def total(self) -> float:
        """C(0)."""
        return self.sill + self.nugget

    def __call__(self, h: Any) -> Array:
        h = np.abs(arrays.as_floats("h", h))
        return self.total * self.correlate(h.reshape(-1)).reshape(h.shape)

    def variogram(self, h: Any) -> Array:
        return self.total - self(h)

    def correlations(self, a: Array, b: Array, by: Arithmetic = NUMPY, out: Array | None = None) -> Array:
        """C/C(0) between the rows of `a` and of `b`, or between two stacks of such rows."""
        result = np.empty((*a.shape[:-1], b.shape[-2])) if out is None else out
        a, b, filled = (a, b, result) if a.ndim == 3 else (a[None], b[None], result[None])
        height = 1 + _IN_CACHE // max(b.shape[1], 1)
        depth = max(1, height // max(a.shape[1], 1))
        for stack, row in product(range(0, len(a), depth), range(0, a.shape[1], height)):
            part = np.s_[stack : stack + depth, row : row + height]
            h = tile if (tile := filled[part]).flags.c_contiguous else np.empty(tile.shape)
            by.distances(a[part], b[part[0]], h)
            if (values := self.correlate(h, by.exp)) is not tile:
                tile[:] = values
        return result

    def correlate(self, h: Array, exp: InPlace = _exp) -> Array:
        """C(h)/C(0). It overwrites `h`, since a grid has billions of these."""
        together = h == 0 if self.nugget else None
        with np.errstate(all="ignore"):
            result = self._shape(h, exp)
        if together is not None:
            result *= self.sill / self.total
            result[together] = 1.0
        return result

    def _shape(self, h: Array, exp: InPlace) -> Array:
        if self.model == "exponential":
            h *= -1 / self.range
            return exp(h)
        h *= 1 / self.range
        if self.model == "gaussian":
            return exp(np.negative(np.square(h, out=h), out=h))
        if self.model == "spherical":
            rest = 1 - np.minimum(h, 1.0, out=h)  # 1 − 3h/2 + h³/2, in factors that do not cancel
            h *= 0.5
            h += 1.0
            h *= np.square(rest, out=rest)
            return h
        nu = self.smoothness
        s = np.minimum(h * math.sqrt(2 * nu), 1e3)
        if nu in (0.5, 1.5, 2.5):
            return exp(-s) * (1 + s * (nu > 1) * (1 + s * ((nu > 2) / 3)))
        bessel = special.kv(nu, s)
        return np.where(np.isinf(bessel), 1.0, 2 / special.gamma(nu) * ((s / 2) ** nu * bessel))

    @property
    def roundings(self) -> float:
        """A generous count of the rounding errors in one correlation."""
        return 256.0 if self.model == "matern" and self.smoothness not in (0.5, 1.5, 2.5) else 8.0


def as_covariance(value: Any) -> Covariance:
    if isinstance(value, Covariance):
        return value
    if not isinstance(value, Mapping):
        raise InputError(f"covariance must be a Covariance or a mapping, not {type(value).__name__}")
    try:
        return Covariance(**value)
    except TypeError:
        raise InputError(
            f"covariance needs model, sill and range, and may have nugget and smoothness; it has {list(value)}"
        ) from None
