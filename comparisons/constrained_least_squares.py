"""Constrained least squares' record."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator as Random

from karush.comparisons import regression
from karush.comparisons.datasets import dataset
from karush.comparisons.family import Family, Unique, models_in
from karush.comparisons.files import DataFile, Features, Target, supervised
from karush.comparisons.sets import SETS, any_set, empty_polyhedron, with_witness
from karush.problems import arrays
from karush.problems.cones import MonotoneCone, SecondOrderCone
from karush.problems.constrained_least_squares import ConstrainedLeastSquares
from karush.problems.convex_set import ConvexSet
from karush.problems.errors import InputError
from karush.problems.problem import Values
from karush.problems.sets import Ball, Box, L1Ball, Orthant, Simplex
from karush.reference.constrained_least_squares import accelerated, exact, projected_gradient, subgradient
from karush.reference.sets import project

_NAMED: dict[str, tuple[Callable[..., ConvexSet], tuple[str, ...]]] = {
    "ball": (Ball, ("radius",)),
    "l1-ball": (L1Ball, ("radius",)),
    "simplex": (Simplex, ("total",)),
    "box": (partial(Box, lower=None, upper=None), ("lower", "upper")),
    "orthant": (Orthant, ()),
    "monotone": (MonotoneCone, ()),
}


def load(
    file: DataFile,
    *,
    target: Target,
    within: Annotated[str, "The set: ball, l1-ball, simplex, box, orthant or monotone."] = "ball",
    features: Features = None,
    radius: Annotated[float | None, "The radius of either ball. By default 1."] = None,
    total: Annotated[float | None, "The simplex's sum. By default 1."] = None,
    lower: Annotated[float | None, "The box's lower bound."] = None,
    upper: Annotated[float | None, "The box's upper bound."] = None,
) -> ConstrainedLeastSquares:
    """Least squares on a table, with the coefficients in a set and no intercept."""
    build, takes = _NAMED[arrays.choice("within", within.replace("_", "-"), _NAMED)]
    options = {"radius": radius, "total": total, "lower": lower, "upper": upper}
    given = {name: value for name, value in options.items() if value is not None}
    if unused := given.keys() - takes:
        raise InputError(f"{min(unused)} does not apply to the set {within!r}")
    table = supervised(file, target, features)
    return ConstrainedLeastSquares(table["X"], table["y"], build(**given), names=table["names"])


def examples() -> dict[str, ConstrainedLeastSquares]:
    data = dataset("diabetes", standardised=True)
    fit = partial(ConstrainedLeastSquares, data["X"], data["y"] / data["y"].std(), names=data["names"])
    return {
        "diabetes, in a ball": fit(Ball(0.25)),
        "diabetes, in an L1 ball": fit(L1Ball()),
        "diabetes, nonnegative": fit(Orthant()),
    }


def _instance(
    data: str, within: Callable[[Random, int, float], ConvexSet], rng: Random, features: frozenset[str]
) -> ConstrainedLeastSquares:
    A, b = regression.DATA[data](rng)
    unit = 10.0 ** np.round(np.log10((np.abs(b).max() or 1.0) / (np.abs(A).max() or 1.0)))
    stored: Any = sp.csc_array(A) if regression.uses("sparse", rng, features) else A
    region = within(rng, A.shape[1], unit)
    if isinstance(region, SecondOrderCone) and np.linalg.matrix_rank(A) < A.shape[1]:
        region = Ball(unit)  # the cone's image need not be closed, and then there is no optimum
    return ConstrainedLeastSquares(stored, b, region)


def _exact_fit(count: int, rng: Random, features: frozenset[str]) -> ConstrainedLeastSquares:
    problem = _instance("gaussian", any_set, rng, features)
    points = [project(4 * rng.normal(size=problem.size), problem.within) for _ in range(count)]
    return problem.replace(b=problem.A @ np.mean(points, axis=0))


def _unique(problem: ConstrainedLeastSquares, values: Values) -> dict[str, Unique]:
    return {"fitted": Unique(problem.A @ values["x"], problem.scales(values["x"])[0] or np.inf)}


_SHAPES = (
    "small_integers",
    "ties",
    "duplicate_columns",
    "dependent_columns",
    "zero_column",
    "constant_column",
    "repeated_rows",
    "square",
    "wide",
    "one_row",
    "one_column",
)
FAMILY = Family(
    name="constrained_least_squares",
    problem=ConstrainedLeastSquares,
    models=models_in("constrained_least_squares", "direct", "distance"),
    solvers={
        "exact": exact,
        "projected_gradient": projected_gradient,
        "accelerated": accelerated,
        "subgradient": subgradient,
    },
    fallbacks=("accelerated",),
    unique=_unique,
    generators={
        **{name: partial(_instance, "gaussian", within) for name, within in SETS.items()},
        **{name: partial(_instance, name, any_set) for name in (*_SHAPES, "tiny_scale", "huge_scale")},
        "inside": partial(_exact_fit, 6),
        "boundary": partial(_exact_fit, 1),
        "infeasible": partial(_instance, "gaussian", lambda rng, size, unit: empty_polyhedron(rng, size)),
    },
    features=("sparse",),
    examples=examples,
    load=load,
    repair=partial(with_witness, exact),
)
