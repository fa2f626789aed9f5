"""Which multiplier of the conic program prices each entry of each constraint, and with what sign."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.add_expr import AddExpression

from karush.comparisons.model_problem import ModelProblem
from karush.problems.arrays import Array, dense

_KINDS = cp.constraints


class Rows(NamedTuple):
    """The derivative of the minimum is `weight * z[row]`. An entry with no row has weight zero."""

    row: Array
    weight: Array


def priced_rows(problem: ModelProblem) -> dict[str, Rows]:
    """By name, for the constraints that have a right-hand side and then the variables' bounds."""
    count = len(problem.compiled.program.b)
    # CVXPY reads each dual value from one multiplier, so numbering the multipliers shows which.
    numbered, weights = map(problem.compiled.multipliers, (np.arange(1.0, count + 1), np.ones(count)))
    found = {}
    for name, constraint in problem.constraints.items():
        if (sign := _sign(constraint)) and constraint.id in weights:
            number, weight = (_entries(constraint, each[constraint.id]) for each in (numbered, weights))
            found[name] = Rows(_index(number / np.where(weight != 0, weight, 1.0)), sign * weight)
    for name, rows in _bounds(problem, found):
        found[name + "#" * (name in problem.constraints)] = rows
    return found


def _index(numbers: Array) -> Array:
    return np.maximum(np.rint(numbers).astype(int) - 1, 0)


def _entries(constraint: Any, dual: Any) -> Array:
    if isinstance(constraint, _KINDS.SOC):
        bounds = (
            np.ravel(dual[0])
            if isinstance(dual, list)
            else np.reshape(dual, (constraint.num_cones(), -1))[:, 0]
        )
        return bounds.reshape(() if bounds.size == 1 else -1)
    return np.reshape(np.real(dense(dual)), constraint.shape, order="F")


def _sign(constraint: Any) -> float:
    """+1 if the right-hand side is the smaller side, −1 if it is the larger, and 0 if there is none."""
    if any(side.is_complex() for side in constraint.args):
        return 0.0
    if isinstance(constraint, _KINDS.Inequality | _KINDS.Equality):
        return 1.0 if constraint.args[1].variables() and not constraint.args[0].variables() else -1.0
    if isinstance(constraint, _KINDS.PSD):
        difference = constraint.args[0]  # the larger side's terms, then minus the smaller side
        if isinstance(difference, AddExpression) and difference.args[-1].variables():
            return -1.0
        return 1.0
    if isinstance(constraint, _KINDS.NonNeg):
        return 1.0
    return -1.0 if isinstance(constraint, _KINDS.Zero | _KINDS.NonPos | _KINDS.SOC) else 0.0


def _bounds(problem: ModelProblem, taken: dict[str, Rows]) -> Iterator[tuple[str, Rows]]:
    """An attribute compiles to rows ±x ≤ b that belong to no constraint."""
    program = problem.compiled.program
    A = sp.csr_array(program.A)
    A.eliminate_zeros()
    spare = np.diff(A.indptr) == 1
    spare[: program.dims.zero] = spare[program.dims.zero + program.dims.nonneg :] = False
    for rows in taken.values():
        spare[rows.row[rows.weight != 0]] = False
    unclaimed = defaultdict(list)
    for row in np.flatnonzero(spare)[::-1]:
        unclaimed[A.indices[A.indptr[row]] + 1, A.data[A.indptr[row]], program.b[row]].append(row + 1)
    columns = problem.values_at(np.arange(1.0, len(program.c) + 1))
    for name, variable in problem.variables.items():
        for attribute, side, bound in _attributes(variable):
            limits = np.broadcast_to(dense(getattr(bound, "value", bound)), variable.shape)
            keys = zip(np.ravel(columns[name]), limits.ravel(), strict=True)
            matches = (unclaimed[column, side, side * limit] for column, limit in keys)
            numbers = np.reshape([match.pop() if match else 0 for match in matches], variable.shape)
            if np.isfinite(limits).any():
                yield f"{name}.{attribute}", Rows(_index(numbers), -side * (numbers > 0))


def _attributes(variable: cp.Variable) -> Iterator[tuple[str, float, Any]]:
    for attribute, side in (("nonneg", -1.0), ("pos", -1.0), ("nonpos", 1.0), ("neg", 1.0)):
        if variable.attributes[attribute]:
            yield attribute, side, 0.0
    if variable.attributes["bounds"]:
        yield from zip(("lower", "upper"), (-1.0, 1.0), variable.bounds, strict=True)
