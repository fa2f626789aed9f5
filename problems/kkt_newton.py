"""Newton's method on the KKT equations of a standard form, and on the equations of its rays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from karush.problems.arrays import Array
from karush.problems.rounding import EPS, ROUNDING, ratio
from karush.problems.standard_form import Point, StandardForm, norms, row_space
from karush.problems.svd import least_squares

SOLVED = 16 * ROUNDING  # a residual this small beside its terms is rounding
_SHARED = 1e-2  # the part of the largest term whose rounding a linear solve may spread to the other rows


class Optimum(NamedTuple):
    """A point whose KKT residuals are all rounding, and how far that rounding could move its x."""

    point: Point
    blur: Array


def spread(terms: Array, units: Array) -> Array:
    return terms + _SHARED * (terms * units).max() / units


def corrected(
    form: StandardForm, x: Array, lam: Array | None = None, nu: Array | None = None
) -> Optimum | None:
    """The optimum beside x, by Newton's method on a guess of the active set that is revised a few times."""
    if not form.contains(x):
        return None
    m, units = len(form.h), form.units
    jacobian, gradient = form.jacobian(x), form.objective.gradient(x)
    reach = norms(jacobian * units)
    slack = -form.values(x) / reach / (form.size(x) or 1.0)
    if lam is None or nu is None:
        active = slack < 1e-6
        rows = np.vstack([jacobian[active], form.A]) * units
        fitted = least_squares(rows.T / norms(rows), -gradient * units) / norms(rows)
        lam, nu = np.zeros(m), fitted[active.sum() :]
        lam[active] = np.maximum(fitted[: active.sum()], 0)
    else:
        force = (form.stationarity(Point(x, lam, nu))[1] * units).max()
        active = (lam > 0) & (lam * reach >= slack * force)
    tried: set[bytes] = set()
    while active.tobytes() not in tried and len(tried) < 12:
        tried.add(active.tobytes())
        point, blur, solved = _newton(form, Point(x, np.where(active, lam, 0.0), nu), active)
        lengths = np.abs(point.x) + _SHARED * form.size(point.x) * units
        excess = ratio(form.values(point.x), form.value_terms(point.x, lengths)[:m])
        pull = ratio(point.lam * reach, (form.stationarity(point)[1] * units).max())
        if (broken := ~active & (excess > SOLVED)).any():
            active[np.where(broken, slack, np.inf).argmin()] = True
        elif (active & (excess < -SOLVED)).any():
            active[np.where(active, excess, np.inf).argmin()] = False
        elif (pull < -ROUNDING).any():
            active[pull.argmin()] = False
        elif solved:
            return Optimum(point._replace(lam=np.maximum(point.lam, 0.0)), blur)
        elif not active.all():
            active[np.where(active, np.inf, slack).argmin()] = True
    return None


def _newton(form: StandardForm, point: Point, active: Array) -> tuple[Point, Array, bool]:
    """Least-norm steps, so that repeated rows and a flat optimum do no harm."""
    n, units, kept = len(point.x), form.units, np.concatenate([active, np.ones(len(form.b), bool)])
    errors, blur = [np.inf], np.full(n, np.inf)
    first_size = last_size = form.size(point.x)
    for _ in range(100):
        x, lam, nu = point
        gradient, terms = form.stationarity(point)
        sizes = form.value_terms(x, np.abs(x) + _SHARED * form.size(x) * units)[kept]
        residual = np.concatenate([gradient, form.values(x)[active], form.A @ x - form.b])
        errors.append(float(ratio(np.abs(residual), np.concatenate([spread(terms, units), sizes])).max()))
        # On the way to a flat minimum at the origin, x shrinks though the relative error does not.
        stuck = len(errors) > 3 and errors[-1] > 0.99 * max(errors[-3:-1]) and form.size(x) >= 0.9 * last_size
        last_size = form.size(x)
        if stuck or max(errors[-2:]) <= SOLVED:
            break
        hessian, rows = form.hessian(x, np.maximum(lam, 0)), np.vstack([form.jacobian(x)[active], form.A])
        if not np.isfinite(errors[-1] + hessian.sum()):
            break
        bend = hessian.diagonal() * units**2
        force = np.median(bend[bend > 0]) if bend.max() > 0 else 1.0
        columns = units / np.sqrt(np.maximum(bend, force))
        scale = np.concatenate([columns, 1 / norms(rows * columns)])
        matrix = np.block([[hessian, rows.T], [rows, np.zeros((len(rows), len(rows)))]])
        inverse = np.linalg.pinv(matrix * scale * scale[:, None], rcond=1e-14, hermitian=True)
        step = -scale * (inverse @ (scale * residual))
        blur = EPS * columns * (np.abs(inverse[:n]) @ (scale * np.concatenate([terms, sizes])))
        if errors[-1] <= EPS:
            break
        fraction = next((f for f in 0.5 ** np.arange(30) if form.contains(x + f * step[:n])), 0.0)
        moved = x + fraction * step[:n]
        if form.size(moved) <= 1e-11 * first_size and form.contains(np.zeros(n)):
            # No relative test is ever met on the way to the origin, so try it, once.
            moved, first_size = np.zeros(n), -1.0
        lam, change = lam.copy(), fraction * step[n:]
        lam[active] += change[: active.sum()]
        point = Point(moved, lam, nu + change[active.sum() :])
    else:
        return point, blur, False
    return point, blur, errors[-1] <= SOLVED


