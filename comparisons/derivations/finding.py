"""What a derivation check found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np

from karush.comparisons.battery.parts import NotData, source
from karush.problems.result import Grid, Result, View


@dataclass(frozen=True, repr=False)
class Part(Result):
    """One thing that a derivation claims. It is ok if it was decided on most instances and refuted on none."""

    name: str
    tried: int  # instances on which it was decided
    undecided: int = 0
    reason: str = ""  # why it is refuted
    counterexample: Any = None  # shrunk
    original: Any = None

    @property
    def verdict(self) -> str:
        return "refuted" if self.reason else "passed" if self.tried > self.undecided else "inconclusive"

    @property
    def ok(self) -> bool:
        return self.verdict == "passed"

    def fields(self) -> dict[str, Any]:
        found = {name: getattr(self, name) for name in ("name", "verdict", "tried", "undecided", "reason")}
        return found | {"counterexample": written(self.counterexample) if self.reason else None}

    def view(self) -> View:
        if self.reason:
            return View(f"{self.name}: {self.reason}\n  Counterexample: {written(self.counterexample)}")
        return View(f"{self.name}: {self.verdict} on {self.tried} instances")


@dataclass(frozen=True, repr=False)
class Finding(Result):
    """`finding["weak duality"]`, or `finding.weak`, is one of its parts."""

    claim: str
    parts: tuple[Part, ...]
    seed: int = 0
    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(
        default_factory=dict
    )  # such as a constant `factor`; read as attributes

    def __getitem__(self, name: str) -> Part:
        return {part.name: part for part in self.parts}[name]

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("details", ()):
            return self.details[name]
        for part in vars(self).get("parts", ()):
            if part.name.split()[0] == name:
                return part
        raise AttributeError(name)

    @property
    def ok(self) -> bool:
        return bool(self.parts) and all(part.ok for part in self.parts)

    @property
    def verdict(self) -> str:
        return "passed" if self.ok else "refuted" if self.reason else "inconclusive"

    @property
    def tried(self) -> int:
        return max((part.tried for part in self.parts), default=0)

    @property
    def reason(self) -> str:
        return next((part.reason for part in self.parts if part.reason), "")

    @property
    def counterexample(self) -> Any:
        return next((part.counterexample for part in self.parts if part.reason), None)

    def fields(self) -> dict[str, Any]:
        names = ("claim", "verdict", "tried", "reason", "parts", "seed", "notes")
        return {name: getattr(self, name) for name in names} | dict(self.details)

    def view(self) -> View:
        outcomes = {
            "passed": f"no counterexample in {self.tried} instances (seed {self.seed})",
            "refuted": "there is a counterexample",
            "inconclusive": "too few instances could be decided",
        }
        rows = [(part.name, part.verdict, part.tried, part.undecided) for part in self.parts]
        notes = [part.view().headline for part in self.parts if part.reason]
        grid = Grid(("part", "verdict", "tried", "undecided"), rows)
        return View(f"{self.verdict}: {self.claim}: {outcomes[self.verdict]}", [grid], [*notes, *self.notes])


def written(instance: Any) -> str:
    """As code where that is possible."""
    if isinstance(instance, Mapping | SimpleNamespace):
        named = instance if isinstance(instance, Mapping) else vars(instance)
        return ", ".join(f"{name}={written(value)}" for name, value in named.items())
    try:
        return source(instance)
    except NotData:
        with np.printoptions(threshold=40):
            return repr(instance)
