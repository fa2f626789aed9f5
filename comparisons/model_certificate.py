"""Judge a point of any CVXPY model: feasibility as the user wrote it, and the gap to a checked conic bound."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np

from karush.comparisons.anchor import Anchor, anchors
from karush.comparisons.evaluation import Breach, Evaluation
from karush.comparisons.offsets import Centred, difference, is_comparison, offset_shares
from karush.comparisons.variant_terms import terms
from karush.problems.arrays import dense
from karush.problems.certificate import Certificate, Condition, duality_gap, measure
from karush.problems.problem import Values
from karush.problems.qp_correction import EXACT
from karush.problems.rounding import ROUNDING
from karush.problems.solution import NO_OPTIMUM

if TYPE_CHECKING:
    from karush.comparisons.model_problem import ModelProblem

_FEASIBLE = 1e-9  # a repaired conic point must meet the original constraints this well to be a witness
# The gap's scale is at least this share of the objective's sensitivity, since its terms may vanish.
_SENSITIVITY = 1e-3


def certify_point(problem: ModelProblem, values: Values, tol: float) -> Certificate:
    tried = []
    for anchor in problem.anchors():
        if anchor.status in NO_OPTIMUM and (proof := _proof(problem, anchor)):
            broken = Certificate.judge(feasibility(problem, problem.evaluation(values), values), tol)
            reason = f"there is no optimum: {proof}" + (
                f"; {broken.reason}" if broken.verdict == "refuted" else ""
            )
            return Certificate("refuted", reason, tol, problem.objective(values))
        certificate, is_sharp = _against(problem, values, anchor, tol)
        tried.append(certificate)
        # A rough solve may miss a small error, and a failed one gives no sizes to trust.
        if (certificate.ok and is_sharp) or (certificate.verdict == "refuted" and anchor.status == "optimal"):
            return certificate
    return min(tried, key=lambda certificate: (certificate.verdict == "inconclusive", certificate.error))


def certify_claim(problem: ModelProblem, status: str, tol: float) -> Certificate:
    for anchor in problem.anchors():
        if anchor.status in NO_OPTIMUM and (proof := _proof(problem, anchor)):
            if anchor.status != status:
                return Certificate("refuted", f"called {status}, but {proof}", tol)
            exact = (Condition("primal", 0.0, 0.0, ""),)
            return Certificate("certified", proof, tol, problem.sense * NO_OPTIMUM[status], conditions=exact)
        if status == "infeasible" and is_witness(problem, anchor):
            return Certificate("refuted", "called infeasible, but a feasible point exists", tol)
        if status == "unbounded" and anchor.status == "optimal":
            limit = problem.sense * (anchor.bound + problem.compiled.offset)
            return Certificate("refuted", f"called unbounded, but {limit:.10g} is a dual bound", tol)
    return Certificate("inconclusive", f"called {status}, but no ray that proves it was found", tol)


def _proof(problem: ModelProblem, anchor: Anchor) -> str:
    if anchor.status == "infeasible":
        return "it is infeasible, by a checked combination of its constraints: kr.conflict names them"
    return "it is unbounded, along a checked ray from a feasible point" * is_witness(problem, anchor)


def is_witness(problem: ModelProblem, anchor: Anchor) -> bool:
    values = problem.values_at(anchor.x)
    if not anchor.feasible:  # the repair may have failed only in CVXPY's own extra variables
        own = feasibility(problem, problem.evaluation(values), values) if anchor.status == "optimal" else None
        return own is not None and all(condition.value <= ROUNDING for condition in own)
    if not problem.compiled.program.is_qp and _breaks_a_stated_limit(problem, values):
        return False
    conditions = feasibility(problem, problem.evaluation(values, problem.sizes_at(anchor)), values)
    return all(condition.value <= _FEASIBLE for condition in conditions)


def _breaks_a_stated_limit(problem: ModelProblem, values: Values) -> bool:
    """A lopsided cone can inflate the variables' sizes, but a nonzero constant side is a scale in itself."""
    at = problem.evaluation(values)
    for constraint in filter(is_comparison, problem.constraints.values()):
        for side in (side for side in constraint.args if side.is_constant()):
            breach, limit = at.breach(constraint), np.abs(dense(at.of(side).value))
            if np.any((breach.amount > _FEASIBLE * breach.size) & (limit > _FEASIBLE * np.max(limit))):
                return True
    return False


def feasibility(problem: ModelProblem, at: Evaluation, values: Values) -> list[Condition]:
    """The constraints, the variables' attributes and the atoms' domains."""
    at.of(problem.goal.expr)
    found = [(partial(_broken, name, c), at.breach(c)) for name, c in problem.constraints.items()]
    for name, variable in problem.variables.items():
        for breach in _attribute_breaches(variable, at, np.asarray(values[name])):
            found.append((partial(_outside_attributes, name, variable), breach))
    found += [(partial(_outside_domain, atom), breach) for atom, breach in at.domains]
    conditions = [
        measure("primal", b.amount, b.size, partial(_finding, say, b), rounding=ROUNDING * b.size)
        for say, b in found
        if np.any(b.amount > 0)
    ]
    return sorted(conditions, key=lambda condition: -condition.proven)


