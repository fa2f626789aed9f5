"""What a battery found."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from typing import Any

from karush.comparisons.battery.instances import Case
from karush.problems.certificate import Certificate
from karush.problems.result import Grid, Result, View


@dataclass(frozen=True)
class Trial:
    """One call of the solver, judged. `kind` is empty for a pass."""

    case: Case
    kind: str = (
        ""  # refuted, inconclusive, false status, wrong shape, exception, changed input, hang or crash
    )
    reason: str = ""
    answer: Any = None
    certificate: Certificate | None = None
    seconds: float = 0.0
    iterations: int | None = None


@dataclass(frozen=True, repr=False)
class Failure(Result):
    """`problem` is the shrunk instance. `diagnosis` is a verified slip, or else the broken condition."""

    trial: Trial
    original: Any
    diagnosis: str
    test: str  # ready to paste

    @property
    def ok(self) -> bool:
        return False

    @property
    def problem(self) -> Any:
        return self.trial.case.problem

    @property
    def group(self) -> str:
        return self.trial.case.group

    def __getattr__(self, name: str) -> Any:
        if name in ("kind", "reason", "answer", "certificate"):
            return getattr(self.trial, name)
        raise AttributeError(name)

    def fields(self) -> dict[str, Any]:
        found = {name: getattr(self, name) for name in ("group", "kind", "reason", "diagnosis", "test")}
        return found | {"seed": self.trial.case.seed, "problem": repr(self.problem)}

    def view(self) -> View:
        lines = [] if self.diagnosis == self.reason else [f"Diagnosis: {self.diagnosis}"]
        return View(
            f"{self.group}, {self.kind}: {self.reason}", notes=[*lines, textwrap.indent(self.test, "    ")]
        )


@dataclass(frozen=True)
class Group:
    name: str
    tried: int
    failed: int
    error: float  # the largest measure in any passing certificate
    iterations: int | None  # over the passes, if the solver reports them
    seconds: float  # the median


@dataclass(frozen=True, repr=False)
class Report(Result):
    """`failures` holds the smallest few, shrunk; `groups` counts them all."""

    solver: str
    family: str
    features: tuple[str, ...]
    left_out: tuple[str, ...]
    seed: int
    tol: float
    groups: tuple[Group, ...]
    failures: list[Failure]
    regressions: list[str] = field(default_factory=list)
    notes: tuple[str, ...] = ()

    @property
    def tried(self) -> int:
        return sum(group.tried for group in self.groups)

    @property
    def failed(self) -> int:
        return sum(group.failed for group in self.groups)

    @property
    def ok(self) -> bool:
        return self.tried > 0 and not self.failed and not self.regressions

    def fields(self) -> dict[str, Any]:
        names = (
            "solver",
            "family",
            "features",
            "left_out",
            "seed",
            "tol",
            "tried",
            "failed",
            "failures",
            "regressions",
            "notes",
        )
        return {name: getattr(self, name) for name in names} | {
            "groups": [vars(group) for group in self.groups]
        }

    def view(self) -> View:
        outcome = (
            f"fails {self.failed} of"
            if self.failed
            else "has regressed on"
            if self.regressions
            else "passes all"
        )
        headline = f"{'ok' if self.ok else 'FAILED'}: {self.solver} {outcome} {self.tried} instances of {self.family}"
        rows = [
            (
                g.name,
                "failed" if g.failed else "passed" if g.tried else "not run",
                g.tried,
                g.failed,
                g.error,
                g.iterations,
                1e3 * g.seconds,
            )
            for g in self.groups
        ]
        columns = ("group", "result", "tried", "failed", "worst pass", "iter", "ms")
        notes = [f"{failure}\n" for failure in self.failures] + [
            f"Regression: {line}" for line in self.regressions
        ]
        notes += self.notes
        settings = f"Seed {self.seed}, tol {self.tol:g}. Features: {', '.join(self.features) or 'none'}."
        notes.append(settings + (f" Left out: {', '.join(self.left_out)}." if self.left_out else ""))
        return View(headline, [Grid(columns, rows, {"worst pass": ".0e", "ms": ".2f"})], notes)
