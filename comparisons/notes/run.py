"""Run the notes' claims, by topic."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

from karush.comparisons.derivations.finding import Finding, written
from karush.comparisons.notes import TOPICS
from karush.comparisons.notes.claim import Claim
from karush.problems import arrays
from karush.problems.result import Grid, Result, View


class Outcome(NamedTuple):
    topic: str
    claim: Claim
    finding: Finding

    @property
    def ok(self) -> bool:
        return self.finding.verdict == ("passed" if self.claim.holds else "refuted")


@dataclass(frozen=True, repr=False)
class Derivations(Result):
    """`ok` when every true claim passes and every false one is refuted."""

    outcomes: tuple[Outcome, ...]
    seed: int

    @property
    def ok(self) -> bool:
        return bool(self.outcomes) and all(outcome.ok for outcome in self.outcomes)

    def fields(self) -> dict[str, Any]:
        checks = [
            finding.to_dict()
            | {
                "topic": topic,
                "claim": claim.text,
                "holds": claim.holds,
                "ok": Outcome(topic, claim, finding).ok,
            }
            for topic, claim, finding in self.outcomes
        ]
        return {"seed": self.seed, "checks": checks}

    def view(self) -> View:
        rows = [
            (
                each.topic,
                "ok" if each.ok else "failed",
                each.finding.verdict,
                each.finding.tried,
                each.claim.text,
            )
            for each in self.outcomes
        ]
        notes = [
            f"{claim.text}\n  {finding.reason}\n  Counterexample: {written(finding.counterexample)}"
            for _, claim, finding in self.outcomes
            if finding.reason
        ]
        passed = sum(each.ok for each in self.outcomes)
        headline = f"{'ok' if self.ok else 'FAILED'}: {passed} of {len(rows)} claims came out as expected"
        grid = Grid(("topic", "result", "finding", "tried", "claim"), rows, longest=len(rows))
        return View(
            headline, [grid], [*notes, f"Seed {self.seed}. A pass means that no counterexample was found."]
        )


def claims(topic: str) -> list[Claim]:
    return import_module(f"karush.comparisons.notes.{topic}").CLAIMS


def check_notes(
    topics: Iterable[str] = (), *, seed: int = 0, track: Callable[[Sequence[Any]], Iterable[Any]] = iter
) -> Derivations:
    """Check the claims of these topics, or of all."""
    names = [topics] if isinstance(topics, str) else topics
    chosen = [arrays.choice("topic", name.replace("-", "_"), TOPICS) for name in names] or TOPICS
    work, seed = (
        [(topic, claim) for topic in chosen for claim in claims(topic)],
        arrays.count("seed", seed, minimum=0),
    )
    return Derivations(tuple(Outcome(topic, claim, claim.check(seed)) for topic, claim in track(work)), seed)