def separating(form: StandardForm, point: Point) -> Point | None:
    """Repair (lam, nu) and x until x minimises Σ lamᵢfᵢ + nu·(Ax − b), if that minimum is positive."""
    x, lam, nu = point
    m, units = len(lam), form.units
    weights = np.concatenate([np.maximum(lam, 0.0), nu])
    for _ in range(30):
        if not all(f.is_smooth_at(x) for f in form.curved.values()):
            return None
        rows, sizes = np.vstack([form.jacobian(x), form.A]), form.value_terms(x, np.abs(x))
        shares = np.abs(weights) * form.value_terms(x, np.abs(x) + units)
        weights = np.where(shares > 1e-10 * shares.max(initial=0.0), weights, 0.0)
        point = Point(x, weights[:m], weights[m:])
        residual, terms = form.stationarity(point, weight=0.0)
        if np.all(np.abs(residual) <= SOLVED * terms):
            least = weights @ np.concatenate([form.values(x), form.A @ x - form.b])
            return (
                point if least > SOLVED * (np.abs(weights) @ sizes) + np.abs(residual) @ np.abs(x) else None
            )
        # Moving x is far cheaper than moving the weights, which change only where there is no curvature.
        freedom = np.concatenate([1e4 * (units * (1 + form.size(x))), np.abs(weights)])
        system = np.hstack([form.hessian(x, weights[:m], 0.0), rows.T]) * freedom
        step = -freedom * least_squares(system / norms(system)[:, None], residual / norms(system))
        moved, weights = x + step[: len(x)], weights + step[len(x) :]
        x = np.where(np.abs(moved) <= SOLVED * np.abs(x), 0.0, moved)
        weights[:m] = np.maximum(weights[:m], 0.0)
    return None


def receding(form: StandardForm, ray: Array, tol: float) -> Array | None:
    """The direction within tol of `ray` along which a quadratic program's objective falls for ever."""
    units, origin = form.units, np.zeros(len(ray))
    if not (form.is_quadratic and ray.any()):
        return None
    given = ray / units / form.size(ray)
    level = np.vstack([form.A, *(f.hessian(origin) for f in form.functions)]) * units
    slopes = form.jacobian(origin) * units
    basis = row_space(np.vstack([level, slopes[slopes @ given > -tol * norms(slopes)]]))
    direction = given - basis.T @ (basis @ given)
    direction[np.abs(direction) <= SOLVED] = 0.0
    cost = form.objective.gradient(origin) * units
    changes = np.concatenate([np.abs(level @ direction), slopes @ direction])
    allowed = SOLVED * (np.abs(np.vstack([level, slopes])) @ np.abs(direction))
    falls = cost @ direction < -16 * SOLVED * (np.abs(cost) @ np.abs(direction))
    near = np.abs(direction - given).max() <= 10 * tol
    return direction * units if falls and near and np.all(changes <= allowed) else None
