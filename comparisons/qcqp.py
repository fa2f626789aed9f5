"""The record of QCQPs, which share the smooth programs' model and solver."""

from __future__ import annotations

from functools import partial

import numpy as np

from karush.comparisons.datasets import dataset
from karush.comparisons.family import Family, models_in
from karush.comparisons.smooth_program import repair, unique
from karush.problems.arrays import Array
from karush.problems.qcqp import QCQP
from karush.reference.barrier import barrier


def _definite(rng: np.random.Generator, n: int) -> Array:
    root = rng.normal(size=(n, n))
    return root.T @ root / n + np.eye(n) / 2


def _plain(rng: np.random.Generator, features: frozenset[str], room: float = 1.0, pull: float = 4.0) -> QCQP:
    n = int(rng.integers(2, 6))
    constraints: list[tuple[Array | None, Array, float]] = [
        (_definite(rng, n), rng.normal(size=n), -room * rng.uniform(0.5, 2))
        for _ in range(rng.integers(1, 4))
    ]
    constraints += [(None, rng.normal(size=n), -room * rng.uniform(0.5, 2)) for _ in range(rng.integers(3))]
    return QCQP(_definite(rng, n), pull * rng.normal(size=n), constraints)


def _linear(rng: np.random.Generator, features: frozenset[str]) -> QCQP:
    return _plain(rng, features).replace(P=None)


def _equalities(rng: np.random.Generator, features: frozenset[str]) -> QCQP:
    problem = _plain(rng, features)
    A = rng.normal(size=(1, len(problem.q)))
    return problem.replace(A=A, b=A @ rng.uniform(-0.03, 0.03, len(problem.q)))


def _repeated(rng: np.random.Generator, features: frozenset[str]) -> QCQP:
    problem = _equalities(rng, features)
    form = problem.form
    return problem.replace(
        constraints=problem.constraints * 2, A=np.tile(form.A, (2, 1)), b=np.tile(form.b, 2)
    )


def _scaled(rng: np.random.Generator, features: frozenset[str], decades: tuple[float, float]) -> QCQP:
    problem = _plain(rng, features)
    units = 10 ** rng.uniform(*decades, len(problem.q))
    triples = [(problem.P, problem.q, 0.0), *problem.constraints]
    scaled = [(None if P is None else P / np.outer(units, units), q / units, r) for P, q, r in triples]
    return QCQP(*scaled[0][:2], scaled[1:])


def _infeasible(rng: np.random.Generator, features: frozenset[str]) -> QCQP:
    n = int(rng.integers(2, 6))
    centre = rng.normal(size=n)
    centre *= rng.uniform(1.5, 3) / np.linalg.norm(centre)
    balls = [(np.eye(n), side * centre, (centre @ centre - 1) / 2) for side in (-1, 1)]
    return QCQP(_definite(rng, n), rng.normal(size=n), balls)


def examples() -> dict[str, QCQP]:
    data = dataset("diabetes")
    X, y = np.asarray(data["X"]), np.asarray(data["y"])
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    ball = (np.eye(X.shape[1]), np.zeros(X.shape[1]), -0.5 * 30**2)
    return {
        "diabetes, least squares in a ball": QCQP(X.T @ X, -X.T @ y, [ball]),
        "ellipsoids and a plane (generated)": _equalities(np.random.default_rng(0), frozenset()),
    }


FAMILY = Family(
    name="qcqp",
    problem=QCQP,
    models=models_in("smooth_program", "direct"),
    solvers={"barrier": barrier},
    unique=unique,
    generators={
        "plain": _plain,
        "linear_objective": _linear,
        "equalities": _equalities,
        "inactive": partial(_plain, room=30.0, pull=0.5),
        "repeated": _repeated,
        "tiny": partial(_scaled, decades=(-3.0, -3.0)),
        "huge": partial(_scaled, decades=(3.0, 3.0)),
        "mixed_scales": partial(_scaled, decades=(-2.0, 2.0)),
        "infeasible": _infeasible,
    },
    examples=examples,
    repair=repair,
)
