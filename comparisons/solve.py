"""Solve a problem, and call the answer optimal only once it is certified."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from karush.comparisons.certify import certify, checked_tol, read_answer
from karush.comparisons.family import as_problem, family_of
from karush.comparisons.methods import Method, default_methods, named_methods
from karush.problems import arrays
from karush.problems.certificate import TOL, Certificate
from karush.problems.errors import NotApplicable
from karush.problems.solution import NO_OPTIMUM, Solution
from karush.problems.threads import threads_in
from karush.reference.run import Run, each_run_within


def solve(
    problem: Any,
    method: str | None = None,
    check: bool = True,
    *,
    tol: float = TOL,
    max_iter: int | None = None,
    time_limit: float | None = None,
    history: bool = False,
    start: Any = None,
) -> Solution:
    """Solve by the best reference solver, or by `method`: a reference solver, "clarabel", "dual/osqp", ...

    An answer that is not certified is retried, and the best one is returned as "inaccurate". With
    `check=False` there is one attempt, and the status is the solver's own claim.
    """
    problem = as_problem(problem)
    family = family_of(problem)
    run = Run(
        None if max_iter is None else arrays.count("max_iter", max_iter, minimum=0),
        None if time_limit is None else arrays.number("time_limit", time_limit, minimum=0, infinite=True),
        history,
        None if start is None else problem.complete(read_answer(problem, start)[1]),
        tol=checked_tol(tol),
    )
    tolerance = run.tol if check else None
    methods = default_methods(family, problem) if method is None else named_methods(family, problem, method)
    best = _first_that_applies(methods, run, tolerance)
    if method is None and check and max_iter is None:
        for name in family.fallbacks:
            if best.ok or run.seconds_left <= 0 or best.method.endswith(f"/{name}"):
                break
            again = replace(run, time_limit=run.seconds_left)
            try:
                best = min(
                    best,
                    _first_that_applies(named_methods(family, problem, name), again, tolerance),
                    key=_badness,
                )
            except NotApplicable:
                continue
    return best


def _first_that_applies(methods: Iterable[Method], run: Run, tol: float | None) -> Solution:
    reasons = []
    for method in methods:
        try:
            return attempt(method, run, tol, run.time_limit)
        except NotApplicable as reason:
            reasons.append(f"{method.name} does not apply: {reason}")
    raise NotApplicable("; ".join(reasons) or "this family has no solver and no model")


@threads_in("numpy")
def attempt(method: Method, run: Run, tol: float | None, repair_limit: float | None = None) -> Solution:
    """The method's first certified answer, or else its best. `seconds` leaves out the certificates."""
    tried: list[Solution] = []
    seconds, began = 0.0, time.perf_counter()
    for claim in method.attempts(run):
        seconds += time.perf_counter() - began
        with each_run_within(repair_limit):
            tried.append(claim if tol is None else judged(claim, tol))
        if tol is None or tried[-1].ok:
            break
        began = time.perf_counter()
    best = min(tried, key=_badness)
    if best.ok and len(tried) > 1 and (first := tried[0].certificate) is not None:
        best = replace(
            best,
            message=f"needed rescaling, pivoting or tighter tolerances; its first answer was {first.verdict}",
        )
    elif run.stopped_by and not best.ok:  # perhaps in a later attempt than the best
        best = replace(best, message=run.stopped_by, iterations=run.iterations)
    return replace(best, method=method.name, seconds=seconds)


def judged(claim: Solution, tol: float) -> Solution:
    if not claim.values and claim.status not in NO_OPTIMUM:
        return replace(
            claim, status="inaccurate", certificate=Certificate("inconclusive", "there is no answer", tol)
        )
    certificate = certify(claim.problem, claim, tol)
    if not certificate.ok:
        values = {} if claim.status in NO_OPTIMUM else claim.values  # a ray is no approximate answer
        return replace(claim, status="inaccurate", values=values, certificate=certificate)
    if claim.status == "inaccurate":
        return replace(claim, status="optimal", message="", certificate=certificate)
    return replace(claim, certificate=certificate)


def _badness(solution: Solution) -> tuple[bool, bool, float]:
    return (
        not solution.ok,
        not solution.values,
        math.inf if solution.certificate is None else solution.certificate.error,
    )
