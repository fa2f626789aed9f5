"""The certificate of QCQPs and smooth programs: an answer is measured against its own Newton correction."""

from __future__ import annotations

import math

import numpy as np

from karush.problems.arrays import Array
from karush.problems.certificate import Certificate, Condition, duality_gap, measure
from karush.problems.kkt_newton import SOLVED, Optimum, corrected, receding, separating, spread
from karush.problems.problem import Values
from karush.problems.rounding import ROUNDING
from karush.problems.smooth import Quadratic
from karush.problems.standard_form import Point, StandardForm, norms, row_space
from karush.problems.svd import least_squares

# An untrusted Point among the values, from which to start the correction or the proof instead.
HINT = "hint"


def lengths_at(form: StandardForm, x: Array) -> Array:
    """The size against which an error in each variable counts."""
    units, size = form.units, form.size(x)
    if size < 1e-14:
        return units * (1e-2 if form.has_scale else 0.0)
    # The feasible set's extent keeps offsets out of the scale, and the large unit of a weakly curved variable.
    slack, slopes = np.abs(form.values(x)), np.abs(form.jacobian(x))
    lengths = units * size
    if not form.curved and len(slack) + len(form.b) > len(x):
        extent = (slack / norms(slopes * units)).max(initial=0.0)
        lengths = units * (min(size, 30 * extent) if extent > 1e-12 * size else size)
    for i, f in form.curved.items():
        bend = f.hessian(x).diagonal()
        if bend.min() > 0:
            radii = np.sqrt((2 * slack[i] + slopes[i] @ (slopes[i] / bend)) / bend)
            lengths = np.minimum(lengths, 10 * radii) if radii.all() else lengths
    above, below = (_room(form, slack, side) for side in (1.0, -1.0))
    return np.where(above + below > 1e-12 * lengths, np.minimum(lengths, 10 * (above + below)), lengths)


def _room(form: StandardForm, slack: Array, side: float) -> Array:
    """How far each variable is from its nearest simple bound on this side."""
    simple = np.count_nonzero(form.G, axis=1) == 1
    rows = side * form.G[simple]
    return np.where(rows > 0, slack[simple, None] / rows, math.inf).min(axis=0, initial=math.inf)


def unique_directions(form: StandardForm, point: Point) -> Array:
    """A basis, in the form's units, of the directions in which all optimal points agree."""
    x, lam, _ = point
    slopes = form.jacobian(x) * form.units
    pressed = lam * norms(slopes) > 1e-11 * (form.stationarity(point)[1] * form.units).max()
    level = np.vstack([form.hessian(x, lam * pressed), form.A]) * form.units
    return row_space(np.vstack([level, slopes[pressed]]))


