"""A problem with constraints added to its first model, which still answers in the family's own names."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Self

import cvxpy as cp
import numpy as np

from karush.comparisons.family import as_problem
from karush.comparisons.methods import model
from karush.comparisons.model_problem import ModelProblem
from karush.comparisons.solve import solve
from karush.comparisons.variant_certificate import certify_variant
from karush.comparisons.variant_changes import changes_at
from karush.comparisons.variant_completion import derived
from karush.formulations.model import Model
from karush.problems.arrays import Array, dense
from karush.problems.certificate import Certificate
from karush.problems.errors import InputError
from karush.problems.problem import Problem, Shape, Values
from karush.problems.solution import Solution

Rule = Callable[[Any], Any]  # the model's named parts -> a constraint, or a list of them


class Names(SimpleNamespace):
    """What a constraint is written in: `v.coef`, or `v["coef"]`."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        close = difflib.get_close_matches(name, vars(self), n=1)
        hint = f" (did you mean v.{close[0]}?)" if close else ""
        raise InputError(f"the model has no v.{name}{hint}: it has {', '.join(vars(self))}")

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


def constrain(problem: Any, /, **constraints: Rule) -> Variant:
    """A new problem with these constraints too: `constrain(lasso, sign=lambda v: v.coef >= 0)`."""
    return Variant(as_problem(problem), constraints)


class Variant(ModelProblem):
    """`base` with the constraints in `added`. `groups` has each added name's keys in `constraints`.

    An answer holds the `parts`, which are the family's names, and the model's other variables.
    """

    base: Problem
    added: dict[str, Rule]
    groups: dict[str, list[str]]
    v: Names
    canonical: dict[str, Callable[[Array], Array]]
    parameters: list[cp.Parameter]
    parts: dict[str, cp.Expression]

    def __init__(self, problem: Problem, added: Mapping[str, Rule]) -> None:
        start = model(problem)
        v = Names(**{x.name(): x for x in start.variables()} | vars(start.v))
        if isinstance(problem, ModelProblem):
            v = Names(**vars(getattr(problem.source, "v", start.v)) | vars(start.v) | problem.variables)
        base, earlier, groups = problem, {}, {}
        if isinstance(problem, Variant):
            base, earlier, groups = problem.base, problem.added, dict(problem.groups)
        constraints = dict(start.named)
        for name, rule in added.items():
            made = _made(name, rule, v)
            if repeated := {name, *made} & {*groups, *constraints}:
                raise InputError(
                    f"there is already a constraint named {min(repeated)!r}: choose another name"
                )
            constraints |= made
            groups[name] = list(made)
        super().__init__(Model(start.objective, constraints))
        # The main array comes first, and a lone number such as an intercept is never that.
        shared = sorted(
            (name for name in base.answer_shapes() if name in vars(v)), key=lambda name: not v[name].shape
        )
        parts = {name: v[name] for name in shared}
        self._store(base=base, added={**earlier, **added}, groups=groups, v=v, parts=parts | self.variables)
        # Earlier constraints arrive with their parameters' values in place of the parameters.
        self._store(
            canonical=start.canonical, parameters=[*parameters_of(problem), *self.source.parameters()]
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "base" not in self.__dict__:
            raise AttributeError(name)
        return getattr(self.base, name)

    def __repr__(self) -> str:
        return f"{self.base!r} with {', '.join(self.added) or 'nothing added'}"

    def __reduce__(self) -> tuple[Any, ...]:
        """Built again where it arrives: CVXPY numbers variables per process."""
        return type(self), (self.base, self.added)

    def arguments(self) -> dict[str, Any]:
        return {"problem": self.base, "added": self.added}

    def replace(self, **changes: Any) -> Self:
        """The same constraints on a changed base. Their functions are called again."""
        return type(self)(self.base.replace(**changes), self.added)

    @cached_property
    def base_solution(self) -> Solution:
        return solve(self.base)

    def remarks(self, values: Values) -> list[str]:
        return changes_at(self, Solution(self, values, "optimal")).summary()

    def model(self) -> Model:
        built = super().model()
        built.v, built.canonical = Names(**vars(self.v)), self.canonical
        return built

    def named(self, answer: Any) -> Any:
        if isinstance(self.base, ModelProblem):
            keys = answer if isinstance(answer, Mapping) else ()
            if answer is None or any(isinstance(key, cp.Variable) for key in keys):
                return super().named(answer)
        if isinstance(answer, Mapping) and (unknown := answer.keys() - self.parts.keys() - {"status"}):
            raise InputError(
                f"the answer has {min(map(str, unknown))!r}, which this problem cannot check: "
                f"its names are {', '.join(self.parts)}"
            )
        return answer

    def answer_shapes(self) -> dict[str, Shape]:
        return {name: part.shape for name, part in self.parts.items()}

    def required(self) -> tuple[str, ...]:
        return tuple(self.base.variables) if isinstance(self.base, ModelProblem) else ()

    def complete(self, values: Values) -> Values:
        if self.variables.keys() - values.keys():
            values = {
                **values,
                **{name: to(values[name]) for name, to in self.canonical.items() if name in values},
            }
            values = {**values, **derived(self, values)}
        at = self.evaluation(values)
        return {
            name: values[name] if name in values else np.asarray(dense(at.of(part).value))[()]
            for name, part in self.parts.items()
        }

    def objective(self, values: Values) -> float:
        return super().objective(self.complete(values))

    def certify(self, values: Values, tol: float) -> Certificate:
        return certify_variant(self, values, tol)

    def predict(self, values: Values, X: Any) -> Array:
        return self.base.predict(values, X)

    def labels(self, name: str) -> tuple[str, ...] | None:
        return self.base.labels(name) if name in self.base.answer_shapes() else None


def parameters_of(problem: Any) -> list[cp.Parameter]:
    if isinstance(problem, Variant):
        return problem.parameters
    source = problem.source if isinstance(problem, ModelProblem) else problem
    return source.parameters() if isinstance(source, cp.Problem) else []


def _made(name: str, rule: Rule, v: Names) -> dict[str, cp.Constraint]:
    if not callable(rule):
        raise InputError(f"{name} must be a function such as lambda v: v.x >= 0, not {type(rule).__name__}")
    try:
        found = rule(v)
        several = isinstance(found, list | tuple | Iterator)
        made = {f"{name}[{k}]": each for k, each in enumerate(found)} if several else {name: found}
    except Exception as error:  # CVXPY raises plain Exceptions, for a chained 0 <= x <= 1 among others
        raise InputError(f"{name}: {error}") from error
    for key, each in made.items():
        if not isinstance(each, cp.Constraint):
            raise InputError(
                f"{key} must give a CVXPY constraint, made with <=, >= or ==, not {type(each).__name__}"
            )
    # A copy has its own id, so that one constraint may stand under two names.
    return {key: _renumbered(each) for key, each in made.items()}


def _renumbered(constraint: Any) -> Any:
    duplicate = constraint.copy()
    duplicate.id = cp.lin_ops.lin_utils.get_id()
    return duplicate
