"""Check that two CVXPY models are equivalent, or that one is the other's dual, by certified solves."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from karush.comparisons.certify import certify, checked_tol
from karush.comparisons.derivations.finding import Finding
from karush.comparisons.derivations.search import Features, Undecided, drawn, search, with_factor
from karush.comparisons.model_certificate import objective_scale
from karush.comparisons.model_problem import ModelProblem
from karush.problems.arrays import dense
from karush.problems.certificate import TOL
from karush.problems.errors import InputError
from karush.problems.rounding import ROUNDING
from karush.problems.solution import NO_OPTIMUM

Formulate = Callable[[Any], cp.Problem]
Recover = Callable[[Any, dict[str, Any]], Any]
_TRIES = 60  # of shrinking, each of which solves both models
_RECOVERED = 100  # a recovered point may be this many tol off, since the map can magnify errors


@dataclass(frozen=True)
class Optimum:
    problem: ModelProblem
    value: float  # infinite if there is none
    scale: float = 0.0
    values: Mapping[str, Any] | None = (
        None  # variables, named expressions, and labelled constraints' multipliers
    )
    sizes: Mapping[str, Any] | None = None


def optimum(model: Any, tol: float) -> Optimum:
    """Certified far inside `tol`, so that a solver's error is never blamed on the derivation."""
    if not isinstance(model, cp.Problem):
        raise InputError(f"a model must return a cp.Problem, not {type(model).__name__}")
    problem = ModelProblem(model)
    for anchor in problem.anchors():
        if anchor.status in NO_OPTIMUM and problem.certify_claim(anchor.status, {}, tol).ok:
            return Optimum(problem, problem.sense * NO_OPTIMUM[anchor.status])
        values, sizes = problem.values_at(anchor.x), problem.sizes_at(anchor)
        if anchor.status == "optimal" and (certificate := problem.certify(values, tol / 100)).ok:
            at, multipliers = problem.evaluation(values, sizes), problem.compiled.multipliers(anchor.z)
            named = {
                name: multipliers[c.id] for name, c in problem.constraints.items() if c.id in multipliers
            }
            named |= {name: dense(at.of(part).value) for name, part in _expressions(problem).items()}
            return Optimum(
                problem, certificate.objective, objective_scale(problem, at), named | values, sizes
            )
    raise Undecided("no solve of a model was certified")


def _expressions(problem: ModelProblem) -> dict[str, Any]:
    known = set(problem.variables.values())
    named = vars(problem.source.v) if hasattr(problem.source, "v") else {}
    return {
        name: part for name, part in named.items() if known.issuperset(part.variables())
    } | problem.variables


def _excess(a: Optimum, b: Optimum, difference: float, tol: float) -> float:
    """The difference of two optima, or zero if it is within the tolerance."""
    if math.isnan(difference):  # both are infinite alike
        return 0.0
    allowance = tol * (a.scale + b.scale) + 16 * ROUNDING * (abs(a.value) + abs(b.value))
    if math.isfinite(difference) and difference and not a.scale + b.scale and abs(difference) < 1e-12:
        raise Undecided("both optima are zero, and have no scale")
    return difference if math.isinf(difference) or abs(difference) > allowance else 0.0


def _recovered(instance: Any, first: Optimum, second: Optimum, recover: Recover, tol: float) -> str | None:
    if second.values is None or first.values is None:
        return "" if second.values is first.values else None
    problem, known = first.problem, _expressions(first.problem)
    point = recover(instance, dict(second.values))
    point = point if isinstance(point, Mapping) else {next(iter(known)): point}
    if unknown := [name for name in point if name not in known and name not in second.values]:
        raise InputError(f"recover gave {unknown[0]!r}, but the first model's names are {', '.join(known)}")
    point = {name: value for name, value in point.items() if name in known}
    if not point:
        raise InputError(f"recover gave none of the first model's names: {', '.join(known)}")
    if not all(np.isfinite(value).all() for value in point.values()):
        return None  # the map does not apply here
    loose = min(_RECOVERED * tol, 0.1)
    if point.keys() >= problem.variables.keys():
        certificate = certify(problem, {name: point[name] for name in problem.variables}, loose)
        return {"certified": "", "refuted": f"it is not optimal: {certificate.reason}"}.get(
            certificate.verdict
        )
    # Only some variables are given: the others take their best values, with these held nearly fixed.
    at, held = problem.evaluation(first.values, first.sizes), []
    for name, value in point.items():
        if known[name].variables():
            value, radius = np.reshape(value, known[name].shape), loose * np.max(at.of(known[name]).size)
            if not radius:
                return None
            held += [known[name] >= value - radius, known[name] <= value + radius]
    best = optimum(cp.Problem(problem.goal, [*problem.constraints.values(), *held]), tol)
    if not _excess(first, best, best.value - first.value, tol):
        return ""
    reached = (
        f"the best objective is {best.value:.10g}, not {first.value:.10g}"
        if best.values
        else "it is infeasible"
    )
    return f"it is not optimal: with the recovered {', '.join(point)}, {reached}"


