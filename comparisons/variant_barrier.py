"""Give a QP-shaped model with convex quadratic constraints to the barrier method, as a QCQP."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np

from karush.comparisons.conic import Compiled
from karush.comparisons.model_problem import ModelProblem
from karush.comparisons.variant_terms import number, terms, under_norm, under_square
from karush.problems.arrays import Array
from karush.problems.errors import NotApplicable
from karush.problems.qcqp import QCQP
from karush.problems.solution import NO_OPTIMUM, Solution
from karush.reference.barrier import minimise
from karush.reference.run import Run

_MOST_VARIABLES, _MOST_ROWS, _MOST_ENTRIES = 700, 3000, 20_000_000


def barrier(problem: ModelProblem, run: Run) -> Solution:
    if problem.compiled.program.is_qp:
        raise NotApplicable("there is no quadratic constraint")
    curved = {name: form for name, c in problem.constraints.items() if (form := _quadratic(c))}
    rest = [constraint for name, constraint in problem.constraints.items() if name not in curved]
    # CVXPY would give each squared residual a variable and an equality, which only slow Newton's method.
    goal = [(problem.sense * weight, term, under_square(term)) for weight, term in terms(problem.goal.expr)]
    squared = [abs(weight) ** 0.5 * inner for weight, _, inner in goal if inner is not None]
    others = sum(weight * cp.sum(term) for weight, term, inner in goal if inner is None)
    sides = [cp.hstack([*squared, np.zeros(1)]), *(side for form in curved.values() for side in form)]
    compiled = Compiled(cp.Problem(cp.Minimize(others), rest), track=[*problem.variables.values(), *sides])
    program, count = compiled.program, len(problem.variables)
    if not program.is_qp:
        raise NotApplicable("the model is not a QP with convex quadratic constraints")
    if len(program.c) * sum(side.size for side in sides) > _MOST_ENTRIES:
        raise NotApplicable(f"it is dense, and its squares would hold over {_MOST_ENTRIES:,} entries")
    if len(program.c) > _MOST_VARIABLES or len(program.b) > _MOST_ROWS:
        raise NotApplicable(f"it is dense, and takes up to {_MOST_VARIABLES} variables and {_MOST_ROWS} rows")

    A, b, equal = program.A.toarray(), program.b, program.dims.zero
    triples: list[Any] = [(None, row, -limit) for row, limit in zip(A[equal:], b[equal:], strict=True)]
    (F, g), *maps = _affine_maps(compiled, sides, problem)
    P, q = program.P.toarray() + 2 * F.T @ F, program.c + 2 * F.T @ g
    for (R, d), (a, r) in zip(maps[::2], maps[1::2], strict=True):
        triples.append((2 * R.T @ R, 2 * R.T @ d + a[0], d @ d + r[0]))
    equalities = (A[:equal], b[:equal]) if equal else ()
    status, found, message = minimise(QCQP(P, q, triples, *equalities).form, run)
    if status in NO_OPTIMUM or "x" not in found:
        return run.finish(problem, {}, status, message)
    values = dict(zip(problem.variables, compiled.tracked(found["x"])[:count], strict=True))
    return run.finish(problem, values, status, message)


def _quadratic(constraint: Any) -> tuple[Any, Any] | None:
    """Affine u and s for which the constraint says ‖u‖² + s ≤ 0."""
    if not isinstance(constraint, cp.constraints.Inequality) or constraint.size != 1:
        return None
    parts = list(terms(constraint.expr))
    curved = [(weight, term) for weight, term in parts if weight and not term.is_affine()]
    rest = sum((weight * cp.sum(term) for weight, term in parts if term.is_affine()), cp.Constant(0.0))
    if len(curved) == 1 and (inner := under_norm(curved[0][1])) is not None:
        radius = -number(rest) / curved[0][0] if rest.is_constant() else 0.0
        return (inner, cp.Constant(-(radius**2))) if radius > 0 else None
    squares = [(weight, under_square(term)) for weight, term in curved]
    if not squares or any(inner is None for _, inner in squares):
        return None
    return cp.hstack([weight**0.5 * inner for weight, inner in squares]), rest


def _affine_maps(compiled: Compiled, sides: list[Any], problem: ModelProblem) -> list[tuple[Array, Array]]:
    """Each side as (matrix, offset) in the program's variables."""
    count, size = len(problem.variables), len(compiled.program.c)
    offsets = compiled.tracked(np.zeros(size))[count:]
    matrix = compiled.selection.toarray()[-sum(side.size for side in sides) :]
    blocks = np.split(matrix, np.cumsum([side.size for side in sides])[:-1])
    return [(block, np.ravel(offset)) for block, offset in zip(blocks, offsets, strict=True)]
