"""The lasso's record."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Annotated

import numpy as np
import scipy.sparse as sp

from karush.comparisons import regression
from karush.comparisons.datasets import dataset
from karush.comparisons.family import Family, models_in, uses
from karush.comparisons.files import DataFile, Features, Target, Weights, supervised
from karush.comparisons.regression_slips import slips
from karush.problems.lasso import Lasso
from karush.reference.lars_path import lars_at_lam, lars_at_lams
from karush.reference.lasso import coordinate_descent
from karush.reference.lasso_first_order import projected_gradient, proximal_gradient, subgradient


def load(
    file: DataFile,
    *,
    target: Target,
    lam: Annotated[float, "The weight of the L1 penalty, against half the sum of squares."],
    features: Features = None,
    weights: Weights = None,
    intercept: Annotated[bool, "Fit an unpenalised intercept."] = True,
    positive: Annotated[bool, "Keep the coefficients nonnegative."] = False,
    l2: Annotated[float, "The elastic net's weight on half the squared norm."] = 0.0,
) -> Lasso:
    """The lasso, the elastic net or nonnegative least squares on a table."""
    return Lasso(
        **supervised(file, target, features, weights), lam=lam, intercept=intercept, positive=positive, l2=l2
    )


def examples() -> dict[str, Lasso]:
    rng = np.random.default_rng(0)
    wide = sp.random_array((25, 50), density=0.2, rng=rng)
    return {
        "diabetes": Lasso(**dataset("diabetes"), lam=100),
        "diabetes, nonnegative elastic net": Lasso(
            **dataset("diabetes", standardised=True), lam=500, l2=50, positive=True
        ),
        "wide, sparse, weighted (generated)": Lasso(
            wide, rng.normal(size=25), 0.3, weights=rng.uniform(0.5, 2, 25)
        ),
    }


def _instance(
    data: Callable, shares: tuple[float, ...], rng: np.random.Generator, features: frozenset[str]
) -> Lasso:
    problem = Lasso(
        **regression.arguments(data, rng, features),
        lam=0,
        positive=uses("positive", rng, features),
    )
    l2 = 0.1 * np.median(problem.design.norms**2) * uses("l2", rng, features)
    return problem.replace(lam=rng.choice(shares) * (problem.lam_max or 1.0), l2=l2)


FAMILY = Family(
    name="lasso",
    problem=Lasso,
    models=models_in("lasso", "direct", "split_qp", "dual"),
    solvers={
        "coordinate_descent": coordinate_descent,
        "lars": lars_at_lam,
        "proximal_gradient": proximal_gradient,
        "accelerated": partial(proximal_gradient, accelerated=True),
        "projected_gradient": projected_gradient,
        "accelerated_split": partial(projected_gradient, accelerated=True),
        "subgradient": subgradient,
    },
    fallbacks=("lars",),
    unique=regression.fitted,
    generators=regression.generators(
        _instance, {"small_penalty": (0.0, 1e-6, 1e-3), "threshold": (0.99, 1.0, 1.5)}
    ),
    features=("intercept", "weights", "sparse", "positive", "l2"),
    slips=(slips,),
    examples=examples,
    load=load,
    output=regression.output,
    path=lars_at_lams,
)
