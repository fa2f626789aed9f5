"""The record of linear and quadratic programs."""

from __future__ import annotations

import numpy as np

from karush.comparisons import qp_instances
from karush.comparisons.datasets import dataset
from karush.comparisons.family import Family, Unique, models_in
from karush.comparisons.files import DataFile
from karush.problems.problem import Values
from karush.problems.qp import QP
from karush.problems.qp_scales import Scales
from karush.reference.barrier import barrier_qp
from karush.reference.qp import interior_point
from karush.reference.run import Run


def load(file: DataFile) -> QP:
    """A linear or quadratic program in an MPS or QPS file."""
    return file.program()


def examples() -> dict[str, QP]:
    data = dataset("diabetes", standardised=True)
    X, y = data["X"][:60, :4], data["y"][:60]
    ones = np.ones((len(y), 1))
    covariance = np.cov(dataset("breast_cancer", standardised=True)["X"][:, :12].T)
    mixture = np.vstack([np.ones(12), np.eye(12)])
    return {
        "diabetes, minimax fit (LP)": QP(
            None, np.eye(6)[-1], np.block([[X, ones, -ones], [-X, -ones, -ones]]), u=np.concatenate([y, -y])
        ),
        "breast cancer, least-variance mix": QP(
            covariance, np.zeros(12), mixture, np.eye(13)[0], [1] + [None] * 12
        ),
        "infeasible (generated)": qp_instances.infeasible(np.random.default_rng(0), frozenset()),
        "unbounded (generated)": qp_instances.unbounded(np.random.default_rng(0), frozenset()),
    }


def unique(problem: QP, values: Values) -> dict[str, Unique]:
    """x need not be unique, but Px and the objective are."""
    x = values["x"]
    scales = Scales.at(problem, x, values.get("y", np.zeros(len(problem.l))))
    objective = x @ (problem.q + problem.curved(x) / 2)
    size = max(scales.objective(problem, x), 1e-3 * np.max(np.abs(problem.q) * scales.x))
    return {
        "objective": Unique(objective, size or np.inf),
        "Px": Unique(problem.curved(x), np.where(scales.gradient > 0, scales.gradient, np.inf)),
    }


def repair(problem: QP, status: str, values: Values) -> Values:
    return {**values, "hint": interior_point(problem, Run())}


FAMILY = Family(
    name="qp",
    problem=QP,
    models=models_in("qp", "direct"),
    solvers={"interior_point": interior_point, "barrier": barrier_qp},
    retried=("interior_point",),
    unique=unique,
    repair=repair,
    generators=qp_instances.GENERATORS,
    features=("sparse",),
    examples=examples,
    load=load,
    output=lambda problem, values: {"variable": problem.names, "x": values["x"]},
    suffixes=(".mps", ".qps"),
)
