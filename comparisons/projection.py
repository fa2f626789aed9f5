"""Projection's record."""

from __future__ import annotations

from functools import partial

import numpy as np
from numpy.random import Generator as Random

from karush.comparisons.datasets import dataset
from karush.comparisons.family import Family, Unique, models_in
from karush.comparisons.sets import SETS, any_set, empty_polyhedron, with_witness
from karush.problems.cones import MonotoneCone
from karush.problems.problem import Values
from karush.problems.projection import Projection
from karush.problems.sets import Ball
from karush.reference.projection import exact
from karush.reference.sets import project


def examples() -> dict[str, Projection]:
    diabetes = dataset("diabetes")
    by_mass = diabetes["y"][np.argsort(diabetes["X"][:, 2], kind="stable")]
    found = {"diabetes by body mass, monotone cone": Projection(by_mass, MonotoneCone())}
    for name in SETS:
        if name != "monotone_cone":
            found[f"{name.replace('_', ' ')} (generated)"] = _onto(
                name, np.random.default_rng(4), frozenset()
            )
    return found


def _onto(name: str, rng: Random, features: frozenset[str]) -> Projection:
    size = int(rng.integers(2, 8))
    return Projection(rng.normal(scale=2, size=size).round(2), SETS[name](rng, size, 1.0))


def _scaled(powers: tuple[int, int], reach: float, rng: Random, features: frozenset[str]) -> Projection:
    size, unit = int(rng.integers(2, 8)), 10.0 ** rng.integers(*powers)
    return Projection(unit * reach * rng.normal(size=size).round(2), any_set(rng, size, unit))


def _projected(count: int, rng: Random, features: frozenset[str]) -> Projection:
    """One projection is on the boundary, and the mean of several is inside."""
    size = int(rng.integers(2, 8))
    onto = any_set(rng, size)
    return Projection(np.mean([project(4 * rng.normal(size=size), onto) for _ in range(count)], axis=0), onto)


def _ties(rng: Random, features: frozenset[str]) -> Projection:
    size = int(rng.integers(3, 8))
    return Projection(rng.choice(rng.choice([-2, -1, 1, 2, 3], 2), size), any_set(rng, size))


def _unique(problem: Projection, values: Values) -> dict[str, Unique]:
    scale = problem.scale(values["x"]) + 1e-9 * np.abs(values["x"])  # an offset's rounding is no disagreement
    return {"x": Unique(values["x"], np.where(scale > 0, scale, np.inf))}


FAMILY = Family(
    name="projection",
    problem=Projection,
    models=models_in("projection", "direct", "distance"),
    solvers={"exact": exact},
    unique=_unique,
    generators={
        **{name: partial(_onto, name) for name in SETS},
        "inside": partial(_projected, 6),
        "inside_ball": lambda rng, features: Projection(rng.uniform(-0.5, 0.5, 3).round(2), Ball()),
        "boundary": partial(_projected, 1),
        "ties": _ties,
        "one_dimension": lambda rng, features: Projection(
            [rng.choice([-3, -0.25, 0.25, 3])], any_set(rng, 1)
        ),
        "far_away": partial(_scaled, (0, 1), 100.0),
        "tiny_scale": partial(_scaled, (-8, -3), 2.0),
        "huge_scale": partial(_scaled, (4, 9), 2.0),
        "infeasible": lambda rng, features: Projection(rng.normal(size=3).round(2), empty_polyhedron(rng, 3)),
    },
    examples=examples,
    repair=partial(with_witness, exact),
)
