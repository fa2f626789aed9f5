"""The ways to solve a problem: each reference solver, and each model on each external solver."""

from __future__ import annotations

import difflib
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from karush.comparisons.certify import read_answer
from karush.comparisons.family import Family, as_problem, family_of
from karush.problems import arrays
from karush.problems.errors import InputError, NotApplicable
from karush.problems.problem import Problem
from karush.problems.solution import NO_OPTIMUM, Solution, Status
from karush.reference.run import Run

if TYPE_CHECKING:
    from karush.formulations.model import Model

EXTERNAL = ("clarabel", "osqp")
_TIGHTER = {"scs": {"eps_abs": 1e-11, "eps_rel": 1e-11, "max_iters": 50_000}}
_DUAL_CLAIMS: dict[Status, Status] = {"infeasible": "unbounded", "unbounded": "infeasible"}


@dataclass(frozen=True)
class Method:
    name: str
    is_model: bool
    attempts: Callable[[Run], Iterator[Solution]]  # the solver's own claims, each more careful than the last


def reference_methods(family: Family, problem: Problem) -> list[Method]:
    return [_reference(family, problem, name) for name in family.solvers]


def _reference(family: Family, problem: Problem, name: str) -> Method:
    return Method(name, False, partial(_claims, family.solvers[name], problem, name in family.retried))


def default_methods(family: Family, problem: Problem) -> Iterator[Method]:
    """Best first, and only as far as they are needed."""
    for name in family.solvers:
        yield _reference(family, problem, name)
    yield from model_methods(family, problem)


def model_methods(family: Family, problem: Problem, solvers: Sequence[str] = EXTERNAL) -> list[Method]:
    methods = []
    for name, formulate in family.models.items():
        compiled = cache(partial(_compile, formulate, problem))  # shared by the solvers
        methods += [
            Method(f"{name}/{solver}", True, partial(_external, compiled, solver, problem))
            for solver in solvers
        ]
    return methods


def named_methods(family: Family, problem: Problem, name: str) -> list[Method]:
    """What a name may mean, best first: "lars", "dual/osqp", "osqp" (on any model) or "dual" (on any solver)."""
    wanted = str(name).lower().replace("-", "_").replace(" ", "_")
    if wanted in family.solvers:
        return [_reference(family, problem, wanted)]
    model, _, solver = wanted.rpartition("/")
    if solver in family.models:
        model, solver = solver, EXTERNAL[0]
    known = solver in EXTERNAL or solver.upper() in _installed_solvers()
    methods = model_methods(family, problem, [solver]) if known else []
    if matches := [method for method in methods if not model or method.name == f"{model}/{solver}"]:
        return matches
    names = [
        *family.solvers,
        *(EXTERNAL if family.models else ()),
        *(m.name for m in model_methods(family, problem)),
    ]
    hint = "".join(f" (did you mean {close!r}?)" for close in difflib.get_close_matches(wanted, names, n=1))
    raise InputError(f"method {name!r} is not one for {family.name}{hint}: choose from {', '.join(names)}")


def _installed_solvers() -> list[str]:
    import cvxpy

    return cvxpy.installed_solvers()


def _claims(
    solver: Callable[[Any, Run], Solution], problem: Problem, is_retried: bool, run: Run
) -> Iterator[Solution]:
    yield (first := solver(problem, run))
    if is_retried and first.status == "optimal":
        run.careful = True
        yield solver(problem, run)


def _compile(formulate: Callable[[Any], Model], problem: Problem) -> Any:
    from karush.comparisons.conic import Compiled

    return Compiled(formulate(problem))


def _external(compiled: Callable[[], Any], solver: str, problem: Problem, run: Run) -> Iterator[Solution]:
    from karush.comparisons import conic
    from karush.comparisons.cone_balance import balancing_attempts
    from karush.comparisons.evaluation import values_kept

    model = compiled().model
    if solver not in conic.BACKENDS:
        with values_kept(model.variables()):
            solution = _through_cvxpy(model, solver, problem)
        yield solution
        return
    for _, rows, point in balancing_attempts(compiled().program, solver, run):
        with values_kept(model.variables()):
            compiled().unpack(replace(point, z=point.z @ rows))
            solution = _read(model, problem, point.status, point.iterations, point.message)
        yield solution


def _through_cvxpy(model: Model, solver: str, problem: Problem) -> Solution:
    import cvxpy as cp

    try:
        model.get_problem_data(solver.upper())
    except cp.SolverError:
        raise NotApplicable(f"{solver} cannot take this model's cones") from None
    try:
        with warnings.catch_warnings(action="ignore"):  # the certificate says how accurate it is
            model.solve(solver=solver.upper(), warm_start=False, **_TIGHTER.get(solver, {}))
    except cp.SolverError as error:
        return Solution(problem, {}, "inaccurate", message=str(error))
    if model.status not in cp.settings.SOLUTION_PRESENT:
        return Solution(
            problem, {}, "inaccurate", message=f"{solver} said {model.status}, with no ray to check"
        )
    status: Status = "optimal" if model.status == cp.OPTIMAL else "inaccurate"
    return _read(model, problem, status, model.solver_stats.num_iters, "")


def _read(model: Model, problem: Problem, status: Status, iterations: int | None, message: str) -> Solution:
    if model.is_dual:
        status = _DUAL_CLAIMS.get(status, status)
    with np.errstate(all="ignore"):
        values = read_answer(problem, {**model.answer(), "status": status})[1]
        if status not in NO_OPTIMUM and all(np.isfinite(value).all() for value in values.values()):
            values = problem.complete(values)
    return Solution(problem, values, status, iterations=iterations, message=message)


def model(problem: Any, name: str | None = None) -> Model:
    """A problem's CVXPY model, unsolved and your own to change: the first, or the one named."""
    problem = as_problem(problem)
    models = family_of(problem).models
    if not models:
        raise NotApplicable(f"a {type(problem).__name__} problem has no single CVXPY model")
    return models[next(iter(models)) if name is None else arrays.choice("name", name, models)](problem)
