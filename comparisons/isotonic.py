"""Isotonic regression's record."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np
from numpy.random import Generator as Random

from karush.comparisons.datasets import dataset
from karush.comparisons.family import Family, Unique, models_in, uses
from karush.comparisons.files import DataFile, Features, Target, Weights, predictions, supervised
from karush.comparisons.isotonic_knots import choose_knots
from karush.problems.arrays import Array
from karush.problems.errors import InputError
from karush.problems.isotonic import Isotonic
from karush.problems.problem import Values
from karush.reference import qp
from karush.reference.isotonic import active_set, interior_point, pool_adjacent_violators
from karush.reference.run import Run

Data = tuple[Array, Array]


def load(
    file: DataFile,
    *,
    target: Target,
    features: Features = None,
    weights: Weights = None,
    knots: Annotated[
        str | None, "The number of thresholds, or auto. Without it, each distinct x has a level."
    ] = None,
    increasing: Annotated[bool, "The direction of the fit."] = True,
) -> Isotonic:
    """A monotone fit of one column of a table on one or more others."""
    found = supervised(file, target, features, weights)
    if knots is None and len(found["names"]) > 1:
        raise InputError(
            f"there are {len(found['names'])} feature columns: name one with --features, or give --knots"
        )
    found |= {"x": found.pop("X"), "increasing": increasing}
    if knots is not None and knots.lower() == "auto":
        return choose_knots(**found).problem
    return Isotonic(**found, knots=knots)


def examples() -> dict[str, Isotonic]:
    data = dataset("diabetes")
    bmi, both = data["X"][:, 2], data["X"][:, [2, 8]]
    return {
        "diabetes by body mass": Isotonic(bmi, data["y"]),
        "diabetes by body mass, 10 knots": Isotonic(bmi, data["y"], knots=10),
        "diabetes on a 5 × 5 grid": Isotonic(both, data["y"], knots=5),
    }


def unique(problem: Isotonic, values: Values) -> dict[str, Unique]:
    """The fit is unique on the rows that have weight."""
    scale = (
        problem.span[1] + 1e-9 * abs(problem.span[0]) if problem.span[1] else abs(problem.span[0]) or np.inf
    )
    return {"fitted": Unique(values["fitted"][problem.row_weights > 0], scale)}


def repair(problem: Isotonic, status: str, values: Values) -> Values:
    found = (
        pool_adjacent_violators(problem, Run())
        if problem.grid is None
        else qp.interior_point(problem.program, Run())
    )
    return {**values, "hint": found.values}


def _noisy(rng: Random, rows: int | None = None) -> Data:
    x = np.sort(rng.choice(100, rows or rng.integers(3, 20), replace=False)) / 10
    return x, (x / 3 + rng.normal(size=len(x))).round(2)


def _changed(change: Callable[[Random, Array, Array], Data], rng: Random) -> Data:
    return change(rng, *_noisy(rng))


def _instance(data: Callable[[Random], Data], rng: Random, features: frozenset[str]) -> Isotonic:
    x, y = data(rng)
    found: dict[str, Any] = {"increasing": not uses("decreasing", rng, features)}
    if uses("weights", rng, features):
        found["weights"] = np.append(2.0, rng.choice([0, 0.5, 1, 3], len(y) - 1))
    if rng.random() < 0.7 and uses("knots", rng, features):
        found["knots"] = int(rng.integers(2, 7))
        if rng.random() < 0.6 and uses("grid", rng, features):
            x, found["knots"] = np.column_stack([x, rng.integers(0, 5, len(x))]), 3
    return Isotonic(x, y if found["increasing"] else -y, **found)


_DATA: dict[str, Callable[[Random], Data]] = {
    "sorted": _noisy,
    "unsorted": partial(_changed, lambda rng, x, y: tuple(rng.permutation([x, y], axis=1))),
    "tied_x": partial(_changed, lambda rng, x, y: (rng.integers(0, 4, len(x)).astype(float), y.round())),
    "nearly_tied_x": partial(_changed, lambda rng, x, y: (1 + rng.permutation(len(x)) * 2.0**-50, y)),
    "tied_y": partial(_changed, lambda rng, x, y: (x, rng.integers(0, 3, len(x)) + 1.0)),
    "already_monotone": partial(_changed, lambda rng, x, y: (x, np.sort(y))),
    "reversed": partial(_changed, lambda rng, x, y: (x, -np.sort(y))),
    "constant": partial(_changed, lambda rng, x, y: (x, 0 * y + 3)),
    "gaps": partial(_changed, lambda rng, x, y: (x + 40 * (x > 5), y)),
    "one_row": partial(_noisy, rows=1),
    "tiny_scale": partial(_changed, lambda rng, x, y: (x * 1e-17, y * 1e-9)),
    "huge_scale": partial(_changed, lambda rng, x, y: (x * 1e9, y * 1e9)),
    "offsets": partial(_changed, lambda rng, x, y: (x + 1e6, y + 1e5)),
}

FAMILY = Family(
    name="isotonic",
    problem=Isotonic,
    models=models_in("isotonic", "direct"),
    solvers={"pava": pool_adjacent_violators, "active_set": active_set, "interior_point": interior_point},
    fallbacks=("interior_point",),
    unique=unique,
    repair=repair,
    generators={name: partial(_instance, data) for name, data in _DATA.items()},
    features=("weights", "decreasing", "knots", "grid"),
    examples=examples,
    load=load,
    output=lambda problem, values: predictions(problem.x, problem.names, problem.y, values["fitted"]),
)
