"""Each constraint as the terms that its multipliers multiply, and the conic rows that those compile to."""

from __future__ import annotations

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from karush.comparisons.conic import Compiled
from karush.comparisons.family import as_problem
from karush.comparisons.methods import model
from karush.comparisons.model_problem import ModelProblem

_KINDS = cp.constraints


class Term(NamedTuple):
    """The multiplier y called `name` adds Re⟨y, expression⟩ to what is minimised."""

    name: str
    expression: Any
    is_signed: bool = False


def as_model(problem: Any) -> ModelProblem:
    problem = as_problem(problem)
    return problem if isinstance(problem, ModelProblem) else ModelProblem(model(problem))


def is_cone(constraint: Any) -> bool:
    plain = _KINDS.Inequality | _KINDS.Equality | _KINDS.NonNeg | _KINDS.NonPos | _KINDS.Zero
    return not isinstance(constraint, plain)


def terms_of(name: str, constraint: Any) -> list[Term]:
    """With CVXPY's signs. A cone has one multiplier for each of its arguments."""
    if is_cone(constraint):
        several = len(constraint.args) > 1
        return [Term(name + f"[{k}]" * several, -side) for k, side in enumerate(constraint.args)]
    expression = -constraint.expr if isinstance(constraint, _KINDS.NonNeg) else constraint.expr
    return [Term(name, expression, not isinstance(constraint, _KINDS.Equality | _KINDS.Zero))]


def real_parts(expression: Any) -> list[Any]:
    parts = [cp.real(expression), cp.imag(expression)] if expression.is_complex() else [expression]
    return [cp.vec(part, order="F") for part in parts]


class Rows:
    """The conic program in which each term has rows of its own: z = Σ spread[name] @ (y's real parts).

    A cone's arguments are tied to new variables in the cone, or without `cones` to zero, so that every
    multiplier is that of a plain equality or inequality, however CVXPY compiles the cone.
    """

    def __init__(self, problem: ModelProblem, cones: bool) -> None:
        self.terms: list[Term] = []
        plain, coned = {}, []
        for name, constraint in problem.constraints.items():
            terms = terms_of(name, constraint)
            sides = [term.expression for term in terms]
            if cones and is_cone(constraint):
                slacks = [cp.Variable(side.shape, complex=side.is_complex()) for side in sides]
                sides = [side + slack for side, slack in zip(sides, slacks, strict=True)]
                coned.append(constraint.copy(slacks))
            for term, side in zip(terms, sides, strict=True):
                plain[term.name] = [part <= 0 if term.is_signed else part == 0 for part in real_parts(side)]
            self.terms += terms
        whole = cp.Problem(problem.goal, [row for rows in plain.values() for row in rows] + coned)
        self.compiled = Compiled(whole, track=list(problem.variables.values()))
        count = len(self.compiled.program.b)
        # CVXPY reads each dual value from one entry of z, so numbering the entries shows which.
        numbered = self.compiled.multipliers(np.arange(1.0, count + 1))
        self.spread: dict[str, Any] = {}
        self.claimed = np.zeros(count, dtype=bool)
        for name, rows in plain.items():
            numbers = np.concatenate([np.ravel(numbered[row.id], order="F") for row in rows])
            entries = np.flatnonzero(numbers)  # x ≤ inf has no row
            places = np.rint(np.abs(numbers[entries])).astype(int) - 1
            self.spread[name] = sp.csc_array(
                (np.sign(numbers[entries]), (places, entries)), shape=(count, len(numbers))
            )
            self.claimed[places] = True
