"""What the records of problems over a set share: random sets, and the search for a witness."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator as Random

from karush.problems.cones import MonotoneCone, SecondOrderCone
from karush.problems.convex_set import ConvexSet
from karush.problems.polyhedra import Affine, Halfspace, Polyhedron
from karush.problems.problem import Values
from karush.problems.sets import Ball, Box, L1Ball, Orthant, Simplex
from karush.problems.solution import Solution
from karush.reference.run import Run


def _rows(rng: Random, count: int, size: int) -> Any:
    rows = rng.integers(-2, 3, (count, size)).astype(float)
    rows[~rows.any(axis=1), 0] = 1.0
    return rows


def _box(rng: Random, size: int, unit: float) -> Box:
    lower = rng.integers(-2, 2, size) / 2
    return Box(unit * lower, unit * (lower + rng.choice([0.5, 1, 2], size)))


def _affine(rng: Random, size: int, unit: float) -> Affine:
    count = int(rng.integers(1, max(size, 2)))
    rows = _rows(rng, count, size)
    rows[:, :count] = np.triu(rows[:, :count], 1) + 2 * np.eye(count)  # independent rows
    return Affine(rows, unit * rng.integers(-2, 3, count))


def _polyhedron(rng: Random, size: int, unit: float) -> Polyhedron:
    rows = _rows(rng, int(rng.integers(2, 2 * size + 2)), size)
    return Polyhedron(rows, unit * (rows @ rng.integers(-1, 2, size) + rng.integers(1, 3, len(rows)) / 2))


def empty_polyhedron(rng: Random, size: int) -> Polyhedron:
    rows, limits = _rows(rng, 3, size), rng.integers(-2, 3, 3)
    return Polyhedron(np.vstack([rows, -rows[:2].sum(axis=0)]), np.append(limits, -limits[:2].sum() - 1))


# (random numbers, dimension, the unit of x) -> set
SETS: dict[str, Callable[[Random, int, float], ConvexSet]] = {
    "ball": lambda rng, size, unit: Ball(
        unit * rng.choice([0.5, 1, 2]), unit * rng.integers(-1, 2, size) if rng.random() < 0.5 else None
    ),
    "box": _box,
    "orthant": lambda rng, size, unit: Orthant(),
    "halfspace": lambda rng, size, unit: Halfspace(_rows(rng, 1, size)[0], unit * rng.integers(-2, 3)),
    "affine": _affine,
    "simplex": lambda rng, size, unit: Simplex(unit * rng.choice([0.5, 1, 3])),
    "l1_ball": lambda rng, size, unit: L1Ball(unit * rng.choice([0.5, 1, 3])),
    "second_order_cone": lambda rng, size, unit: SecondOrderCone(),
    "monotone_cone": lambda rng, size, unit: MonotoneCone(),
    "polyhedron": _polyhedron,
}


def any_set(rng: Random, size: int, unit: float = 1.0) -> ConvexSet:
    return SETS[rng.choice(list(SETS))](rng, size, unit)


def with_witness(solver: Callable[[Any, Run], Solution], problem: Any, status: str, values: Values) -> Values:
    """The solver is not trusted: the certificate checks its point, or its ray, before using it."""
    found = solver(problem, Run()).values
    if "x" in found:
        return {**values, "witness": found["x"]}
    return {**values, **found} if status == "infeasible" else {**values, "witness": values["x"]}