def certify_optimal(form: StandardForm, values: Values, tol: float) -> Certificate:
    x, lam, nu = values["x"], values.get("lam"), values.get("nu")
    objective = form.objective.value(x)
    if not np.isfinite(objective):
        return Certificate("refuted", "x is outside the objective's domain", tol)
    if (outside := np.flatnonzero(~np.isfinite(form.values(x)))).size:
        return Certificate("refuted", f"x is outside the domain of constraint {outside[0]}", tol)
    optimum = corrected(form, *values.get(HINT, (x, lam, nu)))
    # On a domain's edge the curvature can be infinite, and Newton's correction then means nothing.
    if optimum is None or not np.isfinite(form.hessian(*optimum.point[:2])).all():
        doubt = "no multipliers were found: the optimum may not be attained, or Slater's condition may fail"
        conditions = [duality_gap(math.inf, 0.0, doubt=doubt)]
        if HINT in values and form.contains(x):
            conditions.insert(0, _feasibility(form, x, x, form.units * max(form.size(x), 1e-2)))
            conditions.insert(1, _descent(form, x, values[HINT].x))
        return Certificate.judge(conditions, tol, objective)

    best, best_lam, best_nu = optimum.point
    lengths, gradient = lengths_at(form, best), form.objective.gradient(best)
    bound = form.objective.value(best) + best_lam @ form.values(best) + best_nu @ (form.A @ best - form.b)
    residual, terms = form.stationarity(optimum.point)
    charge = np.abs(residual) @ np.abs(best)
    bend = form.objective.hessian(best).diagonal() * lengths**2
    scale = np.abs(gradient) @ lengths + (np.median(bend[bend > 0]) if bend.max() > 0 else 0.0)
    rounding = ROUNDING * (abs(objective) + terms @ np.abs(best)) + charge
    excess = objective - bound
    if change := _exact_change(form, x, optimum.point):
        excess, rounding = change[0], change[1] + charge
    if scale == 0 and lengths.any():  # a flat objective: feasibility and distance decide
        scale = rounding / tol
    conditions = [
        _feasibility(form, x, best, lengths),
        measure(
            "primal",
            -excess,
            scale,
            f"its violations buy an objective {-excess:.3g} below the optimum",
            rounding=rounding,
        ),
        duality_gap(excess + charge, scale, improvement=excess - rounding),
        _distance(form, x, optimum, lengths),
    ]
    if lam is not None or nu is not None:
        conditions += _multipliers(form, lam, nu, optimum.point, lengths)
    return Certificate.judge(conditions, tol, objective, bound - charge)


def _exact_change(form: StandardForm, x: Array, optimum: Point) -> tuple[float, float] | None:
    """A quadratic objective's rise from the optimum to x, free of its constant, and the rounding in that."""
    if not isinstance(form.objective, Quadratic):
        return None
    step, middle = x - optimum.x, (x + optimum.x) / 2
    slope = form.objective.gradient(middle)
    terms = np.abs(form.objective.q) + np.abs(form.objective.hessian(x)) @ np.abs(middle)
    held = np.abs(np.concatenate(optimum[1:])) @ form.value_terms(optimum.x, np.abs(optimum.x))
    return slope @ step, ROUNDING * (terms @ np.abs(step) + held)


def _descent(form: StandardForm, x: Array, other: Array) -> Condition:
    here, gain = form.objective.value(x), 0.0
    if form.contains(other) and _feasibility(form, other, other, np.abs(other)).value <= SOLVED:
        gain = here - form.objective.value(other) - ROUNDING * abs(here)
    scale = form.objective.gradient_terms(x, form.units) @ np.abs(x) + abs(gain)
    return duality_gap(gain, scale, improvement=gain)


def _feasibility(form: StandardForm, x: Array, near: Array, lengths: Array) -> Condition:
    m = len(form.h)
    violations = np.concatenate([form.values(x), np.abs(form.A @ x - form.b)])
    scale = np.abs(np.vstack([form.jacobian(near), form.A])) @ lengths
    scale += np.abs(np.concatenate([form.values(near), form.A @ near - form.b]))
    return measure(
        "primal",
        violations,
        scale,
        lambda i: (
            f"{f'constraint {i}' if i < m else f'row {i - m} of Ax = b'} is broken by {violations[i]:.3g}"
        ),
        rounding=ROUNDING * form.value_terms(near, np.abs(x)),
    )


def _distance(form: StandardForm, x: Array, optimum: Optimum, lengths: Array) -> Condition:
    basis = unique_directions(form, optimum.point)
    error = np.abs(form.units * (basis.T @ (basis @ ((x - optimum.point.x) / form.units))))
    return measure(
        "distance",
        error + optimum.blur * lengths.any(),
        lengths,
        lambda j: f"x[{j}] is about {error[j]:.3g} from the optimum",
        rounding=8 * optimum.blur + ROUNDING * np.abs(x),
    )


