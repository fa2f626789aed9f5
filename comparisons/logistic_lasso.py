"""L1 logistic regression's record."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

import numpy as np
from numpy.linalg import norm

from karush.comparisons import regression
from karush.comparisons.datasets import dataset
from karush.comparisons.family import Family, Unique, models_in
from karush.comparisons.files import DataFile, Features, Target, Weights, supervised
from karush.comparisons.regression_slips import slips
from karush.problems.logistic_lasso import LogisticLasso
from karush.problems.problem import Values
from karush.reference.logistic_lasso import proximal_newton


def load(
    file: DataFile,
    *,
    target: Target,
    lam: Annotated[float, "The weight of the L1 penalty, against the summed loss."],
    features: Features = None,
    weights: Weights = None,
    intercept: Annotated[bool, "Fit an unpenalised intercept."] = True,
) -> LogisticLasso:
    """L1 logistic regression on a table whose target has two labels."""
    return LogisticLasso(
        **supervised(file, target, features, weights, labels=True), lam=lam, intercept=intercept
    )


def examples() -> dict[str, LogisticLasso]:
    return {"breast cancer": LogisticLasso(**dataset("breast_cancer", standardised=True), lam=5)}


def unique(problem: LogisticLasso, values: Values) -> dict[str, Unique]:
    design = problem.design
    scores = design.times(values["coef"])
    return {"scores": Unique(scores, float(norm(scores)) + np.sqrt(design.total))}


def _instance(
    data: Callable, shares: tuple[float, ...], rng: np.random.Generator, features: frozenset[str]
) -> LogisticLasso:
    found = regression.arguments(data, rng, features)
    found["y"] = labels = np.where(found["y"] > np.median(found["y"]), 1.0, -1.0)
    found["intercept"] &= bool(np.ptp(labels[found.get("weights", labels) != 0]))
    problem = LogisticLasso(**found, lam=0)
    # Where lam_max is zero up to rounding, a share of it would be no penalty at all.
    size = max(problem.lam_max, 0.01 * problem.design.norms.max()) or 1.0
    return problem.replace(lam=rng.choice(shares) * size)


FAMILY = Family(
    name="logistic_lasso",
    problem=LogisticLasso,
    models=models_in("logistic_lasso", "direct"),
    solvers={"proximal_newton": proximal_newton},
    unique=unique,
    generators=regression.generators(
        _instance, {"small_penalty": (1e-3, 1e-2), "threshold": (0.99, 1.0, 1.5)}
    ),
    features=("intercept", "weights", "sparse"),
    slips=(slips,),
    examples=examples,
    load=load,
    output=regression.output,
)
