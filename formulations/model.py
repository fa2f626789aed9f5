"""A CVXPY problem that knows the names of its parts and how to read off an answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import SimpleNamespace

import cvxpy as cp

from karush.problems.arrays import Array
from karush.problems.problem import Values


class Model(cp.Problem):
    """`v` holds the named variables and expressions, and `named` the constraints.

    `answer()` reads the family's answer from the current values; by default it is the values of `v`.
    After an infeasible or unbounded solve those values are the solver's ray. A model of the dual
    sets `is_dual`, since its being unbounded says that the problem is infeasible.
    """

    def __init__(
        self,
        objective: cp.Minimize | cp.Maximize,
        constraints: Mapping[str, cp.Constraint] | None = None,
        *,
        answer: Callable[[], Values] | None = None,
        is_dual: bool = False,
        **expressions: cp.Expression,
    ) -> None:
        self.named = dict(constraints or {})
        super().__init__(objective, list(self.named.values()))
        self.v = SimpleNamespace(**expressions)
        self.answer = answer or (lambda: {name: part.value for name, part in expressions.items()})
        self.is_dual = is_dual
        # For a part of the answer that has many equivalent values: the map from any to the one that `v` gives.
        self.canonical: dict[str, Callable[[Array], Array]] = {}
