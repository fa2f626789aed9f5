"""The record under which a constrained variant is solved and compared."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from karush.comparisons import any_model
from karush.comparisons.family import Family, Unique
from karush.comparisons.variant import Variant
from karush.comparisons.variant_barrier import barrier
from karush.comparisons.variant_certificate import family_unique
from karush.problems.problem import Values
from karush.problems.solution import Solution
from karush.reference.run import Run


def _in_family_names(solver: Callable[[Variant, Run], Solution], problem: Variant, run: Run) -> Solution:
    found = solver(problem, run)
    return replace(found, values=problem.complete(found.values)) if found.values else found


def unique(problem: Variant, values: Values) -> dict[str, Unique]:
    """Off a QP the certificate vouches only for the objective."""
    shared = family_unique(problem, values) if problem.compiled.program.is_qp else {}
    return {**shared, **any_model.unique(problem, values)}


FAMILY = Family(
    name="constrained",
    problem=Variant,
    models={"model": Variant.model},
    solvers={
        "interior_point": partial(_in_family_names, any_model.interior_point),
        "barrier": partial(_in_family_names, barrier),
    },
    fallbacks=("clarabel",),
    unique=unique,
)
