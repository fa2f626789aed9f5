"""A smooth convex program as arrays: minimise f₀(x) subject to fᵢ(x) ≤ 0 and Ax = b."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from karush.problems.arrays import Array
from karush.problems.scaling import natural_units
from karush.problems.smooth import Quadratic, Smooth
from karush.problems.svd import svd


class Point(NamedTuple):
    x: Array
    lam: Array
    nu: Array


@dataclass(frozen=True, eq=False)
class StandardForm:
    """fᵢ(x) = Gᵢ·x − hᵢ + curved[i](x), so the linear inequalities are one block."""

    objective: Smooth
    G: Array
    h: Array
    curved: Mapping[int, Smooth]
    A: Array
    b: Array

    @classmethod
    def of(cls, objective: Smooth, constraints: Sequence[Smooth], A: Array, b: Array) -> StandardForm:
        G, h, curved = np.zeros((len(constraints), objective.dim)), np.zeros(len(constraints)), {}
        for i, f in enumerate(constraints):
            if isinstance(f, Quadratic) and f.P is None:
                G[i], h[i] = f.q, -f.r
            else:
                curved[i] = f
        return cls(objective, G, h, curved, A, b)

    @property
    def functions(self) -> list[Smooth]:
        return [self.objective, *self.curved.values()]

    @property
    def is_quadratic(self) -> bool:
        return all(isinstance(f, Quadratic) for f in self.functions)

    def values(self, x: Array) -> Array:
        values = self.G @ x - self.h
        for i, f in self.curved.items():
            values[i] += f.value(x)
        return values

    def jacobian(self, x: Array) -> Array:
        jacobian = self.G.copy() if self.curved else self.G
        for i, f in self.curved.items():
            jacobian[i] += f.gradient(x)
        return jacobian

    def hessian(self, x: Array, lam: Array, weight: float = 1.0) -> Array:
        """Of weight·f₀ + Σ lamᵢfᵢ."""
        total = weight * self.objective.hessian(x) if weight else np.zeros((len(x), len(x)))
        for i, f in self.curved.items():
            if lam[i]:
                total += lam[i] * f.hessian(x)
        return total

    def contains(self, x: Array) -> bool:
        """Whether x is inside every function's domain."""
        return all(np.isfinite(f.value(x)) and np.isfinite(f.gradient(x)).all() for f in self.functions)

    def stationarity(self, point: Point, weight: float = 1.0) -> tuple[Array, Array]:
        """The Lagrangian's gradient, and the summed magnitudes of its terms."""
        x, lam, nu = point
        residual = lam @ self.jacobian(x) + nu @ self.A
        terms = np.abs(lam) @ np.abs(self.G) + np.abs(nu) @ np.abs(self.A)
        for i, f in self.curved.items():
            terms += abs(lam[i]) * f.gradient_terms(x, self.units)
        if weight:
            residual += weight * self.objective.gradient(x)
            terms += weight * self.objective.gradient_terms(x, self.units)
        return residual, terms + np.abs(self.hessian(x, np.abs(lam), weight)) @ np.abs(x)

    def value_terms(self, x: Array, lengths: Array) -> Array:
        """The magnitudes summed in each fᵢ and then each equality, if x has entries as large as `lengths`."""
        terms = np.abs(self.G) @ lengths + np.abs(self.h)
        for i, f in self.curved.items():
            slope = f.gradient_terms(x, self.units) + np.abs(f.hessian(x)) @ np.abs(x)
            terms[i] += slope @ lengths + abs(f.value(x))
        return np.concatenate([terms, np.abs(self.A) @ lengths + np.abs(self.b)])

    def size(self, x: Array) -> float:
        return float(np.abs(x / self.units).max())

    @cached_property
    def with_domains(self) -> StandardForm:
        """The same program, with the functions' known domains as further linear inequalities."""
        domains = [f.domain for f in self.functions if f.domain]
        if not domains:
            return self
        G, h = zip(*domains, strict=True)
        return replace(self, G=np.vstack([self.G, *G]), h=np.concatenate([self.h, *h]))

    @property
    def units(self) -> Array:
        """A size for each variable that follows the data through any change of units."""
        return self._fitted_units[0]

    @property
    def has_scale(self) -> bool:
        """False if the program looks the same at every magnification, so only ratios of units mean much."""
        return self._fitted_units[1]

    @cached_property
    def _fitted_units(self) -> tuple[Array, bool]:
        blocks = [(self.G, self.h), (self.A, self.b), *filter(None, (f.rows() for f in self.functions))]
        for f in self.curved.values():
            if model := f.quadratic():
                roots = np.sqrt(np.abs(model.hessian(model.q).diagonal()))
                blocks.append((np.array([model.q, roots]), np.array([model.r, abs(model.r) ** 0.5])))
        cost = diagonal = np.zeros(self.objective.dim)
        if model := self.objective.quadratic():
            cost, diagonal = model.q, model.hessian(model.q).diagonal()
        rows, sides = map(np.concatenate, zip(*blocks, strict=True))
        units = natural_units(diagonal, cost, rows, sides, np.arange(len(sides)))[0]
        return units, bool(sides[rows.any(axis=1)].any() or (cost.any() and diagonal.any()))


def norms(rows: Array) -> Array:
    """Each row's largest magnitude, or 1 for a row of zeros, to divide by."""
    largest = np.abs(rows).max(axis=1, initial=0.0)
    return np.where(largest > 0, largest, 1.0)


def row_space(rows: Array) -> Array:
    """An orthonormal basis, as rows."""
    _, singular, basis = svd(rows / norms(rows)[:, None])
    return basis[singular > 1e-14 * singular.max(initial=0.0)]
