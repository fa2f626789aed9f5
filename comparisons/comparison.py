"""The outcome of running every method on one problem."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from karush.problems.certificate import KKT, Certificate
from karush.problems.result import Grid, Result, View
from karush.problems.solution import NO_OPTIMUM, Solution

# Two certified answers may each be `tol` from the truth, by estimates that are themselves approximate.
AGREEMENT = 10


@dataclass(frozen=True)
class Row:
    method: str
    is_model: bool
    verdict: str  # the certificate's, or "skipped", "stalled" or "crashed"
    reason: str = ""
    solution: Solution | None = None
    distance: float = math.nan  # from the anchor's answer, in the unique quantities
    is_piece: bool = False  # whether `solution` answers only a piece of the problem

    @property
    def certified(self) -> bool:
        return self.verdict == "certified"

    @property
    def certificate(self) -> Certificate | None:
        return None if self.solution is None else self.solution.certificate

    def fields(self) -> dict[str, Any]:
        solution, certificate = self.solution, self.certificate
        found: dict[str, Any] = {"method": self.method, "verdict": self.verdict, "reason": self.reason}
        found |= {
            name: getattr(solution, name, None) for name in ("status", "objective", "iterations", "seconds")
        }
        found |= {name: getattr(certificate, name, None) for name in ("gap", "residuals")}
        return (
            found
            | {"distance": self.distance, "is_model": self.is_model}
            | ({"objective": None} if self.is_piece else {})
        )


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """`ok` when the default reference solver and a model are certified, and all certified answers agree.
    Where one side cannot exist, the other decides."""

    title: str
    rows: tuple[Row, ...]
    tol: float
    remarks: tuple[str, ...] = ()

    def __getitem__(self, method: str) -> Row:
        return {row.method: row for row in self.rows}[method]

    @property
    def solution(self) -> Solution | None:
        """The anchor: the first certified answer."""
        return next((row.solution for row in self.rows if row.certified and not row.is_piece), None)

    @property
    def objective(self) -> float:
        return math.nan if self.solution is None else self.solution.objective

    @property
    def faults(self) -> list[str]:
        """Why it is not ok."""
        references, models = self._ran(is_model=False), self._ran(is_model=True)
        faults = [] if references or models else ["no method applies"]
        if references and not references[0].certified:
            faults.append(f"the default reference solver, {references[0].method}, is not certified")
        if models and not any(row.certified for row in models):
            faults.append("no model is certified")
        apart = [
            row.method for row in self.rows if row.certified and not row.distance <= AGREEMENT * self.tol
        ]
        if apart and self.solution is not None:
            faults.append(f"{', '.join(apart)} and {self.solution.method} are certified, yet disagree")
        return faults

    @property
    def ok(self) -> bool:
        return not self.faults

    @property
    def tally(self) -> str:
        return f"{sum(row.certified for row in self.rows)} of {sum(row.verdict != 'skipped' for row in self.rows)}"

    def _ran(self, is_model: bool) -> list[Row]:
        return [row for row in self.rows if row.is_model == is_model and row.verdict != "skipped"]

    def fields(self) -> dict[str, Any]:
        return {
            "problem": self.title,
            "status": "inaccurate" if self.solution is None else self.solution.status,
            "objective": self.objective,
            "tol": self.tol,
            "faults": self.faults,
            "methods": [row.fields() for row in self.rows],
            "remarks": self.remarks,
        }

    def view(self) -> View:
        status = "" if self.solution is None else self.solution.status
        found = status if status in NO_OPTIMUM else f"objective {self.objective:.10g}"
        outcome = (
            f"{self.tally} methods are certified and agree, {found}" if self.ok else "; ".join(self.faults)
        )
        measures = ("gap", "primal", "dual", "stat.", "compl.", "dist.")
        columns = ("method", "verdict", "objective", *measures, "iter", "ms")
        formats = dict.fromkeys(measures, ".0e") | {"objective": ".9g", "ms": ".0f"}
        notes = [
            f"{row.method} {'is wrong' if row.verdict == 'refuted' else row.verdict}: {row.reason}"
            for row in self.rows
            if row.reason
        ]
        if not self._ran(is_model=True):
            notes.append("No CVXPY model applies, so the reference solver's certificate decides.")
        elif not self._ran(is_model=False):
            count = {1: "one external solve", 2: "two external solves"}.get(
                len(self._ran(is_model=True)), "the external solves"
            )
            notes.append(f"No reference solver applies, so {count} and the certificate are the evidence.")
        headline = f"{'ok' if self.ok else 'FAILED'}: {outcome}\n{self.title}"
        return View(
            headline, [Grid(columns, [_cells(row) for row in self.rows], formats)], [*notes, *self.remarks]
        )


def _cells(row: Row) -> list[Any]:
    solution, certificate = row.solution, row.certificate
    numbers = [math.nan] * 9
    if solution is not None and certificate is not None:
        residuals = [certificate.residuals[name] for name in KKT]
        steps = math.nan if solution.iterations is None else solution.iterations
        objective = math.nan if row.is_piece else solution.objective
        numbers = [objective, certificate.gap, *residuals, row.distance, steps, 1e3 * solution.seconds]
    return [row.method, row.verdict, *(None if math.isnan(number) else number for number in numbers)]
