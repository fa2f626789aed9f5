"""The record under which any CVXPY problem is solved and compared."""

from __future__ import annotations

import numpy as np

from karush.comparisons.anchor import by_interior_point
from karush.comparisons.family import Family, Unique
from karush.comparisons.model_certificate import objective_scale
from karush.comparisons.model_problem import ModelProblem
from karush.problems.errors import NotApplicable
from karush.problems.problem import Values
from karush.problems.solution import NO_OPTIMUM, Solution
from karush.reference.run import Run


def interior_point(problem: ModelProblem, run: Run) -> Solution:
    if not problem.compiled.program.is_qp:
        raise NotApplicable("the model does not compile to an LP or a QP")
    point = by_interior_point(problem.compiled.program, run)
    values = {} if point.status in NO_OPTIMUM else problem.values_at(point.x)
    return run.finish(problem, values, point.status, point.message)


def unique(problem: ModelProblem, values: Values) -> dict[str, Unique]:
    """Nothing but the objective is known to be unique."""
    anchor = next((anchor for anchor in problem.anchors() if anchor.status == "optimal"), None)
    scale = (
        0.0
        if anchor is None
        else objective_scale(problem, problem.evaluation(values, problem.sizes_at(anchor)))
    )
    return {"objective": Unique(problem.objective(values), scale or np.inf)}


FAMILY = Family(
    name="cvxpy",
    problem=ModelProblem,
    models={"model": ModelProblem.model},
    solvers={"interior_point": interior_point},
    fallbacks=("clarabel",),
    unique=unique,
)
