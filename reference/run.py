"""The one driver of every solver's loop: it owns the limits and keeps the history."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from karush.problems.problem import Problem, Values
from karush.problems.solution import Solution, Status

_usual_time_limit: ContextVar[float | None] = ContextVar("time_limit", default=None)


@contextmanager
def each_run_within(seconds: float | None) -> Iterator[None]:
    """Also limit the runs that nobody asked for, such as the one that finds a certificate its multipliers."""
    token = _usual_time_limit.set(seconds)
    try:
        yield
    finally:
        _usual_time_limit.reset(token)


@dataclass
class Run:
    """One call of a solver, which has the signature `solver(problem, run) -> Solution`."""

    max_iter: int | None = None
    time_limit: float | None = field(default_factory=_usual_time_limit.get)
    history: bool = False
    start: Values | None = None  # a warm start, which a solver may ignore
    brief: bool = False  # one of many in a comparison, so a slow method gets few steps
    tol: float = 0.0  # a solver that can bound its own error may stop once that is well within this
    careful: bool = field(default=False, init=False)  # a second attempt, which may be slow to gain digits
    iterations: int = field(default=0, init=False)
    stopped_by: str = field(default="", init=False)
    _began: float = field(default_factory=time.perf_counter, init=False)
    _records: list[dict[str, Any]] = field(default_factory=list, init=False)

    @property
    def seconds_left(self) -> float:
        return math.inf if self.time_limit is None else self.time_limit - (time.perf_counter() - self._began)

    def steps(self, default_limit: int) -> Iterator[int]:
        """Count iterations until a limit is reached. Loops in one run share the count."""
        limit = self.iterations + default_limit if self.max_iter is None else self.max_iter
        while self.iterations < limit:
            if self.seconds_left <= 0:
                self.stopped_by = f"stopped at the time limit of {self.time_limit:g} s: raise time_limit"
                return
            self.iterations += 1
            yield self.iterations
        self.stopped_by = f"stopped at the limit of {limit} iterations: raise max_iter"

    def patience(self, steps: int) -> int:
        """The default limit of a method that converges slowly but surely."""
        return steps if self.brief else 200 * steps

    def record(self, *, objective: float, residual: float, gap: float = math.nan, **more: Any) -> None:
        """One row of the history. Guard anything costly to compute with `if run.history`."""
        if self.history:
            self._records.append({"objective": objective, "residual": residual, "gap": gap, **more})

    def recorded(self) -> dict[str, Any]:
        names = self._records[0] if self._records else ()
        return {name: np.array([record[name] for record in self._records]) for name in names}

    def finish(
        self, problem: Problem, values: Values, status: Status = "optimal", message: str = ""
    ) -> Solution:
        """The solver's own claim, which is "inaccurate" whenever a limit ended its loop."""
        return Solution(
            problem,
            values,
            "inaccurate" if self.stopped_by else status,
            iterations=self.iterations,
            message=self.stopped_by or message,
            history=self.recorded(),
        )
