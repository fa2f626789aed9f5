"""The LARS path's record. A path has no model of its own: the lasso's is run along it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

import numpy as np

from karush.comparisons import regression
from karush.comparisons.datasets import dataset
from karush.comparisons.family import Family, Probe, Unique, uses
from karush.comparisons.files import DataFile, Features, Target, supervised
from karush.problems.arrays import Array
from karush.problems.lars_certificate import along
from karush.problems.lars_path import LarsPath
from karush.problems.problem import Values
from karush.reference.lars_path import lars


def load(
    file: DataFile,
    *,
    target: Target,
    features: Features = None,
    lasso: Annotated[
        bool, "Drop a feature when its coefficient reaches zero. Without this it is plain LAR."
    ] = True,
    intercept: Annotated[bool, "Fit an unpenalised intercept."] = True,
    positive: Annotated[bool, "Keep the coefficients nonnegative."] = False,
) -> LarsPath:
    """The whole path of the lasso, or of least angle regression, on a table."""
    return LarsPath(**supervised(file, target, features), lasso=lasso, intercept=intercept, positive=positive)


def examples() -> dict[str, LarsPath]:
    data = dataset("diabetes", standardised=True)
    return {"diabetes, lasso path": LarsPath(**data), "diabetes, plain LAR": LarsPath(**data, lasso=False)}


def unique(problem: LarsPath, values: Values) -> dict[str, Unique]:
    return regression.fitted(problem, {"coef": values["coefs"][-1]})


def output(problem: LarsPath, values: Values) -> dict[str, Array]:
    coefs = {
        f"coef[{name}]": column for name, column in zip(problem.names or (), values["coefs"].T, strict=True)
    }
    return {"lam": values["lams"], "intercept": values["intercepts"], **coefs}


def probes(problem: LarsPath, values: Values) -> tuple[list[Probe], str]:
    if not problem.lasso:
        return [], "Plain LAR minimises no objective. Its equal-correlation conditions are checked instead."
    halves = np.arange(2 * len(values["lams"]) - 1) / 2
    lams, coefs = along(values["lams"], halves), along(values["coefs"], halves)
    affordable = int(np.clip(4e6 / (min(problem.X.shape) * problem.X.shape[1]), 4, 100))
    chosen = np.arange(len(lams))
    if len(lams) > affordable:  # pairs of a knot and the midpoint after it, spread along the path
        knots = 2 * np.linspace(0, len(lams) // 2 - 1, affordable // 2).astype(int)
        chosen = np.union1d(knots, knots + 1)
    pieces = [Probe(f"at lam = {lams[k]:.6g}", problem.at(lams[k]), {"coef": coefs[k]}) for k in chosen]
    where = (
        f"{'all' if len(chosen) == len(lams) else f'{len(chosen)} of the'} {len(lams)} knots and midpoints"
    )
    return pieces, f"The lasso's model was solved at {where}; each of its rows shows the worst."


def _instance(
    data: Callable, _: tuple[float, ...], rng: np.random.Generator, features: frozenset[str]
) -> LarsPath:
    found = regression.arguments(data, rng, features - {"weights"})
    lasso = not uses("lar", rng, features)
    return LarsPath(**found, lasso=lasso, positive=uses("positive", rng, features) and lasso)


FAMILY = Family(
    name="lars_path",
    problem=LarsPath,
    models={},
    probes=probes,
    solvers={"lars": lars},
    unique=unique,
    generators=regression.generators(_instance, {}),
    features=("intercept", "sparse", "positive", "lar"),
    examples=examples,
    load=load,
    output=output,
)
