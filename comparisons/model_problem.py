"""Any continuous DCP problem, as a problem that karush can solve, certify and compare."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.lin_ops.lin_utils import ID_COUNTER

from karush.comparisons.anchor import Anchor, anchors
from karush.comparisons.conic import Compiled
from karush.comparisons.evaluation import Evaluation
from karush.comparisons.model_certificate import certify_claim, certify_point
from karush.formulations.faithful import faithful_constraint, faithful_objective
from karush.formulations.model import Model
from karush.problems.arrays import Array, dense
from karush.problems.certificate import Certificate
from karush.problems.errors import InputError
from karush.problems.problem import Problem, Shape, Values


class ModelProblem(Problem):
    """A snapshot of a CVXPY problem at its parameters' current values. The answer is its variables, by name.

    A constraint's name is its key in a `Model`, its label, or else "constraints[i]".
    """

    source: cp.Problem
    goal: Any
    constraints: dict[str, Any]
    variables: dict[str, cp.Variable]

    def __init__(self, source: cp.Problem) -> None:
        variables = source.variables()
        if not variables:
            raise InputError("the problem has no variables")
        for variable in variables:
            if variable.attributes["integer"] or variable.attributes["boolean"]:
                raise InputError(f"{variable.name()} is integer: only continuous problems can be checked")
        keys = {constraint.id: name for name, constraint in getattr(source, "named", {}).items()}
        names = distinct(
            [keys.get(c.id) or c.label or f"constraints[{k}]" for k, c in enumerate(source.constraints)]
        )
        self._store(
            source=source,
            goal=faithful_objective(source.objective),
            constraints={
                name: faithful_constraint(c, name) for name, c in zip(names, source.constraints, strict=True)
            },
            variables=dict(
                zip(distinct([v.name() for v in variables], taken=("status",)), variables, strict=True)
            ),
            _anchors=[],
        )

    def __repr__(self) -> str:
        entries = sum(variable.size for variable in self.variables.values())
        return f"a CVXPY problem (variables: {entries}, constraints: {len(self.constraints)})"

    @property
    def sense(self) -> float:
        return -1.0 if isinstance(self.goal, cp.Maximize) else 1.0

    def model(self) -> Model:
        model = Model(self.goal, self.constraints)
        model.answer = lambda: {name: dense(variable.value) for name, variable in self.variables.items()}
        return model

    @cached_property
    def compiled(self) -> Compiled:
        return Compiled(self.model(), track=list(self.variables.values()))

    @cached_property
    def _untried(self) -> Iterator[Anchor]:
        return anchors(self.compiled.program)

    def anchors(self) -> Iterator[Anchor]:
        """Checked solves, ever more careful. Each is made once, when first needed."""
        found: list[Anchor] = self.__dict__["_anchors"]
        yield from list(found)
        for anchor in self._untried:
            found.append(anchor)
            yield anchor

    def __reduce__(self) -> tuple[Any, ...]:
        snapshot = cp.Problem(self.goal, list(self.constraints.values()))
        return _arrived, (snapshot, list(self.constraints), ID_COUNTER.count)

    def values_at(self, x: Array) -> dict[str, Any]:
        """The user's variables within a point of the conic program."""
        return dict(zip(self.variables, self.compiled.tracked(x), strict=True))

    def sizes_at(self, anchor: Anchor) -> Values:
        """How large each entry would have to be to matter. One large entry of a cone can overstate that
        for the others, so it is capped by the variable's largest value, unless that is noise."""
        sizes = {}
        for (name, size), value in zip(
            self.values_at(anchor.sizes).items(), self.values_at(anchor.x).values(), strict=True
        ):
            largest, size = np.abs(value).max(), np.abs(size)
            sizes[name] = np.minimum(size, largest) if np.any(np.abs(value) > 1e-5 * size) else size
        return sizes

    def evaluation(self, values: Values, sizes: Values | None = None) -> Evaluation:
        def by_id(named: Values) -> dict[int, Array]:
            return {variable.id: np.asarray(named[name]) for name, variable in self.variables.items()}

        return Evaluation(by_id(values), {} if sizes is None else by_id(sizes))

    def named(self, answer: Any) -> Any:
        """An answer keyed by variables or names, over the variables' current values; with none, those values."""
        if answer is not None and not isinstance(answer, Mapping):
            return answer
        if answer is None and self.source.status in cp.settings.INF_OR_UNB:
            current = [variable.value is not None for variable in self.variables.values()]
            if not any(current):
                return {
                    "status": self.source.status.removesuffix("_inaccurate").removesuffix("_or_unbounded")
                }
        names = {variable.id: name for name, variable in self.variables.items()}
        given = {}
        for key, value in (answer or {}).items():
            name = names.get(key.id) if isinstance(key, cp.Variable) else key
            if not isinstance(name, str) or (name not in self.variables and name != "status"):
                raise InputError(
                    f"the answer has {key}, which is not one of the variables: {', '.join(self.variables)}"
                )
            given[name] = value
        found = {name: variable.value for name, variable in self.variables.items()} | given
        if "status" not in given and (unset := [name for name, value in found.items() if value is None]):
            raise InputError(f"{unset[0]} has no value: solve the problem first, or pass {{variable: value}}")
        return found

    def answer_shapes(self) -> dict[str, Shape]:
        return {name: variable.shape for name, variable in self.variables.items()}

    def required(self) -> tuple[str, ...]:
        return tuple(self.variables)

    def is_complex(self, name: str) -> bool:
        return name in self.variables and self.variables[name].is_complex()

    def objective(self, values: Values) -> float:
        return float(np.real(self.evaluation(values).of(self.goal.expr).value).item())

    def certify(self, values: Values, tol: float) -> Certificate:
        return certify_point(self, values, tol)

    def certify_claim(self, status: str, values: Values, tol: float) -> Certificate:
        return certify_claim(self, status, tol)


def _arrived(snapshot: cp.Problem, names: list[str], ids_used: int) -> ModelProblem:
    """CVXPY numbers variables per process, and new ones must not take the numbers of those sent."""
    ID_COUNTER.count = max(ID_COUNTER.count, ids_used)
    return ModelProblem(Model(snapshot.objective, dict(zip(names, snapshot.constraints, strict=True))))


def distinct(names: list[str], taken: tuple[str, ...] = ()) -> list[str]:
    counts = Counter([*names, *taken])
    return [name if counts[name] == 1 else f"{name}#{k}" for k, name in enumerate(names)]
