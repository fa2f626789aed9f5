"""Solve a problem over a range of one parameter, by warm starts or along its path, and certify each point."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from karush.comparisons.certify import checked_tol
from karush.comparisons.family import as_problem, family_of
from karush.comparisons.solve import judged, solve
from karush.problems.arrays import Array
from karush.problems.certificate import TOL
from karush.problems.errors import InputError
from karush.problems.problem import Problem
from karush.problems.result import Grid, Result, View
from karush.problems.solution import Solution

Step = Callable[[Any, Any], Any]  # (the previous point's problem or None, a value) -> the problem there


@dataclass(frozen=True, repr=False, eq=False)
class Sweep(Result):
    """`sweep["coef"]` has a row for each value, of NaN where there is no optimum. `ok` if none is inaccurate."""

    name: str
    values: Array
    solutions: tuple[Solution, ...]

    @property
    def ok(self) -> bool:
        return all(solution.ok for solution in self.solutions)

    @property
    def objectives(self) -> Array:
        return np.array([solution.objective for solution in self.solutions])

    @property
    def statuses(self) -> list[str]:
        return [solution.status for solution in self.solutions]

    def __getitem__(self, name: str) -> Array:
        found = {k: solution[name] for k, solution in enumerate(self.solutions) if _has_point(solution)}
        shapes = {np.shape(part) for part in found.values()} or {
            self.solutions[0].problem.answer_shapes()[name]
        }
        if len(shapes) > 1:
            raise InputError(f"{name} changes shape along the sweep: read it from each of `solutions`")
        blank = np.full(shapes.pop(), np.nan)
        return np.array([found.get(k, blank) for k in range(len(self.solutions))])

    def fields(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "values": self.values,
            "objectives": self.objectives,
            "solutions": self.solutions,
        }

    def view(self) -> View:
        rows = [
            (
                value,
                s.status,
                s.objective,
                s.certificate.verdict if s.certificate is not None else "not checked",
                s.iterations,
            )
            for value, s in zip(self.values.tolist(), self.solutions, strict=True)
        ]
        tally = ", ".join(
            f"{self.statuses.count(status)} {status}" for status in dict.fromkeys(self.statuses)
        )
        columns = (self.name, "status", "objective", "verdict", "iter")
        return View(f"a sweep of {self.name}: {tally}", [Grid(columns, rows, {"objective": ".10g"})])


def sweep(
    problem: Any,
    /,
    *over: Any,
    method: str | None = None,
    check: bool = True,
    tol: float = TOL,
    n_jobs: int = 1,
    **argument: Any,
) -> Sweep:
    """Vary a constructor argument, `sweep(problem, lam=values)` or `sweep(problem, "lam", values)`; a CVXPY
    parameter, `sweep(cvxpy_problem, parameter, values)`; or anything, `sweep(problem_at, values)`.

    Values are taken in the order given. `n_jobs` processes each take a contiguous run of them; −1 is one a core.
    """
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a whole number other than 0, not {n_jobs!r}")
    name, step, given = _read(problem, [*over, *(part for pair in argument.items() for part in pair)])
    if not isinstance(given, Iterable) or isinstance(given, str) or getattr(given, "shape", None) == ():
        raise InputError(f"the values of {name} must be a sequence, not {given!r}")
    if not (values := list(given)):
        raise InputError(f"there are no values of {name} to sweep")
    problems: list[Problem] = []
    for value in values:  # all are built first, so that a bad value costs no solve
        problems.append(as_problem(step(problems[-1] if problems else None, value)))
    along = partial(_along, method, check, checked_tol(tol))
    solutions = along(problems) if n_jobs == 1 else _in_parallel(along, problems, int(n_jobs))
    is_numeric = all(isinstance(value, numbers.Real) for value in values)
    return Sweep(name, np.array(values) if is_numeric else np.fromiter(values, object), tuple(solutions))


def _read(problem: Any, over: Sequence[Any]) -> tuple[str, Step, Any]:
    if callable(problem) and len(over) == 1:
        return "value", lambda _, value: problem(value), over[0]
    if callable(problem) or len(over) != 2:
        raise InputError(
            "sweep takes one range: sweep(problem, lam=values), sweep(problem, 'lam', values) "
            "or sweep(function, values)"
        )
    what, values = over
    parameters = []
    if "cvxpy" in sys.modules:  # a family's own sweep need not load it
        from karush.comparisons.variant import parameters_of

        parameters = parameters_of(problem)
    if parameter := [p for p in parameters if p is what or (isinstance(what, str) and p.name() == what)]:
        return parameter[0].name(), lambda _, value: _at_parameter(problem, parameter[0], value), values
    if not isinstance(what, str) or (first := as_problem(problem)) is not problem:
        raise InputError(f"{what} is not a parameter of the problem")
    return what, lambda last, value: (last or first).replace(**{what: value}), values


def _at_parameter(problem: Any, parameter: Any, value: Any) -> Problem:
    kept = parameter.value
    try:
        try:
            parameter.value = value
        except ValueError as error:
            raise InputError(f"{parameter.name()} cannot be {value}: {error}") from None
        return problem.replace() if isinstance(problem, Problem) else as_problem(problem)
    finally:
        parameter.value = kept


def _has_point(solution: Solution) -> bool:
    return bool(solution.values) and solution.status in ("optimal", "inaccurate")


def _along(method: str | None, check: bool, tol: float, problems: Sequence[Problem]) -> list[Solution]:
    solver, path = partial(solve, method=method, check=check, tol=tol), family_of(problems[0]).path
    is_one_kind = len({type(problem) for problem in problems}) == 1
    claims = path(problems) if path and method is None and is_one_kind else {}
    claims = _judged_together(claims, tol) if check and claims else claims
    solutions: list[Solution] = []
    last = None
    for k, problem in enumerate(problems):
        if k in claims and (found := claims[k]).ok:
            solutions.append(last := found)
            continue
        fits = last is not None and (type(last.problem), last.problem.answer_shapes()) == (
            type(problem),
            problem.answer_shapes(),
        )
        found = solver(problem, start=last if fits else None)
        if fits and not found.ok:  # a start must never be why a point fails
            found = solver(problem)
        solutions.append(found)
        last = found if found.status == "optimal" else last
    return solutions


def _judged_together(claims: Mapping[int, Solution], tol: float) -> dict[int, Solution]:
    points = {k: (claim.problem, claim.values) for k, claim in claims.items() if claim.status == "optimal"}
    passed = next(iter(claims.values())).problem.certify_along(points, tol)
    return {
        k: replace(claim, certificate=passed[k]) if k in passed else judged(claim, tol)
        for k, claim in claims.items()
    }


def _in_parallel(
    along: Callable[..., list[Solution]], problems: list[Problem], n_jobs: int
) -> list[Solution]:
    import joblib

    count = min(joblib.effective_n_jobs(n_jobs), len(problems))
    chunks = [problems[k * len(problems) // count : (k + 1) * len(problems) // count] for k in range(count)]
    done = joblib.Parallel(count)(joblib.delayed(along)(chunk) for chunk in chunks)
    return [replace(each, problem=problem) for each, problem in zip(chain(*done), problems, strict=True)]
