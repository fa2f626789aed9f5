"""Convex quadratically constrained quadratic programs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from karush.problems.arrays import Array
from karush.problems.errors import InputError
from karush.problems.smooth import Quadratic
from karush.problems.smooth_program import ConvexProgram, listed


class QCQP(ConvexProgram):
    """Minimise ½xᵀPx + qᵀx subject to ½xᵀPᵢx + qᵢᵀx + rᵢ ≤ 0 for each triple (Pᵢ, qᵢ, rᵢ), and Ax = b."""

    P: Array | None
    q: Array
    constraints: tuple[tuple[Array | None, Array, float], ...]

    def __init__(self, P: Any, q: Any, constraints: Iterable[Any] = (), A: Any = None, b: Any = None) -> None:
        objective = Quadratic(P, q)
        functions = [_constraint(i, triple) for i, triple in enumerate(listed(constraints))]
        self._store(P=objective.P, q=objective.q, constraints=tuple((f.P, f.q, f.r) for f in functions))
        self._store_form(objective, functions, A, b)


def _constraint(index: int, triple: Any) -> Quadratic:
    if not isinstance(triple, tuple | list) or len(triple) != 3:
        raise InputError(f"constraints[{index}] must be a triple (P, q, r)")
    try:
        return Quadratic(*triple)
    except InputError as error:
        raise InputError(f"constraints[{index}]: {error}") from None
