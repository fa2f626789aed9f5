"""The SVM's record."""

from __future__ import annotations

from functools import partial
from typing import Annotated, Any

import numpy as np
import scipy.sparse as sp

from karush.comparisons.datasets import dataset
from karush.comparisons.family import Family, Unique, models_in, uses
from karush.comparisons.files import DataFile, Features, Weights, supervised
from karush.problems.errors import InputError
from karush.problems.problem import Values
from karush.problems.svm import SVM
from karush.problems.svm_certificate import score_scale
from karush.reference.run import Run
from karush.reference.svm import active_set, smo


def load(
    file: DataFile,
    *,
    target: Annotated[str | None, "The column of labels. Without it, the file is in LIBSVM's format."] = None,
    c: Annotated[float, "The weight of the hinge loss; inf is the hard margin."] = 1.0,
    kernel: Annotated[str, "linear, poly, rbf or precomputed."] = "linear",
    gamma: Annotated[float | None, "The kernel's scale. By default, 1 / features."] = None,
    degree: Annotated[int, "The polynomial kernel's degree."] = 3,
    coef0: Annotated[float, "The polynomial kernel's constant."] = 0.0,
    features: Features = None,
    weights: Weights = None,
) -> SVM:
    """A support vector machine on a table with two labels, or on a file in LIBSVM's format."""
    if target is not None:
        data = supervised(file, target, features, weights, labels=True)
    elif features or weights:
        raise InputError("--features and --weights name columns of a table, which needs --target")
    else:
        data = dict(zip("Xy", file.labelled_rows(), strict=True))
    return SVM(**data, C=c, kernel=kernel, gamma=gamma, degree=degree, coef0=coef0)


def output(problem: SVM, values: Values) -> dict[str, Any]:
    decision = problem.scores(values) + problem.level(values)
    return {"prediction": problem.classes[(decision > 0).astype(int)], "decision": decision}


def examples() -> dict[str, SVM]:
    data = dataset("breast_cancer", standardised=True)
    data |= {"X": data["X"][::8], "y": data["y"][::8]}
    return {
        "breast cancer, every eighth row": SVM(**data, C=0.1),
        "breast cancer, every eighth row, RBF": SVM(**data, kernel="rbf"),
    }


def unique(problem: SVM, values: Values) -> dict[str, Unique]:
    scores, counted = problem.scores(values), problem.counted
    middle, scale = np.median(scores[counted]), score_scale(problem, values, scores)
    levels = problem.best_levels(scores) + middle
    return {
        "decision values": Unique(scores[counted] - middle, scale[counted]),
        "intercept interval": Unique(levels, max(1.0, np.abs(levels).max())),
    }


def repair(problem: SVM, status: str, values: Values) -> Values:
    found = smo(problem, Run())
    if found.status == "infeasible":
        return found.values if status == "infeasible" else values
    return {**values, "witness": found["alpha"]}


def _instance(group: str, rng: np.random.Generator, features: frozenset[str]) -> SVM:
    n, p = 2 * int(rng.integers(5, 16)), int(rng.integers(2, 6))
    n, p = {"wide": (8, 15), "two_rows": (2, p), "one_column": (n, 1), "small_integers": (6, 2)}.get(
        group, (n, p)
    )
    positives = 2 if group == "unbalanced" else n // 2
    y = rng.permutation(np.where(np.arange(n) < positives, 1.0, -1.0))
    X = rng.normal(size=(n, p))
    is_hard = uses("hard_margin", rng, features) and group in ("separable", "duplicates")
    X[:, 0] = y * (0.5 + np.abs(X[:, 0])) if group == "separable" else X[:, 0] + 0.7 * y
    if group == "duplicates":
        X[-3:] = X[:3]  # with a hard margin, a copy with the other label makes it infeasible
    elif group == "small_integers":
        X = X.round()
    elif group == "redundant_columns":
        X = np.column_stack([X, X[:, 0], np.zeros(n), np.full(n, 3.0)])
    elif group == "mixed_scales":
        X *= 2.0 ** rng.integers(-4, 2, p)
    elif group == "offsets":
        X += 10
    unit = {"tiny_scale": 1e-5, "huge_scale": 1e5}.get(group, 1.0)
    X *= unit
    C = rng.choice({"small_C": (0.003, 0.01), "large_C": (20.0, 50.0)}.get(group, (0.3, 2.0, 5.0))) / unit**2
    options: dict[str, Any] = {}
    if uses("weights", rng, features):
        options["weights"] = rng.uniform(0.5, 2.0, n)
    if uses("kernel", rng, features):
        options |= {"kernel": rng.choice(["rbf", "poly"]), "degree": 2, "coef0": 1.0}
        options["gamma"], C = 1 / (p * np.mean(X**2)), C * unit**2
    if "precomputed" in features and rng.random() < 0.4 and "kernel" not in options:
        X, options["kernel"] = X @ X.T, "precomputed"
    labels = (y > 0).astype(int) if uses("labels", rng, features) else y
    return SVM(
        sp.csr_array(X) if uses("sparse", rng, features) else X, labels, np.inf if is_hard else C, **options
    )


_GROUPS = (
    "overlapping",
    "separable",
    "unbalanced",
    "wide",
    "duplicates",
    "small_C",
    "large_C",
    "small_integers",
    "redundant_columns",
    "two_rows",
    "one_column",
    "tiny_scale",
    "huge_scale",
    "mixed_scales",
    "offsets",
)

FAMILY = Family(
    name="svm",
    problem=SVM,
    models=models_in("svm", "primal", "dual"),
    solvers={"smo": smo, "active_set": active_set},
    unique=unique,
    generators={group: partial(_instance, group) for group in _GROUPS},
    features=("kernel", "precomputed", "weights", "hard_margin", "labels", "sparse"),
    examples=examples,
    load=load,
    output=output,
    repair=repair,
)
