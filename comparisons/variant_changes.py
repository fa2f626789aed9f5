"""What a variant's added constraints changed: the objective, the answer, and which of them bind."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import cvxpy as cp
import numpy as np

from karush.comparisons.solve import solve
from karush.comparisons.variant_certificate import solved
from karush.problems.certificate import TOL
from karush.problems.errors import InputError
from karush.problems.problem import Values
from karush.problems.result import Grid, Result, View
from karush.problems.solution import Solution

if TYPE_CHECKING:
    from karush.comparisons.variant import Variant

_MOVES_SHOWN = 8


class Move(NamedTuple):
    name: str
    before: float
    after: float


class Tightness(NamedTuple):
    binding: int  # the rows that hold with equality
    rows: int


@dataclass(frozen=True, repr=False)
class Changes(Result):
    """`moved` lists entries of the main array, largest move first. `ok` when both solves are certified."""

    before: Solution
    after: Solution
    moved: tuple[Move, ...]
    constraints: dict[str, Tightness]

    @property
    def ok(self) -> bool:
        return self.before.ok and self.after.ok

    @property
    def cost(self) -> float:
        """How much worse the constraints make the optimum."""
        return self.after.problem.sense * (self.after.objective - self.before.objective)

    @property
    def binding(self) -> list[str]:
        return [name for name, tightness in self.constraints.items() if tightness.binding]

    def summary(self) -> list[str]:
        before, after = (
            f"{s.objective:.10g}" if s.status == "optimal" else s.status for s in (self.before, self.after)
        )
        lines = [f"the constraints take the objective from {before} to {after}"]
        if self.constraints:
            lines.append(f"binding: {', '.join(self.binding) or 'none'}")
        if self.moved:
            lines.append("moved most: " + ", ".join(move.name for move in self.moved[:3]))
        return lines

    def fields(self) -> dict[str, Any]:
        return {
            "before": {"status": self.before.status, "objective": self.before.objective},
            "after": {"status": self.after.status, "objective": self.after.objective},
            "moved": [move._asdict() for move in self.moved],
            "constraints": {name: tightness._asdict() for name, tightness in self.constraints.items()},
        }

    def view(self) -> View:
        moves = [(*move, move.after - move.before) for move in self.moved]
        rows = [(name, *tightness) for name, tightness in self.constraints.items()]
        grids = [
            Grid(("variable", "before", "after", "change"), moves),
            Grid(("constraint", "binding", "rows"), rows),
        ]
        notes = ["For an infeasible variant, kr.conflict names the cause."] * (
            self.after.status == "infeasible"
        )
        return View(self.summary()[0], [grid for grid in grids if grid.rows], notes)


def changes(variant: Any) -> Changes:
    """Solve a variant and its base, and set the two answers side by side."""
    if not hasattr(variant, "added"):
        raise InputError(f"variant must come from kr.constrain, not be a {type(variant).__name__}")
    return changes_at(variant, solve(variant))


def changes_at(variant: Variant, after: Solution) -> Changes:
    before = variant.base_solution
    if after.status != "optimal":
        return Changes(before, after, (), {})
    moved = _moves(variant, before, after.values) if before.status == "optimal" else ()
    return Changes(before, after, moved, _tightness(variant, after.values))


def _moves(variant: Variant, before: Solution, after: Values) -> tuple[Move, ...]:
    """Only the main array is ranked where a family has one, since its other parts are in other units."""
    moves = []
    for name in variant.required() or [next(iter(variant.parts))]:
        old, new, labels = np.real(before[name]), np.real(after[name]), variant.labels(name)
        apart = np.ravel(np.abs(new - old))
        noise = TOL * max(np.max(np.abs(old)), np.max(np.abs(new)))
        for k in np.argsort(-apart)[: min(_MOVES_SHOWN, np.count_nonzero(apart > noise))]:
            index = np.unravel_index(k, np.shape(new))
            place = ", ".join([*map(str, index[:-1]), labels[index[-1]]] if labels else map(str, index))
            moves.append(
                Move(f"{name}[{place}]" if index else name, float(np.ravel(old)[k]), float(np.ravel(new)[k]))
            )
    return tuple(sorted(moves, key=lambda move: -abs(move.after - move.before))[:_MOVES_SHOWN])


def _tightness(variant: Variant, values: Values) -> dict[str, Tightness]:
    anchor = solved(variant)
    at = variant.evaluation(values, None if anchor is None else variant.sizes_at(anchor))
    found = {}
    for name, keys in variant.groups.items():
        tight = [flag for key in keys for flag in np.ravel(_is_tight(variant.constraints[key], at))]
        found[name] = Tightness(int(np.sum(tight)), len(tight))
    return found


def _is_tight(constraint: Any, at: Any) -> Any:
    if isinstance(constraint, cp.SOC):
        axis = constraint.axis if constraint.args[1].ndim == 2 else None
        constraint = cp.norm(constraint.args[1], 2, axis=axis) <= constraint.args[0]
    breach = at.breach(constraint)
    return breach.amount >= -TOL * breach.size
