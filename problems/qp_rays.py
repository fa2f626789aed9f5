"""Judge the claim that a QP is infeasible or unbounded, by its ray."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from karush.problems.arrays import Array
from karush.problems.certificate import Certificate, Condition
from karush.problems.problem import Values
from karush.problems.qp_certificate import certify_optimal, feasibility
from karush.problems.qp_correction import EXACT
from karush.problems.qp_scales import Scales
from karush.problems.rounding import ratio
from karush.problems.saddle import NULL, nullified, stacked
from karush.problems.solution import Solution

if TYPE_CHECKING:
    from karush.problems.qp import QP

_CLEAR = 1e-11  # the least share of its terms by which a ray must make its point


def certify_claim(problem: QP, status: str, values: Values, hint: Solution | None, tol: float) -> Certificate:
    """A ray that is missing or too rough is replaced by the untrusted solve's, and checked alike."""
    prove = _infeasible if status == "infeasible" else _unbounded
    for source in [values] + ([] if hint is None else [hint.values]):
        if proof := prove(problem, source):
            exact = (Condition("primal", 0.0, 0.0, ""),)
            return Certificate(
                "certified",
                proof,
                tol,
                problem.sense * (np.inf if status == "infeasible" else -np.inf),
                conditions=exact,
            )
    if hint is not None and (witness := _witness_against(problem, status, hint, tol)):
        return Certificate("refuted", f"called {status}, but {witness}", tol)
    return Certificate("inconclusive", f"called {status}, but no ray that proves it was given or found", tol)


def farkas_ray(problem: QP, y: Array) -> Array | None:
    """The ray, repaired so that Aᵀy = 0 up to rounding, if it then adds the rows up to 0 ≤ a negative number."""
    y = nullified(problem.A.T, np.where(np.isfinite(np.where(y > 0, problem.u, problem.l)), y, 0.0))
    terms = y * np.where(y > 0, problem.u, np.where(y < 0, problem.l, 0.0))
    cancels = np.all(np.abs(y @ problem.A) <= NULL * (np.abs(y) @ abs(problem.A)))
    return y if cancels and terms.sum() < -_CLEAR * np.abs(terms).sum() else None


def _infeasible(problem: QP, values: Values) -> str:
    if "y" not in values or (y := farkas_ray(problem, values["y"])) is None:
        return ""
    rows = np.flatnonzero(y)
    named = ", ".join(problem.row_name(int(row)) for row in rows[:5]) + (
        f" and {len(rows) - 5} more" * (len(rows) > 5)
    )
    return f"it is infeasible: a combination of {named} reads 0 ≤ a negative number"


def _unbounded(problem: QP, values: Values) -> str:
    if "ray" not in values or "x" not in values or not _is_feasible(problem, values["x"]):
        return ""
    ray, held = values["ray"], problem.l == problem.u
    for _ in range(20):
        rows = problem.A[np.flatnonzero(held)]
        ray = nullified(rows if problem.P is None else stacked(problem.P, rows), ray)
        drift = ratio(problem.A @ ray, abs(problem.A) @ np.abs(ray))
        blocked = ((drift > NULL) & np.isfinite(problem.u)) | ((drift < -NULL) & np.isfinite(problem.l))
        if not np.any(blocked & ~held):
            break
        held = held | blocked
    flat = problem.P is None or np.all(np.abs(problem.P @ ray) <= NULL * (abs(problem.P) @ np.abs(ray)))
    if blocked.any() or not flat or not problem.q @ ray < -_CLEAR * (np.abs(problem.q) @ np.abs(ray)):
        return ""
    return "it is unbounded: from a feasible point, a ray improves the objective for ever"


def _is_feasible(problem: QP, x: Array) -> bool:
    """Whether a point that is feasible up to rounding lies at or next to x."""
    rows = problem.replace(P=None, q=np.zeros(len(x)))
    scales = Scales.at(rows, x, np.zeros(len(problem.l)))
    return feasibility(rows, x, scales).value <= EXACT or certify_optimal(rows, x, None, None, 1e-6).ok


def _witness_against(problem: QP, status: str, hint: Solution, tol: float) -> str:
    if status == "infeasible":
        return "a feasible point exists" if "x" in hint.values and _is_feasible(problem, hint["x"]) else ""
    if hint.status == "infeasible":
        return _infeasible(problem, hint.values)
    if hint.status != "unbounded" and "x" in hint.values:
        certificate = certify_optimal(problem, hint["x"], hint.values.get("y"), None, tol)
        return f"its optimum is {certificate.objective:.10g}" if certificate.ok else ""
    return ""
