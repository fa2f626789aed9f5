"""Derive the model's variables that an answer leaves out. They are then judged like the rest."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr

from karush.comparisons.evaluation import values_kept
from karush.comparisons.model_problem import ModelProblem
from karush.problems.arrays import Array, dense
from karush.problems.errors import InputError
from karush.problems.problem import Values
from karush.problems.svd import least_squares

if TYPE_CHECKING:
    from karush.comparisons.variant import Variant

_MOST_DENSE_ENTRIES = 1_000_000


def derived(problem: Variant, given: Values) -> Values:
    """Variables behind a given part move from the optimum just enough to match it. The others do their best."""
    parts = {name: part for name, part in problem.parts.items() if name in given and part.is_affine()}
    involved = {variable.id for part in parts.values() for variable in part.variables()}
    if not involved:
        raise InputError(
            f"the answer has no {next(iter(problem.parts))!r}; its names are {', '.join(problem.parts)}"
        )
    missing = {name: variable for name, variable in problem.variables.items() if name not in given}
    values = {**_optimum(problem), **given}
    if not all(np.isfinite(value).all() for value in given.values()):
        return values
    if behind := {name: variable for name, variable in missing.items() if variable.id in involved}:
        values |= _matching(problem, values, parts, behind)
    if free := missing.keys() - behind.keys():
        values |= _best(problem, values, free)
    return values


def _optimum(problem: ModelProblem) -> Values:
    anchor = next((a for a in problem.anchors() if a.status != "inaccurate"), None) or next(problem.anchors())
    return problem.values_at(anchor.x)


def _matching(problem: Variant, values: Values, parts: dict[str, Any], unknown: dict[str, Any]) -> Values:
    at = problem.evaluation(values)
    with values_kept(list(problem.variables.values())):
        for name, variable in problem.variables.items():
            variable.save_value(np.asarray(values[name]))
        rows = [_jacobian(part, unknown) for part in parts.values()]
    misses = [np.ravel(values[name] - dense(at.of(part).value), order="F") for name, part in parts.items()]
    A, miss = sp.csr_array(sp.vstack(rows)), np.concatenate(misses)
    norms = np.sqrt((A * A).sum(axis=1))
    units = 1 / np.where(norms > 0, norms, np.inf)
    step = _least_norm(sp.diags_array(units) @ A, units * miss)
    steps = np.split(step, np.cumsum([variable.size for variable in unknown.values()])[:-1])
    return {
        name: values[name] + each.reshape(variable.shape, order="F")
        for (name, variable), each in zip(unknown.items(), steps, strict=True)
    }


def _jacobian(part: Any, unknown: dict[str, Any]) -> Any:
    slopes = {variable.id: slope for variable, slope in part.grad.items()}
    blocks = []
    for variable in unknown.values():
        slope = slopes.get(variable.id, sp.csr_array((variable.size, part.size)))
        blocks.append(sp.csr_array(slope if sp.issparse(slope) else np.reshape(slope, (variable.size, -1))).T)
    return sp.hstack(blocks)


def _least_norm(A: Any, b: Array) -> Array:
    if A.shape[0] * A.shape[1] <= _MOST_DENSE_ENTRIES:
        return least_squares(A.toarray(), b)
    return lsqr(A, b, atol=1e-15, btol=1e-15, conlim=0)[0]


def _best(problem: Variant, values: Values, free: set[str]) -> Values:
    """Optimise the free variables with the others held. Where that has no answer, they stay as they are."""
    held = {id(x): cp.Constant(values[name]) for name, x in problem.variables.items() if name not in free}
    constraints = [constraint.tree_copy(held) for constraint in problem.constraints.values()]
    goal = problem.goal.expr.tree_copy(held)
    try:
        rest = ModelProblem(cp.Problem(type(problem.goal)(goal), [c for c in constraints if c.variables()]))
        anchor = next((a for a in rest.anchors() if a.status != "inaccurate"), None)
    except InputError:  # the held values are outside the objective's domain
        return {}
    if anchor is None or anchor.status != "optimal":
        return {}
    names = {variable.id: name for name, variable in problem.variables.items()}
    return {names[rest.variables[key].id]: value for key, value in rest.values_at(anchor.x).items()}
