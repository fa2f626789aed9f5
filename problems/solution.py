"""An answer, with how it was reached and what is claimed for it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from karush.problems.arrays import Array
from karush.problems.certificate import Certificate
from karush.problems.errors import InputError
from karush.problems.problem import Problem, Values
from karush.problems.result import Grid, Result, View

Status = Literal["optimal", "infeasible", "unbounded", "inaccurate"]
NO_OPTIMUM = {"infeasible": math.inf, "unbounded": -math.inf}


@dataclass(frozen=True, repr=False, eq=False)
class Solution(Result):
    """Reads like a mapping: `solution["coef"]`. Without a `certificate`, `status` is only the solver's claim."""

    problem: Problem
    values: Values
    status: Status
    method: str = ""
    iterations: int | None = None
    seconds: float = math.nan
    message: str = ""  # why the solver stopped short
    history: Mapping[str, Array] = field(default_factory=dict)
    certificate: Certificate | None = None

    @property
    def ok(self) -> bool:
        return self.status != "inaccurate"

    @cached_property
    def objective(self) -> float:
        if self.status in NO_OPTIMUM:
            return self.problem.sense * NO_OPTIMUM[self.status]
        with np.errstate(all="ignore"):
            return float(self.problem.objective(self.values)) if self.values else math.nan

    def __getitem__(self, name: str) -> Any:
        if name not in self.values:
            if self.values and (compute := self.problem.on_request().get(name)):
                return compute()
            raise KeyError(
                f"this {self.status} solution has no {name!r}: it has {', '.join(self) or 'no values'}"
            )
        return self.values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.values)

    def keys(self) -> Iterator[str]:
        return iter(self.values)

    def predict(self, X: Any) -> Array:
        if self.status in NO_OPTIMUM or not self.values:
            raise InputError(f"there is nothing to predict with: the solution is {self.status}")
        return self.problem.predict(self.values, X)

    def fields(self) -> dict[str, Any]:
        names = ("status", "objective", "method", "iterations", "seconds", "message", "values", "certificate")
        labels = {name: labels for name in self if (labels := self.problem.labels(name))}
        return {
            "problem": repr(self.problem),
            **{name: getattr(self, name) for name in names},
            "labels": labels,
        }

    def view(self) -> View:
        # Parts of the answer that run along the same axis share a table.
        tables: dict[Any, dict[str, Any]] = {}
        notes = []
        for name, value in self.values.items():
            labels = self.problem.labels(name)
            if np.ndim(value) == 0:
                notes.append(f"{name} = {value:.10g}")
            elif np.ndim(value) == 1:
                tables.setdefault(labels or len(value), {"": labels or range(len(value))})[name] = value
            elif labels:
                columns = tables.setdefault(len(value), {"": range(len(value))})
                columns |= {f"{name}[{label}]": value[:, k] for k, label in enumerate(labels)}
            else:
                notes.append(f"{name}: an array of shape {np.shape(value)}")
        grids = [
            Grid(list(table), list(zip(*table.values(), strict=True))) for key, table in tables.items() if key
        ]
        if self.values and self.status not in NO_OPTIMUM:
            notes += self.problem.remarks(self.values)
        if self.message:
            notes.append(self.message)
        evidence = self.certificate
        notes.append("not checked" if evidence is None else f"{evidence.verdict}: {evidence.reason}")
        return View(
            f"{self.status}: objective {self.objective:.10g}, by {self.method}, for {self.problem}",
            grids,
            notes,
        )
