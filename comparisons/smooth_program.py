"""The record of smooth convex programs, and their worked instances."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from karush.comparisons.family import Family, Unique, models_in
from karush.problems.errors import NotApplicable
from karush.problems.kkt_newton import corrected
from karush.problems.problem import Values
from karush.problems.smooth import Linear, LogSumExp, NegativeEntropy, NegativeLogSum, Quadratic, dense_rows
from karush.problems.smooth_certificate import HINT, lengths_at
from karush.problems.smooth_program import ConvexProgram, SmoothProgram
from karush.problems.standard_form import Point
from karush.reference.barrier import barrier, minimise
from karush.reference.run import Run


def maximum_entropy(A: Any, b: Any) -> SmoothProgram:
    """The probabilities of greatest entropy whose moments are Ax = b."""
    A, b = dense_rows(A, b)
    return SmoothProgram(
        NegativeEntropy(A.shape[1]), [], np.vstack([np.ones(A.shape[1]), A]), np.append(1.0, b)
    )


def analytic_centre(A: Any, b: Any) -> SmoothProgram:
    """The point of Ax < b with the greatest product of slacks."""
    return SmoothProgram(NegativeLogSum(A, b))


def repair(problem: ConvexProgram, status: str, values: Values) -> Values:
    """Add the barrier method's result, as a place for the certificate to start from."""
    form = problem.form
    try:
        found = minimise(form, Run())[1]
    except NotApplicable:
        return values
    hint = Point(found["x"], found.get("lam", np.zeros(len(form.h))), found.get("nu", np.zeros(len(form.b))))
    if status == "optimal":
        hint = hint._replace(lam=hint.lam[: len(form.h)])
    return {**values, **({"ray": found["ray"]} if "ray" in found else {}), HINT: hint}


def unique(problem: ConvexProgram, values: Values) -> dict[str, Unique]:
    """A convex objective has one gradient on the whole optimal set, and so has one slope along it."""
    form, x = problem.form, values["x"]
    with np.errstate(all="ignore"):
        optimum = corrected(form, x, values.get("lam"), values.get("nu"))
        near = x if optimum is None else optimum.point.x
        lengths, hessian = lengths_at(form, near), np.abs(form.objective.hessian(near))
        gradient = form.objective.gradient(near)
        scale = form.objective.gradient_terms(near, form.units) + hessian @ lengths
        moved = gradient + form.objective.hessian(near) @ (x - near)
    return {"objective": Unique(form.objective.value(x), scale @ lengths), "gradient": Unique(moved, scale)}


def _polytope(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Bounded, with the origin well inside."""
    A = np.vstack([np.eye(n), -np.eye(n), rng.normal(size=(rng.integers(1, 4), n))])
    return A, rng.uniform(0.5, 2, len(A))


def _entropy(rng: np.random.Generator, features: frozenset[str], repeats: int = 1) -> SmoothProgram:
    n = int(rng.integers(4, 8))
    inside, A, G = rng.dirichlet(np.full(n, 8.0)), rng.normal(size=(1, n)), rng.normal(size=(2, n))
    bounds = [Linear(row, -row @ inside - rng.uniform(0.01, 0.1)) for row in G]
    A = np.tile(A, (repeats, 1))
    return maximum_entropy(A, A @ inside).replace(constraints=bounds * repeats)


def _centring(rng: np.random.Generator, features: frozenset[str], decades: float = 0.0) -> SmoothProgram:
    A, b = _polytope(rng, n := int(rng.integers(2, 5)))
    return analytic_centre(A * 10 ** rng.uniform(-decades, decades, n), b + A @ rng.normal(size=n))


def _log_sum_exp(rng: np.random.Generator, features: frozenset[str], radius: float = 0.3) -> SmoothProgram:
    A, b = _polytope(rng, n := int(rng.integers(2, 5)))
    centre = rng.normal(size=n)
    return SmoothProgram(
        LogSumExp(A, b), [Quadratic(np.eye(n), -centre, float(centre @ centre - radius**2) / 2)]
    )


def _geometric(rng: np.random.Generator, features: frozenset[str]) -> SmoothProgram:
    A, b = _polytope(rng, n := int(rng.integers(2, 5)))
    return SmoothProgram(Linear(rng.normal(size=n)), [LogSumExp(A, -b - np.log(len(b)))])


def _infeasible(rng: np.random.Generator, features: frozenset[str]) -> SmoothProgram:
    problem = _entropy(rng, features)
    return problem.replace(
        constraints=[*problem.constraints, Linear(np.ones(problem.f0.dim), -rng.uniform(0.2, 0.8))]
    )


def examples() -> dict[str, SmoothProgram]:
    return {
        "Jaynes's die, with mean 4.5": maximum_entropy([np.arange(1, 7)], [4.5]),
        "analytic centre (generated)": _centring(np.random.default_rng(0), frozenset()),
        "log-sum-exp in a ball (generated)": _log_sum_exp(np.random.default_rng(0), frozenset()),
    }


FAMILY = Family(
    name="smooth_program",
    problem=SmoothProgram,
    models=models_in("smooth_program", "direct"),
    solvers={"barrier": barrier},
    unique=unique,
    generators={
        "entropy": _entropy,
        "analytic_centre": _centring,
        "log_sum_exp": _log_sum_exp,
        "geometric": _geometric,
        "inactive": partial(_log_sum_exp, radius=10.0),
        "repeated": partial(_entropy, repeats=2),
        "mixed_scales": partial(_centring, decades=2.0),
        "infeasible": _infeasible,
    },
    examples=examples,
    repair=repair,
)