def _attribute_breaches(variable: Any, at: Evaluation, value: Any) -> Iterator[Breach]:
    yield from map(at.breach, variable.domain)
    has, size = variable.attributes, at.of(variable).size
    if has["symmetric"] or has["PSD"] or has["NSD"] or has["hermitian"]:
        yield Breach(np.abs(value - np.conj(np.swapaxes(value, -1, -2))), size + np.swapaxes(size, -1, -2))
    allowed = np.ones(variable.shape, dtype=bool)
    if has["diag"]:
        allowed = np.eye(variable.shape[0], dtype=bool)
    elif variable.sparse_idx is not None:
        allowed[...] = False
        allowed[variable.sparse_idx] = True
    yield Breach(
        np.abs(np.real(value) if has["imag"] else value * ~allowed), np.full(variable.shape, np.max(size))
    )


def _finding(say: Any, breach: Breach, index: int) -> str:
    entry = list(map(int, np.unravel_index(index, breach.amount.shape))) if breach.amount.size > 1 else None
    return f"{say()}{f' at {entry}' if entry else ''}, by {breach.amount.flat[index]:.3g}"


def _broken(name: str, constraint: Any) -> str:
    return f"{name} ({brief(constraint)}) is broken"


def _outside_attributes(name: str, variable: Any) -> str:
    declared = [key for key, value in variable.attributes.items() if value is not None and value is not False]
    return f"{name} breaks its attribute {', '.join(declared)}"


def _outside_domain(atom: Any) -> str:
    return f"the point is outside the domain of {brief(atom)}"


def brief(node: Any) -> str:
    with np.printoptions(threshold=6, edgeitems=1, precision=4):
        text = " ".join((node.name() if hasattr(node, "name") else str(node)).split())
    return text if len(text) <= 60 else f"{text[:36]} … {text[-20:]}"


def _against(problem: ModelProblem, values: Values, anchor: Anchor, tol: float) -> tuple[Certificate, bool]:
    """Also says whether the anchor's own gap is far below tol. Everything is in the sense of minimising."""
    sizes, best_values = problem.sizes_at(anchor), problem.values_at(anchor.x)
    at, at_best = problem.evaluation(values, sizes), problem.evaluation(best_values, sizes)
    conditions = feasibility(problem, at, values)
    ours, best = at.of(problem.goal.expr), at_best.of(problem.goal.expr)
    objective, least = (problem.sense * float(np.real(each.value).item()) for each in (ours, best))
    if not np.isfinite(objective):
        conditions.append(
            Condition("primal", np.inf, np.inf, f"the objective is {problem.sense * objective} there")
        )
        return Certificate.judge(conditions, tol, problem.sense * objective), True

    witnessed = is_witness(problem, anchor) and np.isfinite(least)
    basis = best if witnessed else ours
    scale = objective_scale(problem, at_best if witnessed else at)
    bound = anchor.bound + problem.compiled.offset
    rounding = ROUNDING * float(np.max(basis.size) + abs(problem.compiled.offset))
    # Compare with the conic program's own objective too: if they differ, its bound is another problem's.
    trusted = witnessed and anchor.status == "optimal" and bound <= least + rounding + _FEASIBLE * scale
    improvement = objective - least - rounding if witnessed else 0.0
    gap = duality_gap(
        abs(objective - bound) if trusted else np.inf,
        scale if problem.goal.variables() else np.inf,
        improvement=improvement,
        doubt="" if trusted else "no solve gave both a feasible point and a dual bound that pass our checks",
    )
    if trusted and (deficit := bound - objective - rounding) > 0 < scale:
        gap = replace(
            gap,
            proven=deficit / scale,
            finding=f"small violations put the objective {deficit:.3g} past the optimum",
        )
    elif gap.proven > tol:
        gap = replace(
            gap,
            finding=f"a feasible point is better by {improvement:.3g}; {_largest_change(values, best_values, sizes)}",
        )
    conditions.append(gap)
    if trusted and scale > 0:
        conditions += _parts_of_the_gap(problem, at, anchor, objective - bound, scale)
        if all(condition.value <= tol for condition in conditions):
            conditions += _without_offsets(problem, at, at_best, objective - least)
        if all(condition.value <= tol for condition in conditions):
            conditions += _distance(problem, values, best_values, sizes, least + rounding, tol)
    if trusted and not anchor.sizes.any():
        conditions = [replace(c, proven=0.0, doubt="the data give it no scale") for c in conditions]
    shown = problem.sense * objective, problem.sense * bound if trusted else np.nan
    return Certificate.judge(conditions, tol, *shown), least - bound <= 1e-3 * tol * scale + rounding


