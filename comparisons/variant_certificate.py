"""Judge an answer to a variant: as a point of its model, then part by part, then by its error."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.linalg import norm

from karush.comparisons.anchor import Anchor
from karush.comparisons.family import Unique, family_of
from karush.comparisons.model_certificate import is_witness, objective_scale
from karush.comparisons.model_problem import ModelProblem
from karush.comparisons.variant_terms import terms, under_square
from karush.problems.arrays import dense
from karush.problems.certificate import Certificate, Condition, measure
from karush.problems.problem import Values
from karush.problems.rounding import ROUNDING

if TYPE_CHECKING:
    from karush.comparisons.variant import Variant

# Residuals vanish at an exact fit, so their scale is at least this share of their terms.
_RESIDUAL_FLOOR = 1e-2


def certify_variant(problem: Variant, values: Values, tol: float) -> Certificate:
    point = ModelProblem.certify(problem, values, tol)
    anchor = solved(problem)
    if point.verdict == "refuted" or anchor is None:
        return point
    more = list(_consistency(problem, values, anchor))
    best = problem.complete(problem.values_at(anchor.x))
    if problem.compiled.program.is_qp:  # only there is the anchor exact, by Newton's correction
        more += [*_unique_errors(problem, values, best), _curved_error(problem, values, best, anchor)]
    elif point.ok and _is_far_worse(problem, point, best):
        more += _unique_errors(problem, values, best, leeway=max(0.1 / np.sqrt(tol), 1.0))
    judged = Certificate.judge([*point.conditions, *more], tol, point.objective, point.bound)
    return point if judged.ok and not point.ok else judged


def _is_far_worse(problem: Variant, point: Certificate, best: Values) -> bool:
    """Whether the answer's gap so exceeds the anchor's that a difference between them is the answer's error."""
    least = problem.objective(best)
    own = abs(least - point.bound) + ROUNDING * abs(least)
    return bool(abs(point.objective - least) > 100 * own)


def solved(problem: ModelProblem) -> Anchor | None:
    for anchor in problem.anchors():
        if anchor.status == "optimal" and (anchor.feasible or is_witness(problem, anchor)):
            return anchor
    return None


def family_unique(problem: Variant, values: Values) -> Mapping[str, Unique]:
    """What the objective's curvature makes unique stays so on any convex set."""
    base = problem.base
    if isinstance(base, ModelProblem):
        return {}
    return family_of(base).unique(
        base, {name: values[name] for name in base.answer_shapes() if name in values}
    )


def _consistency(problem: Variant, values: Values, anchor: Anchor) -> Iterator[Condition]:
    """A part that is a function of the variables, such as an estimate, must have that function's value."""
    at = problem.evaluation(values, problem.sizes_at(anchor))
    for name, part in problem.parts.items():
        if name not in problem.variables:
            sized = at.of(part)
            miss = np.abs(values[name] - dense(sized.value))
            finding = partial(_inconsistent, name, miss)
            if part.is_constant():
                yield measure("primal", miss, miss, finding)
            else:
                rounding = ROUNDING * dense(sized.size)
                yield measure("primal", miss - rounding, np.max(sized.moving), finding, rounding=rounding)


def _inconsistent(name: str, miss: Any, index: int) -> str:
    place = f"[{index}]" if np.ndim(miss) else ""
    return f"{name}{place} is {np.ravel(miss)[index]:.3g} from what the model and the rest of the answer give"


def _unique_errors(
    problem: Variant, values: Values, best: Values, leeway: float = 1.0
) -> Iterator[Condition]:
    ours = family_unique(problem, values)
    for name, (value, scale) in family_unique(problem, best).items():
        error = np.abs(ours[name].value - value)
        finding = f"{name} is up to {np.max(error, initial=0.0):.3g} from the optimum's"
        yield measure("distance", error, leeway * scale, finding, rounding=ROUNDING * np.abs(value))


def _curved_error(problem: Variant, values: Values, best: Values, anchor: Anchor) -> Condition:
    """Whatever the objective squares is unique, and the gap sees only the square of an error in it."""
    at, at_best = problem.evaluation(values), problem.evaluation(best, problem.sizes_at(anchor))
    error = size = 0.0
    for weight, term in terms(problem.goal.expr):
        if (inner := under_square(term)) is not None:
            error += abs(weight) * float(norm(at.of(inner).value - at_best.of(inner).value)) ** 2
            size += abs(weight) * float(norm(at_best.of(inner).size)) ** 2
    scale = max(objective_scale(problem, at_best), _RESIDUAL_FLOOR**2 * size)
    finding = "what the objective squares, such as the residual, is not the optimum's"
    return measure("distance", np.sqrt(error), np.sqrt(scale), finding)
