"""Convex programs whose functions are twice differentiable."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from karush.problems.arrays import Array
from karush.problems.certificate import Certificate
from karush.problems.errors import InputError
from karush.problems.problem import Problem, Shape, Values
from karush.problems.smooth import Smooth, dense_rows
from karush.problems.smooth_certificate import certify_infeasible, certify_optimal, certify_unbounded
from karush.problems.standard_form import StandardForm


class ConvexProgram(Problem):
    """Minimise f₀(x) subject to fᵢ(x) ≤ 0 and Ax = b. At the optimum ∇f₀ + Σ lamᵢ∇fᵢ + Aᵀnu = 0."""

    A: Array | None
    b: Array | None
    form: StandardForm

    def _store_form(self, objective: Smooth, constraints: Sequence[Smooth], A: Any, b: Any) -> None:
        for i, f in enumerate(constraints):
            if f.dim != objective.dim:
                raise InputError(
                    f"constraints[{i}] has {f.dim} variables, but the objective has {objective.dim}"
                )
        absent = A is None and b is None
        A, b = (np.zeros((0, objective.dim)), np.zeros(0)) if absent else dense_rows(A, b, objective.dim)
        self._store(A=None if absent else A, b=None if absent else b)
        self._store(form=StandardForm.of(objective, constraints, A, b))

    def answer_shapes(self) -> dict[str, Shape]:
        """A proof of "infeasible" is `lam` and `nu`. One of "unbounded" is `ray`, with a feasible `x`."""
        size = (self.form.objective.dim,)
        return {"x": size, "lam": self.form.h.shape, "nu": self.form.b.shape, "ray": size}

    def objective(self, values: Values) -> float:
        return self.form.objective.value(values["x"])

    def certify(self, values: Values, tol: float) -> Certificate:
        return certify_optimal(self.form, values, tol)

    def certify_claim(self, status: str, values: Values, tol: float) -> Certificate:
        return (certify_infeasible if status == "infeasible" else certify_unbounded)(self.form, values, tol)


def listed(constraints: Any) -> tuple[Any, ...]:
    if constraints is not None and not isinstance(constraints, Iterable):
        raise InputError(f"constraints must be a list, not {type(constraints).__name__}")
    return () if constraints is None else tuple(constraints)


class SmoothProgram(ConvexProgram):
    """Minimise objective(x) subject to f(x) ≤ 0 for each f in `constraints`, and Ax = b.

    The function f₀ is kept as `f0`, since every problem's `objective` is the method that values an answer.
    """

    f0: Smooth
    constraints: tuple[Smooth, ...]

    def __init__(
        self, objective: Smooth, constraints: Iterable[Smooth] = (), A: Any = None, b: Any = None
    ) -> None:
        constraints = listed(constraints)
        for name, f in {
            "objective": objective,
            **{f"constraints[{i}]": f for i, f in enumerate(constraints)},
        }.items():
            if not isinstance(f, Smooth):
                raise InputError(f"{name} must be a karush.Smooth function, not {type(f).__name__}")
        self._store(f0=objective, constraints=constraints)
        self._store_form(objective, constraints, A, b)

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"objective": self.f0}
