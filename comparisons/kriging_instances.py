"""Small, well-conditioned kriging problems, in groups that each hold one trap."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from karush.comparisons.family import Generator, uses
from karush.problems.covariance import MODELS, Covariance
from karush.problems.kriging import Kriging

FEATURES = ("known_mean", "linear_mean", "neighbors")
_GROUPS = (
    "scattered",
    "line",
    "space",
    "lattice",
    "one_sample",
    "at_samples",
    "far_targets",
    "coincident",
    "constant_values",
    "large_sill",
    "small_sill",
    "value_offset",
    "map_coordinates",
    "tiny_coordinates",
)


def _instance(group: str, rng: np.random.Generator, features: frozenset[str]) -> Kriging:
    dimension = {"line": 1, "space": 3}.get(group, 2)
    side = {1: 12, 2: 4, 3: 3}[dimension]
    count = 1 if group == "one_sample" else int(rng.integers(6, 13))
    # One point to a cell keeps them apart, and so keeps the system well conditioned.
    cells = rng.choice(side**dimension, count, replace=False)
    points = np.column_stack(np.unravel_index(cells, (side,) * dimension)).astype(float)
    targets = rng.uniform(-0.5, side - 0.5, (int(rng.integers(1, 5)), dimension))
    values = rng.normal(2.0, 1.0, count)
    if group == "lattice":
        values, targets = values.round(), (2 * targets).round() / 2
    else:
        points += rng.uniform(-0.2, 0.2, points.shape)
    model = str(rng.choice(MODELS))
    reach = rng.uniform(0.7, 1.2) * (1 if model == "gaussian" else 2.5)
    covariance = Covariance(model, rng.uniform(0.5, 2), reach, rng.choice([0.0, 0.2]))
    options: dict[str, Any] = {}
    if uses("neighbors", rng, features) and group != "lattice":
        options["neighbors"] = 5
    if uses("linear_mean", rng, features) and count > 1:
        options["mean"] = "linear"

    unit, offset = {"large_sill": 1e4, "small_sill": 1e-5}.get(group, 1.0), 1e6 * (group == "value_offset")
    if uses("known_mean", rng, features) and "mean" not in options:
        options["mean"] = 1.5 * unit + offset
    if group == "at_samples":
        targets = np.vstack([points[:2], targets[1:]])
    elif group == "far_targets":
        targets += 5 * side
    elif group == "coincident":
        points, values = np.vstack([points, points[:2]]), np.append(values, [values[0], values[1] + 1])
    elif group == "constant_values":
        values[:] = 3.0
    length = {"map_coordinates": 30.0, "tiny_coordinates": 1e-6}.get(group, 1.0)
    origin = np.array([5e5, 5e6]) if group == "map_coordinates" else 0.0
    covariance = replace(
        covariance, sill=covariance.sill * unit**2, nugget=covariance.nugget * unit**2, range=reach * length
    )
    return Kriging(
        origin + length * points, offset + unit * values, origin + length * targets, covariance, **options
    )


GENERATORS: dict[str, Generator] = {group: partial(_instance, group) for group in _GROUPS}
