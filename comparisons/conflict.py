"""Why a problem is infeasible: an irreducible subset of its constraints, a proof, and the least repair."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

import cvxpy as cp
import numpy as np

from karush.comparisons.conflict_members import system_of_model, system_of_qp
from karush.comparisons.conflict_repair import least_repair
from karush.comparisons.conflict_search import Blame, evidence, irreducible
from karush.comparisons.conflict_system import System
from karush.comparisons.model_problem import ModelProblem
from karush.problems import arrays
from karush.problems.certificate import TOL, Certificate, Condition
from karush.problems.errors import InputError
from karush.problems.qp import QP
from karush.problems.result import Grid, Result, View
from karush.reference.run import Run


@dataclass(frozen=True, repr=False)
class Proof(Certificate):
    """The verdict on the claim that the problem is infeasible, with each member's weights in the ray."""

    multipliers: dict[str, Any] = field(default_factory=dict)

    def fields(self) -> dict[str, Any]:
        return super().fields() | {"multipliers": self.multipliers}


@dataclass(frozen=True, repr=False)
class Conflict(Result):
    """`rows` lists each member's entries that take part. `repair` has the least sum of amounts, each in its
    constraint's shape and units, and `point` meets the constraints once they are relaxed by it."""

    status: Literal["feasible", "infeasible", "undecided"]
    proof: Proof
    rows: dict[str, list[Any]] = field(default_factory=dict)
    repair: dict[str, Any] = field(default_factory=dict)
    point: dict[str, Any] | None = None
    irreducible: bool = False
    least: bool = False

    @property
    def ok(self) -> bool:
        return self.status == "feasible"

    @property
    def names(self) -> list[str]:
        return list(self.rows)

    def fields(self) -> dict[str, Any]:
        names = ("status", "names", "rows", "irreducible", "proof", "repair", "least")
        return {name: getattr(self, name) for name in names}

    def view(self) -> View:
        if self.status != "infeasible":
            return View(f"{self.status}: {self.proof.reason}")
        grids = [Grid(("constraint", "entries"), [(name, _few(rows)) for name, rows in self.rows.items()])]
        repairs = [(name, _few(_entries(by)), float(np.sum(by))) for name, by in self.repair.items()]
        grids += [Grid(("relax", "entries", "by, in all"), repairs)] * bool(repairs)
        notes = [
            "Without any one of these entries, the others can be met."
            if self.irreducible
            else "Not shown to be irreducible: some removals were beyond double precision or the time limit.",
            "No repair passed the checks."
            if not self.repair
            else "The repair has the least sum of amounts, each in its constraint's own units."
            if self.least
            else "The repair works, but was not shown to have the least sum of amounts.",
        ]
        return View(
            f"infeasible: {_few(self.names)} cannot be met{' together' * (len(self.rows) > 1)}", grids, notes
        )


def conflict(problem: Any, *, time_limit: float = 120.0) -> Conflict:
    """Explain why a variant, a CVXPY problem or a QP is infeasible. Of the objective, only its domain counts.

    No new solve starts after `time_limit` seconds, and the result then says what was left unproved.
    """
    if not arrays.number("time_limit", time_limit) > 0:
        raise InputError(f"time_limit must be positive, not {time_limit}")
    run = Run(time_limit=time_limit)
    if isinstance(problem, cp.Problem):
        problem = ModelProblem(problem)
    if not isinstance(problem, QP | ModelProblem):
        raise InputError(
            f"problem must be a CVXPY problem, a QP or a result of kr.constrain, not {type(problem).__name__}"
        )
    system = system_of_qp(problem) if isinstance(problem, QP) else system_of_model(problem)
    if system is None:
        shapes: Any = problem.answer_shapes()
        point = {name: np.zeros(shapes[name]) for name in problem.required()}
        return Conflict("feasible", Proof("refuted", "there are no constraints", TOL), point=point)
    everything = np.ones(len(system.member_of), dtype=bool)
    for found in evidence(system, everything, run):
        if isinstance(found, Blame):
            return _explained(system, found, problem.sense, run)
        columns, anchor = found
        if values := system.read(columns, anchor.x, anchor.sizes, np.zeros(len(everything))):
            return Conflict(
                "feasible", Proof("refuted", "a checked point meets every constraint", TOL), point=values
            )
    reason = "no solve gave a feasible point or a ray that passes the checks"
    return Conflict("undecided", Proof("inconclusive", reason + " in time" * (run.seconds_left <= 0), TOL))


def _explained(system: System, blame: Blame, sense: float, run: Run) -> Conflict:
    repair = least_repair(system, run)
    blame, is_irreducible = irreducible(system, blame, run)
    multipliers = system.readout @ blame.ray
    multipliers = system.by_name(multipliers / (np.abs(multipliers).max() or 1.0), blame.on)
    reason = f"it is infeasible: a combination of {_few(list(multipliers))} reads 0 ≤ a negative number"
    exact = (Condition("primal", 0.0, 0.0, ""),)
    return Conflict(
        "infeasible",
        Proof("certified", reason, TOL, sense * np.inf, conditions=exact, multipliers=multipliers),
        {name: _entries(on) for name, on in system.by_name(blame.on, blame.on).items()},
        system.by_name(repair.amounts, repair.amounts > 0) if repair else {},
        repair.point if repair else None,
        is_irreducible,
        bool(repair and repair.least),
    )


def _entries(values: Any) -> list[Any]:
    return [at[0] if len(at) == 1 else tuple(at) for at in np.argwhere(np.atleast_1d(values)).tolist()]


def _few(items: list[Any]) -> str:
    return ", ".join(map(str, items[:6])) + f" and {len(items) - 6} more" * (len(items) > 6)
