"""Ridge regression's record."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Annotated

import numpy as np

from karush.comparisons import regression
from karush.comparisons.datasets import dataset
from karush.comparisons.family import Family, models_in
from karush.comparisons.files import DataFile, Features, Target, Weights, supervised
from karush.comparisons.regression_slips import slips
from karush.problems.ridge import Ridge
from karush.reference.lasso_first_order import proximal_gradient
from karush.reference.lsqr import lsqr
from karush.reference.ridge import qr, svd


def load(
    file: DataFile,
    *,
    target: Target,
    lam: Annotated[float, "The weight on half the squared norm; 0 is least squares."],
    features: Features = None,
    weights: Weights = None,
    intercept: Annotated[bool, "Fit an unpenalised intercept."] = True,
) -> Ridge:
    """Ridge regression or least squares on a table."""
    return Ridge(**supervised(file, target, features, weights), lam=lam, intercept=intercept)


def examples() -> dict[str, Ridge]:
    return {
        "diabetes": Ridge(**dataset("diabetes"), lam=100),
        "diabetes, least squares": Ridge(**dataset("diabetes"), lam=0),
    }


def _instance(
    data: Callable, shares: tuple[float, ...], rng: np.random.Generator, features: frozenset[str]
) -> Ridge:
    problem = Ridge(**regression.arguments(data, rng, features), lam=0)
    return problem.replace(lam=rng.choice(shares) * (np.median(problem.design.norms**2) or 1.0))


FAMILY = Family(
    name="ridge",
    problem=Ridge,
    models=models_in("ridge", "direct", "dual"),
    solvers={
        "qr": qr,
        "svd": svd,
        "lsqr": lsqr,
        "gradient_descent": proximal_gradient,
        "accelerated": partial(proximal_gradient, accelerated=True),
    },
    fallbacks=("svd",),
    unique=regression.fitted,
    generators=regression.generators(
        _instance, {"small_penalty": (0.0, 1e-15, 1e-6), "large_penalty": (10.0, 1e3)}
    ),
    features=("intercept", "weights", "sparse"),
    slips=(slips,),
    examples=examples,
    load=load,
    output=regression.output,
)
