"""What each constraint costs: the derivative of the optimum with respect to its right-hand side."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from karush.comparisons.anchor import Anchor
from karush.comparisons.family import as_problem
from karush.comparisons.methods import model
from karush.comparisons.model_problem import ModelProblem
from karush.comparisons.prices_face import face_at
from karush.comparisons.prices_range import ranges
from karush.comparisons.prices_rows import Rows, priced_rows
from karush.problems.certificate import Certificate
from karush.problems.errors import InputError
from karush.problems.result import Grid, Result, View
from karush.problems.solution import NO_OPTIMUM

_TOL = 1e-6


@dataclass(frozen=True)
class Price:
    """`low` and `high` are the one-sided derivatives, and `value` is one optimal multiplier between them.

    Each is a number for a scalar constraint, and otherwise an array of the constraint's shape.
    """

    low: Any
    high: Any
    value: Any
    binding: Any


class NoPrice(InputError, KeyError):
    """Nothing with a price has that name."""

    __str__ = InputError.__str__


@dataclass(frozen=True, repr=False)
class Prices(Result):
    """Look a price up by the constraint's name, its index or the constraint itself."""

    by_name: Mapping[str, Price]
    certificate: Certificate
    objective: float
    _names: Sequence[str]  # of the constraints, in order
    _ids: Mapping[int, str]
    _groups: Mapping[str, Sequence[str]]

    @property
    def ok(self) -> bool:
        return self.certificate.ok and not self._unknown()

    def _unknown(self) -> list[str]:
        return [name for name, price in self.by_name.items() if np.isnan([price.low, price.high]).any()]

    def __iter__(self) -> Iterator[str]:
        return iter(self.by_name)

    def __len__(self) -> int:
        return len(self.by_name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and (name in self.by_name or name in self._groups)

    def __getitem__(self, key: str | int | cp.Constraint) -> Price:
        name: Any = key
        if isinstance(key, cp.Constraint):
            name = self._ids.get(key.id)
        elif isinstance(key, int | np.integer) and -len(self._names) <= key < len(self._names):
            name = self._names[int(key)]
        if name in self.by_name:
            return self.by_name[name]
        if name in self._groups:
            parts = [self[member] for member in self._groups[name]]
            if len(parts) == 1:
                return parts[0]
            columns = zip(*(vars(part).values() for part in parts), strict=True)
            return Price(*(np.concatenate([np.ravel(each) for each in column]) for column in columns))
        if name in self._names:
            raise NoPrice(f"{name} has no real right-hand side, so it has no price")
        raise NoPrice(f"{key} is not one of the constraints: {', '.join(self.by_name) or 'there are none'}")

    def fields(self) -> dict[str, Any]:
        return {
            "objective": self.objective,
            "verdict": self.certificate.verdict,
            "prices": {name: vars(price) for name, price in self.by_name.items()},
        }

    def view(self) -> View:
        rows = []
        for name, price in self.by_name.items():
            low, high, binding = map(np.asarray, (price.low, price.high, price.binding))
            for at in np.ndindex(low.shape):
                label = name + (str(list(at)) if at else "")
                rows.append([label, "yes" if binding[at] else "no", float(low[at]), float(high[at])])
        rows.sort(key=lambda row: row[1] == "no")
        notes = ["A price is d optimum / d right-hand side. Where low < high, they are its one-sided values."]
        if unpriced := [name for name in self._names if name not in self.by_name]:
            notes.append(f"No real right-hand side, so no price: {', '.join(unpriced)}")
        if unknown := self._unknown():
            notes.append(f"An end of the range could not be found for: {', '.join(unknown)}")
        headline = f"Prices at the certified optimum {self.objective:.10g}"
        if not self.certificate.ok:
            headline = f"Prices not to be trusted, as no optimum was certified: {self.certificate.reason}"
        return View(headline, [Grid(["constraint", "binding", "low", "high"], rows)], notes)


def prices(problem: Any) -> Prices:
    """d optimum / d right-hand side, for each constraint of a variant, a CVXPY problem or a family's model.

    The right-hand side is the side without variables, however the constraint was typed. With variables on
    both sides it is a constant added to the larger side of an inequality, or to the right of an equality.
    """
    problem = as_problem(problem)
    if not isinstance(problem, ModelProblem):
        problem = ModelProblem(model(problem))
    anchor, certificate = _optimum(problem)
    names = list(problem.constraints)
    return Prices(
        _priced(problem, anchor, priced_rows(problem)),
        certificate,
        problem.objective(problem.values_at(anchor.x)),
        names,
        {constraint.id: name for constraint, name in zip(problem.source.constraints, names, strict=False)},
        getattr(problem, "groups", {}),
    )


def _optimum(problem: ModelProblem) -> tuple[Anchor, Certificate]:
    """The first certified solve. On curved cones the first of all is too rough for its multipliers."""
    tried = []
    for k in count():
        anchor = next(islice(problem.anchors(), k, None), None)  # afresh, since certifying also reads them
        if anchor is None:
            break
        if anchor.status in NO_OPTIMUM:
            advice = {
                "infeasible": "kr.conflict names the constraints that clash",
                "unbounded": "add a constraint that limits it (kr.conflict is for infeasible problems)",
            }
            raise InputError(f"the problem is {anchor.status}, so it has no prices: {advice[anchor.status]}")
        # Where the data give a variable no size, a solver leaves noise in place of zero.
        anchor = replace(anchor, x=np.where(anchor.sizes > 0, anchor.x, 0.0))
        certificate = problem.certify(problem.complete(problem.values_at(anchor.x)), _TOL)
        if certificate.ok and not _closes_the_gap(problem, anchor, _TOL):
            certificate = Certificate("inconclusive", "the multipliers did not pass our checks", _TOL)
        tried.append((anchor, certificate))
        # A rough solve leaves slack in a row that binds, which would then get no price.
        is_sharp = problem.compiled.program.is_qp or (k and _closes_the_gap(problem, anchor, 1e-3 * _TOL))
        if certificate.ok and is_sharp:
            break
    return min(tried[::-1], key=lambda pair: (not pair[1].ok, pair[0].status != "optimal"))


def _closes_the_gap(problem: ModelProblem, anchor: Anchor, tol: float) -> bool:
    """Whether these multipliers prove the optimum, which the certificate may have from another solve."""
    values = problem.values_at(anchor.x)
    terms = np.max(problem.evaluation(values, problem.sizes_at(anchor)).of(problem.goal.expr).size)
    program = problem.compiled.program
    gap = abs(anchor.z @ (program.b - program.A @ anchor.x))
    return anchor.status == "optimal" and bool(gap <= tol * terms)


def _priced(problem: ModelProblem, anchor: Anchor, rows: Mapping[str, Rows]) -> dict[str, Price]:
    if not rows:
        return {}
    index, weight = (np.concatenate([np.ravel(each[k]) for each in rows.values()]) for k in range(2))
    used = np.flatnonzero(weight)
    low, value, high = np.zeros((3, len(index)))
    binding = np.zeros(len(index), dtype=bool)
    if len(used):
        face = face_at(problem.compiled.program, anchor)
        entries = problem.sense * weight[used], (used, index[used])
        low, value, high = ranges(face, sp.csr_array(entries, shape=(len(index), len(anchor.z))))
        binding[used] = face.binding[index[used]]
    found, position = {}, 0
    for name, each in rows.items():
        at, shape = slice(position, position := position + np.size(each.row)), np.shape(each.row)
        parts = (low[at] + 0.0, high[at] + 0.0, value[at] + 0.0, binding[at])
        found[name] = Price(*(part.reshape(shape) if shape else part.item() for part in parts))
    return found