def check_equivalent(
    model_a: Formulate,
    model_b: Formulate,
    over: Any,
    offset: Callable[[Any], float] | float | None = None,
    recover: Recover | None = None,
    *,
    tol: float = TOL,
    features: Features = None,
    groups: Iterable[str] | None = None,
    instances: int = 40,
    seed: int = 0,
) -> Finding:
    """Whether optimum a − optimum b = `offset(problem)`, and `recover(problem, values)` takes b's named
    values at its optimum to an optimum of a. Each model is a function from an instance to a cp.Problem."""
    tol = checked_tol(tol)

    def solved(instance: Any) -> tuple[Optimum, Optimum, float]:
        shift = offset(instance) if callable(offset) else offset or 0.0
        return optimum(model_a(instance), tol), optimum(model_b(instance), tol), float(shift)

    def test(instance: Any) -> dict[str, str | None]:
        a, b, shift = solved(instance)
        both = f"the first is {a.value:.10g}, and the second {b.value:.10g}" + f" + {shift:.10g}" * bool(
            shift
        )
        found: dict[str, str | None] = {"optima": both * bool(_excess(a, b, a.value - b.value - shift, tol))}
        return found | ({"recovered point": _recovered(instance, a, b, recover, tol)} if recover else {})

    def values(instance: Any) -> tuple[float, float]:
        a, b, shift = solved(instance)
        return a.value - shift, b.value

    parts = ["optima", "recovered point"][: 1 + (recover is not None)]
    finding = search(
        "the models are equivalent", parts, test, drawn(over, features, instances, seed, groups), seed, _TRIES
    )
    return with_factor(finding, "optima", values, drawn(over, features, 8, seed, groups), "optima")


def check_dual(
    primal: Formulate,
    dual: Formulate,
    over: Any,
    recover: Recover | None = None,
    *,
    tol: float = TOL,
    features: Features = None,
    groups: Iterable[str] | None = None,
    instances: int = 40,
    seed: int = 0,
) -> Finding:
    """Weak duality, strong duality and, with `recover`, the recovered primal point: `.weak`, `.strong` and
    `.recovered`. A dual with the primal's own sense is taken to be written negated."""
    tol = checked_tol(tol)

    def solved(instance: Any) -> tuple[Optimum, Optimum, float]:
        p, d = optimum(primal(instance), tol), optimum(dual(instance), tol)
        return p, d, -p.problem.sense * d.problem.sense * d.value

    def test(instance: Any) -> dict[str, str | None]:
        p, d, bound = solved(instance)
        if p.value == -bound == p.problem.sense * math.inf:
            raise Undecided("both are infeasible")
        gap = _excess(p, d, p.problem.sense * (p.value - bound), tol)
        both = f"the primal's optimum is {p.value:.10g}, and the dual's {bound:.10g}"
        found: dict[str, str | None] = {
            "weak duality": f"the dual is no bound: {both}" * (gap < 0),
            "strong duality": both * (gap != 0),
        }
        return found | ({"recovered point": _recovered(instance, p, d, recover, tol)} if recover else {})

    def values(instance: Any) -> tuple[float, float]:
        p, _, bound = solved(instance)
        return p.value, bound

    parts = ["weak duality", "strong duality", "recovered point"][: 2 + (recover is not None)]
    finding = search(
        "it is the dual", parts, test, drawn(over, features, instances, seed, groups), seed, _TRIES
    )
    return with_factor(finding, "strong duality", values, drawn(over, features, 8, seed, groups), "optima")
