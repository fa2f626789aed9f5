"""The Lagrangian of any continuous DCP model, and its infimum: the dual function."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from karush.comparisons.anchor import anchors
from karush.comparisons.certify import read_answer
from karush.comparisons.conic import ConicProgram
from karush.comparisons.derivations.dualize_rows import as_model, real_parts
from karush.comparisons.derivations.lagrangian_multipliers import NOISE, Multipliers
from karush.comparisons.model_certificate import feasibility
from karush.comparisons.model_problem import ModelProblem
from karush.problems.arrays import Array, dense
from karush.problems.certificate import TOL
from karush.problems.errors import InputError, NotApplicable
from karush.problems.problem import Values
from karush.problems.rounding import ROUNDING

_PENALTY = 1e-5  # the most that noise·|x| may add; more means that it hides a slow, endless fall
_GAP = 1e-8  # between the Lagrangian at a point and its checked bound, relative to their terms


def lagrangian(problem: Any, point: Any, multipliers: Any) -> float:
    """f(x) + Σ⟨y, left − right⟩ over the constraints left ≤ right and left = right; for Maximize, f(x) − Σ.

    It is inf (−inf for Maximize) outside the variables' attributes and the atoms' domains.
    """
    problem = as_model(problem)
    given, (status, values) = Multipliers(problem, multipliers), read_answer(problem, point)
    if status not in ("optimal", "inaccurate"):
        raise InputError(f"point has no values: it says {status}")
    for name, value in values.items():
        if not np.isfinite(value).all():
            raise InputError(f"point must be finite, and its {name} is not")
    inside = _is_in_domain(problem, given, values)
    return problem.sense * (_minimised(problem, given, values) if inside else math.inf)


def _minimised(problem: ModelProblem, given: Multipliers, values: Values) -> float:
    at = problem.evaluation(values)
    total = problem.sense * problem.objective(values)
    for term in given.rows.terms:
        y = given.named[term.name]
        entries = np.reshape(dense(at.of(term.expression).value), y.shape)
        total += np.vdot(y[y != 0], entries[y != 0]).real  # an unpriced x ≤ inf adds nothing
    return float(total)


def _is_in_domain(problem: ModelProblem, given: Multipliers, values: Values) -> bool:
    parts = [cp.sum(real_parts(term.expression)[0]) for term in given.rows.terms]
    whole = ModelProblem(
        cp.Problem(cp.Minimize(cp.sum(cp.hstack([problem.sense * problem.goal.expr, *parts]))))
    )
    by_id = {variable.id: values[name] for name, variable in problem.variables.items()}
    point = {name: by_id[variable.id] for name, variable in whole.variables.items()}
    at = whole.evaluation(point, {name: np.abs(value).max() for name, value in point.items()})
    return all(condition.value <= TOL for condition in feasibility(whole, at, point))


def dual_function(problem: Any, multipliers: Any) -> float:
    """The Lagrangian's infimum over x, which may be −inf; for Maximize its supremum, which may be inf.

    A finite value comes from a checked bound that a point attains, and an infinite one from a checked ray
    that no error of 1e-7 in the multipliers explains.
    """
    problem = as_model(problem)
    given = Multipliers(problem, multipliers)
    rows, z = given.rows, given.z
    for name, spread in rows.spread.items():
        if np.any(given.named[name].ravel(order="F")[np.flatnonzero(np.diff(spread.indptr) == 0)]):
            return -problem.sense * math.inf  # a price on x ≤ inf
    whole, dims = rows.compiled.program, copy.copy(rows.compiled.program.dims)
    priced_equalities = int(rows.claimed[: dims.zero].sum())
    dims.zero -= priced_equalities
    dims.nonneg -= int(rows.claimed.sum()) - priced_equalities
    slope, terms = whole.c + z @ whole.A, np.abs(whole.c) + np.abs(z) @ abs(whole.A)
    slope[np.abs(slope) <= ROUNDING * terms] = 0.0
    A = sp.csc_array(sp.csr_array(whole.A)[~rows.claimed])
    relaxed = ConicProgram(whole.P, slope, A, whole.b[~rows.claimed], dims)
    least = None
    for program in _within_noise(relaxed, NOISE * (given.size @ abs(whole.A))):
        least = _infimum(problem, given, program, slope)
        if least is not None and least > -math.inf:
            break
    if least is None:
        raise NotApplicable(
            "the dual function could not be established here: no solve gave a checked bound or a checked ray. "
            "The Lagrangian may fall without limit along no straight line, as −log x does"
        )
    return problem.sense * least


def _within_noise(program: ConicProgram, noise: Array) -> Iterator[ConicProgram]:
    """As it is; without the slopes that are noise; and with noise·|x| added, which offsets any such error."""
    yield program
    if np.any((small := np.abs(program.c) <= noise) & (program.c != 0)):
        yield replace(program, c=np.where(small, 0.0, program.c))
    if count := len(noisy := np.flatnonzero(noise)):
        pick, one = sp.eye_array(len(noise), format="csr")[noisy], sp.eye_array(count)
        wider = replace(
            program,
            P=sp.csc_array(sp.block_diag([program.P, sp.csc_array((count, count))])),
            c=np.concatenate([program.c, noise[noisy]]),
            A=sp.hstack([program.A, sp.csc_array((len(program.b), count))], format="csc"),
        )
        yield wider.with_rows(sp.block_array([[pick, -one], [-pick, -one]]), np.zeros(2 * count), equal=False)


def _infimum(problem: ModelProblem, given: Multipliers, program: ConicProgram, slope: Array) -> float | None:
    compiled, z = given.rows.compiled, given.z
    constant, known = compiled.offset - compiled.program.b @ z, np.abs(compiled.program.b) @ np.abs(z)
    for anchor in anchors(program):
        if anchor.status in ("unbounded", "infeasible"):
            return -math.inf if anchor.status == "unbounded" else math.inf
        if anchor.status != "optimal":
            continue
        x = anchor.x[: len(slope)]
        values = dict(zip(problem.variables, compiled.tracked(x), strict=True))
        # The model as it was written must attain the bound, apart from what was added to its slope.
        attained, added = _minimised(problem, given, values), program.c @ anchor.x - slope @ x
        sizes = np.maximum(np.abs(anchor.x), anchor.sizes)
        scale = known + np.abs(program.c) @ sizes + sizes @ (program.P.diagonal() * sizes)
        rounding = ROUNDING * (abs(constant) + (np.abs(z) @ abs(compiled.program.A)) @ np.abs(x))
        if abs(attained + added - anchor.bound - constant) <= _GAP * scale + rounding:
            penalty = program.c[len(x) :] @ anchor.x[len(x) :]
            worth = known + np.abs(slope) @ np.abs(x) + anchor.x @ (program.P @ anchor.x)
            is_slight = penalty <= _PENALTY * (worth + given.objective_size)
            return float(anchor.bound + constant - penalty) if is_slight else None
    return None