def _multipliers(
    form: StandardForm, lam: Array | None, nu: Array | None, best: Point, lengths: Array
) -> list[Condition]:
    """Supplied multipliers must suit the optimum. Those left out are fitted to them."""
    units, jacobian = form.units, form.jacobian(best.x)
    if lam is None:
        lam = best.lam if nu is None else _fitted_lam(form, best, nu)
    if nu is None:
        rest = form.objective.gradient(best.x) + lam @ jacobian
        rows = form.A * units
        nu = least_squares(rows.T / norms(rows), -rest * units) / norms(rows)
    residual, terms = form.stationarity(Point(best.x, lam, nu))
    bend = np.abs(form.hessian(best.x, best.lam)).diagonal() * lengths
    own = form.stationarity(best)[1] - np.abs(form.hessian(best.x, best.lam)) @ np.abs(best.x)
    scale = spread(np.abs(own) + np.minimum(bend, np.median(bend * units) / units), units)
    if not scale.any():  # a flat objective gives multipliers no size, and any small ones are as good as zero
        return []
    force, reach = (scale * units).max(), norms(jacobian * units)
    slack = np.abs(form.values(best.x))
    idle = slack > SOLVED * form.value_terms(best.x, np.abs(best.x) + lengths)[: len(lam)]
    share = np.where(idle, slack / (slack + np.abs(jacobian) @ lengths), 0.0)
    return [
        measure("dual", -lam * reach * jacobian.any(axis=1), force, lambda i: f"lam[{i}] is negative"),
        measure(
            "stationarity",
            np.abs(residual),
            scale,
            lambda j: f"the multipliers leave {residual[j]:.3g} in the Lagrangian's gradient at x[{j}]",
            rounding=SOLVED * spread(terms, units),
        ),
        measure(
            "complementarity",
            np.abs(lam) * reach * share * jacobian.any(axis=1),
            force,
            lambda i: f"lam[{i}] is {lam[i]:.3g}, but constraint {i} is slack",
        ),
    ]


def _fitted_lam(form: StandardForm, best: Point, nu: Array) -> Array:
    rows = form.jacobian(best.x) * form.units * (best.lam > 0)[:, None]
    return best.lam + least_squares(rows.T / norms(rows), (best.nu - nu) @ form.A * form.units) / norms(rows)


def certify_infeasible(form: StandardForm, values: Values, tol: float) -> Certificate:
    whole = form.with_domains
    x = values.get("x", np.zeros(form.objective.dim))
    lam = np.pad(values.get("lam", np.zeros(len(form.h))), (0, len(whole.h) - len(form.h)))
    point = values.get(HINT, Point(x, lam, values.get("nu", np.zeros(len(form.b)))))
    if len(point.lam) == len(whole.h) and separating(whole, point):
        return Certificate("certified", "a weighted sum of the constraints is positive everywhere", tol)
    if form.contains(point.x) and _feasibility(form, point.x, point.x, np.abs(point.x)).value <= SOLVED:
        return Certificate("refuted", "called infeasible, but a feasible point exists", tol)
    return Certificate("inconclusive", "no weighted sum of the constraints proves it infeasible", tol)


def certify_unbounded(form: StandardForm, values: Values, tol: float) -> Certificate:
    hint = values.get(HINT)
    x = values.get("x") if hint is None else hint.x
    if x is not None and "ray" in values and receding(form, values["ray"], tol) is not None:
        # A point far along the ray would make any violation look small, so the data must bound the scale.
        lengths = np.minimum(np.abs(x) + form.size(x) * form.units, 1e3 * form.units)
        if _feasibility(form, x, x, lengths).value <= 1e-11:
            return Certificate("certified", "the objective falls for ever along a feasible ray", tol)
    if hint is not None and len(hint.lam) == len(form.h) and corrected(form, *hint):
        return Certificate("refuted", "called unbounded, but a dual bound exists", tol)
    if hint is not None and certify_infeasible(form, values, tol).ok:
        return Certificate("refuted", "called unbounded, but it is infeasible", tol)
    return Certificate(
        "inconclusive", "no feasible point and ray of a quadratic program prove it unbounded", tol
    )
