"""Projection, by each set's exact method."""

from __future__ import annotations

from karush.problems.projection import Projection
from karush.problems.solution import Solution
from karush.reference.run import Run
from karush.reference.sets import EmptySet, projector


def exact(problem: Projection, run: Run) -> Solution:
    try:
        return run.finish(problem, {"x": projector(problem.onto, run)(problem.point)})
    except EmptySet as empty:
        return run.finish(problem, {"y": empty.ray}, "infeasible")
