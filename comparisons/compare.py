"""Run every model and reference solver on a problem, certify each answer, and set them side by side."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from karush.comparisons.certify import checked_tol
from karush.comparisons.comparison import Comparison, Row
from karush.comparisons.family import Family, Probe, as_problem, family_of
from karush.comparisons.methods import EXTERNAL, Method, model_methods, reference_methods
from karush.comparisons.solve import attempt
from karush.problems import arrays
from karush.problems.certificate import TOL
from karush.problems.errors import NotApplicable
from karush.problems.rounding import ratio
from karush.problems.solution import NO_OPTIMUM, Solution
from karush.reference.run import Run

_FIRST_LIMIT, _LEAST_LIMIT = 120.0, 5.0


def compare(
    problem: Any,
    *,
    tol: float = TOL,
    solvers: Sequence[str] = EXTERNAL,
    time_limit: float | None = None,
    history: bool = False,
) -> Comparison:
    """Cross-check every reference solver, and every model on each of `solvers`.

    `time_limit` is for each method. By default the first reference solver has none and the first model
    120 s. Once one on a side is certified, the others there get five times its time, and at least 5 s.
    With `history`, each reference solver's solution keeps its own.
    """
    problem = as_problem(problem)
    family, tol = family_of(problem), checked_tol(tol)
    if time_limit is not None:
        time_limit = arrays.number("time_limit", time_limit, minimum=0, infinite=True)
    solvers = [name.lower() for name in ([solvers] if isinstance(solvers, str) else solvers)]
    rows = _run_side(reference_methods(family, problem), tol, time_limit, math.inf, history)
    basis = next((row.solution for row in rows if row.solution is not None and row.solution.values), None)
    pieces = family.probes(problem, basis.values) if family.probes and basis is not None else None
    if pieces is None:
        rows += _run_side(model_methods(family, problem, solvers), tol, time_limit, _FIRST_LIMIT)
        # With no reference solver, the second opinion has to be another external one.
        if solvers == list(EXTERNAL) and [row.is_model for row in rows if row.verdict != "skipped"] == [True]:
            rows += _run_side(model_methods(family, problem, ["scs"]), tol, time_limit, _FIRST_LIMIT)
    anchor = next((row.solution for row in rows if row.certified), None)
    rows = [_measured(family, row, anchor) for row in rows]
    if pieces is not None:
        rows += _probed(pieces[0], solvers, tol, time_limit)
    return Comparison(repr(problem), tuple(rows), tol, () if pieces is None else (pieces[1],))


def _run_side(
    methods: Iterable[Method],
    tol: float,
    time_limit: float | None,
    default_limit: float,
    history: bool = False,
) -> list[Row]:
    rows = []
    for method in methods:
        rows.append(
            row := _run(
                method,
                Run(
                    time_limit=default_limit if time_limit is None else time_limit,
                    history=history,
                    brief=True,
                ),
                tol,
            )
        )
        if row.certified and row.solution is not None:
            default_limit = min(default_limit, max(_LEAST_LIMIT, 5 * row.solution.seconds))
    return rows


def _run(method: Method, run: Run, tol: float) -> Row:
    try:
        solution = attempt(method, run, tol)
    except NotApplicable as refusal:
        return Row(method.name, method.is_model, "skipped", str(refusal))
    except MemoryError as error:
        return Row(method.name, method.is_model, "skipped", f"it does not fit in memory. {error}")
    except Exception as error:  # one method's crash is a finding, and the others still run
        return Row(method.name, method.is_model, "crashed", f"{type(error).__name__}: {error}")
    certificate = solution.certificate
    assert certificate is not None
    if certificate.ok:
        return Row(method.name, method.is_model, certificate.verdict, solution.message, solution)
    if solution.message:
        reason = f"{solution.message}. Its answer is {certificate.verdict}: {certificate.reason}"
        return Row(method.name, method.is_model, "stalled", reason, solution)
    return Row(method.name, method.is_model, certificate.verdict, certificate.reason, solution)


def _measured(family: Family, row: Row, anchor: Solution | None) -> Row:
    """The row with its largest relative difference from the anchor in any unique quantity."""
    solution = row.solution
    if solution is None or anchor is None:
        return row
    if solution.status in NO_OPTIMUM or anchor.status in NO_OPTIMUM:
        return replace(row, distance=0.0 if solution.status == anchor.status else math.inf)
    judged = solution.problem.answer_shapes().keys() & set(solution)  # what is only reported may be infinite
    if not solution.values or not all(np.isfinite(solution[name]).all() for name in judged):
        return row
    with np.errstate(all="ignore"):
        ours, theirs = (
            family.unique(anchor.problem, solution.values),
            family.unique(anchor.problem, anchor.values),
        )
        apart = [
            ratio(np.abs(ours[name].value - value), scale)
            for name, (value, scale) in theirs.items()
            if name in ours
        ]
    return replace(row, distance=float(np.max([np.max(part, initial=0.0) for part in apart], initial=0.0)))


def _probed(
    probes: Sequence[Probe], solvers: Sequence[str], tol: float, time_limit: float | None
) -> list[Row]:
    """One row for each solver on the pieces' first model: its worst piece, with the total effort."""
    by_method: dict[str, list[Row]] = {}
    for label, problem, values in probes:
        family = family_of(problem)
        expected = Solution(problem, problem.complete(values), "optimal")
        for row in _run_side(
            model_methods(family, problem, solvers)[: len(solvers)], tol, time_limit, _FIRST_LIMIT
        ):
            row = replace(_measured(family, row, expected), reason=row.reason and f"{label}: {row.reason}")
            by_method.setdefault(row.method, []).append(row)
    worst_rows = []
    for rows in by_method.values():
        worst = max(rows, key=lambda row: (not row.certified, row.distance))
        if worst.solution is not None:
            solved = [row.solution for row in rows if row.solution is not None]
            seconds, steps = sum(s.seconds for s in solved), sum(s.iterations or 0 for s in solved)
            worst = replace(worst, solution=replace(worst.solution, seconds=seconds, iterations=steps))
        worst_rows.append(replace(worst, is_piece=True))
    return worst_rows
