"""Cross-check every family's examples."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from karush.comparisons.compare import compare
from karush.comparisons.comparison import Comparison
from karush.comparisons.family import Family, families
from karush.problems.certificate import TOL
from karush.problems.result import Grid, Result, View


@dataclass(frozen=True, repr=False)
class Catalogue(Result):
    entries: tuple[tuple[str, str, Comparison], ...]  # (family, example, comparison)

    @property
    def ok(self) -> bool:
        return bool(self.entries) and all(comparison.ok for *_, comparison in self.entries)

    def fields(self) -> dict[str, Any]:
        return {
            "checks": [
                {"family": family, "example": title, **c.to_dict()} for family, title, c in self.entries
            ]
        }

    def sections(self) -> dict[str, Result]:
        return {f"{family}: {title}": comparison for family, title, comparison in self.entries}

    def view(self) -> View:
        rows, notes = [], []
        for family, title, comparison in self.entries:
            solution = comparison.solution
            found = (
                None
                if solution is None
                else solution.objective
                if solution.status == "optimal"
                else solution.status
            )
            rows.append((family, title, "ok" if comparison.ok else "failed", comparison.tally, found))
            notes += [f"{family}, {title}: {fault}" for fault in comparison.faults]
            short = [
                f"{r.method} ({r.verdict})"
                for r in comparison.rows
                if r.verdict not in ("certified", "skipped")
            ]
            notes += [f"{family}, {title}: not certified: {', '.join(short)}"] if short else []
        passed = sum(comparison.ok for *_, comparison in self.entries)
        headline = f"{'ok' if self.ok else 'FAILED'}: {passed} of {len(rows)} problems pass the cross-check"
        grid = Grid(("family", "data", "result", "certified", "objective"), rows, {"objective": ".8g"})
        return View(headline, [grid], [*notes, "For each method's evidence, run `karush check FAMILY`."])


def check_catalogue(
    chosen: Sequence[Family] | None = None,
    *,
    tol: float = TOL,
    time_limit: float | None = None,
    track: Callable[[Sequence[Any]], Iterable[Any]] = iter,
) -> Catalogue:
    """`track` wraps the list of work, to show progress."""
    work = [
        (family.name, *example) for family in chosen or families() for example in family.examples().items()
    ]
    return Catalogue(
        tuple(
            (name, title, compare(problem, tol=tol, time_limit=time_limit))
            for name, title, problem in track(work)
        )
    )