def _without_offsets(
    problem: ModelProblem, at: Evaluation, at_best: Evaluation, excess: float
) -> Iterator[Condition]:
    """The violations and the better point again, at the scale that is left once offsets are taken out."""
    constraints = [*problem.constraints.items()]
    constraints += [(f"a bound on {name}", c) for name, v in problem.variables.items() for c in v.domain]
    roots = [root for _, c in constraints for root in difference(c)]
    # A linear cost is no evidence against an offset, which only adds a constant to it.
    roots += [term for _, term in terms(problem.goal.expr) if not term.is_affine()]
    if not (shares := offset_shares(roots, at_best)):
        return
    centred = Centred(at_best, shares)
    for name, c in constraints:
        if is_comparison(c) and centred.moves(c):
            breach = at.breach(c)
            finding = partial(_finding, partial(_broken, name, c), breach)
            yield measure("primal", breach.amount - ROUNDING * breach.size, centred.of(c.expr).size, finding)
    if scale := objective_scale(problem, centred):
        size = np.max(centred.of(problem.goal.expr).size)
        rounding = EXACT * size / min(shares.values())
        yield measure("gap", excess - rounding, scale, f"a feasible point is better by {excess:.3g}")


def objective_scale(problem: ModelProblem, at: Evaluation) -> float:
    sized = at.of(problem.goal.expr)
    return float(np.max(np.maximum(sized.varying, _SENSITIVITY * sized.moving)))


def _differences(values: Values, best: Values, sizes: Values) -> dict[str, Any]:
    scales = {name: np.maximum(np.abs(best[name]), sizes[name]) for name in best}
    return {
        name: np.abs(values[name] - best[name]) / np.where(scale > 0, scale, np.inf)
        for name, scale in scales.items()
    }


def _largest_change(values: Values, best: Values, sizes: Values) -> str:
    differences = _differences(values, best, sizes)
    name = max(differences, key=lambda name: np.max(differences[name]))
    index = np.unravel_index(np.argmax(differences[name]), np.shape(best[name]))
    entry = name + (str(list(map(int, index))) if index else "")
    return (
        f"{entry} is {np.asarray(values[name])[index]:.8g} here and {np.asarray(best[name])[index]:.8g} there"
    )


def _parts_of_the_gap(
    problem: ModelProblem, at: Evaluation, anchor: Anchor, gap: float, scale: float
) -> list[Condition]:
    """The gap is the multipliers times the slacks, plus how far the point is from minimising the Lagrangian."""
    multipliers, slackness = problem.compiled.multipliers(anchor.z), 0.0
    for constraint in problem.constraints.values():
        if isinstance(constraint, cp.constraints.Inequality) and constraint.id in multipliers:
            slack = np.maximum(-at.breach(constraint).amount, 0.0).ravel(order="F")
            slackness += float(
                np.ravel(dense(multipliers[constraint.id]), order="F")
                @ np.where(np.isfinite(slack), slack, 0)
            )
    slackness = min(slackness, abs(gap))
    return [
        Condition("complementarity", slackness / scale, 0.0, "a constraint with a price is slack"),
        Condition("stationarity", (abs(gap) - slackness) / scale, 0.0, "it does not minimise the Lagrangian"),
    ]


def _distance(
    problem: ModelProblem, values: Values, best: Values, sizes: Values, ceiling: float, tol: float
) -> list[Condition]:
    """A gap of tol should put a point within about √tol of an optimum, but a flat objective lets it stray.
    A point further off is either another optimum or wrong: it is wrong if the dual bound over a small box
    around it is above `ceiling`, which a feasible point attains."""
    program, radius = problem.compiled.program, 2 * np.sqrt(tol)
    apart = max(float(np.max(difference)) for difference in _differences(values, best, sizes).values())
    if apart <= radius or (program.is_qp and not program.P.nnz):
        return []
    centre = [values[name] for name in problem.variables]
    scales = [
        np.maximum(np.maximum(np.abs(best[name]), np.abs(values[name])), sizes[name])
        for name in problem.variables
    ]
    boxed = anchors(problem.compiled.boxed(centre, [radius * scale for scale in scales]))
    limit = ceiling - problem.compiled.offset
    for nearby in islice((anchor for anchor in boxed if anchor.status == "optimal"), 3):
        if nearby.bound > limit:
            break
        if nearby.x @ (program.c + program.P @ nearby.x / 2) <= limit:
            return []
    else:
        return []
    finding = f"the objective is nearly flat, but no optimum is near: {_largest_change(values, best, sizes)}"
    return [Condition("distance", apart, apart, finding)]
