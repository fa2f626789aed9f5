"""Phase I: a strictly feasible point, or multipliers that show there is none."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from karush.problems.arrays import Array
from karush.problems.errors import NotApplicable
from karush.problems.kkt_newton import separating
from karush.problems.smooth import Linear, Smooth
from karush.problems.standard_form import Point, StandardForm, norms
from karush.reference.newton import Barrier, centre
from karush.reference.run import Run


class Start(NamedTuple):
    """The kind "boundary" is a nearly feasible point, where no strictly feasible one was found."""

    kind: Literal["interior", "boundary", "infeasible"]
    point: Point  # its lam covers the rows of `form.with_domains`


class _Lifted(Smooth):
    """weight·f(x) + slope·s, as a function of (x, s)."""

    def __init__(self, f: Smooth, weight: float = 1.0, slope: float = 0.0) -> None:
        self.f, self.weight, self.slope, self.dim = f, weight, slope, f.dim + 1

    def value(self, x: Array) -> float:
        return self.weight * self.f.value(x[:-1]) + self.slope * x[-1]

    def gradient(self, x: Array) -> Array:
        return np.append(self.weight * self.f.gradient(x[:-1]), self.slope)

    def hessian(self, x: Array) -> Array:
        hessian = np.zeros((self.dim, self.dim))
        hessian[:-1, :-1] = self.weight * self.f.hessian(x[:-1])
        return hessian


def phase_one(form: StandardForm, run: Run) -> Start:
    whole, flat = form.with_domains, Linear(np.zeros(form.objective.dim))
    m, rows, units = len(form.h), len(whole.h), form.units
    plane = Barrier(form, units, np.zeros(flat.dim))
    starts = [f.start for f in form.functions if f.start is not None]
    own = replace(form, objective=form.objective if form.objective.start is not None else flat)
    own = replace(own, curved={i: f for i, f in form.curved.items() if f.start is not None})
    guesses = [*starts, np.mean(starts, axis=0), units, -units] if starts else [np.zeros(flat.dim)]
    x = next((guess for guess in guesses if own.contains(guess)), None)
    if x is None:
        raise NotApplicable("no function's start is in the domains of all the others: give one that is")
    nearest = x + plane.to_equalities(x)
    misfit = (form.A @ nearest - form.b) / norms(form.A * units) ** 2
    linear = replace(form, objective=flat, G=form.G[:0], h=form.h[:0], curved={})
    if misfit.any() and (proof := separating(linear, Point(nearest, np.zeros(0), misfit))):
        return Start("infeasible", proof._replace(lam=np.zeros(rows)))
    x = _reach_equalities(own, plane, x)
    if rows > m:
        # Nothing can be evaluated before the known domains are entered.
        start = _least_violation(replace(linear, G=whole.G[m:], h=whole.h[m:]), own.objective, x, units, run)
        x = start.point.x
        if start.kind == "infeasible":
            return Start(start.kind, start.point._replace(lam=np.pad(start.point.lam, (m, 0))))
        if start.kind == "boundary" or not form.contains(x):
            raise NotApplicable("found no point that has Ax = b and is inside every function's domain")
    return _least_violation(whole, own.objective, x, units, run, soft=m)


def _reach_equalities(form: StandardForm, plane: Barrier, x: Array) -> Array:
    """Damped steps to Ax = b, bent by the functions' curvature away from the edges of their domains."""
    for _ in range(200):
        step = plane.to_equalities(x)
        if not form.contains(x + 1.01 * step):
            metric = form.hessian(x, np.ones(len(form.h)))
            step += plane.solve(metric, metric @ step)
        fraction = next((f for f in 0.5 ** np.arange(50) if form.contains(x + 1.01 * f * step)), 0.0)
        if fraction == 1:
            return x + step
        x = x + fraction * step / 2
    raise NotApplicable(
        "found no point that has Ax = b and is inside every function's domain: give one as start"
    )


def _least_violation(
    form: StandardForm, guard: Smooth, x: Array, units: Array, run: Run, soft: int | None = None
) -> Start:
    """Minimise s subject to fᵢ(x) ≤ s·scaleᵢ for the first `soft` rows, and stop once s < 0.

    `guard` is weighted like a barrier term, to keep x away from the edge of its domain.
    """
    size = 1 + np.abs(x / units).max()
    values = form.values(x)
    scale = norms(np.column_stack([form.jacobian(x) * units * size, values]))
    point = Point(x, np.zeros(len(values)), np.zeros(len(form.b)))
    if np.all(values < -1e-9 * scale):
        return Start("interior", point)
    scale[len(scale) if soft is None else soft :] = 0.0
    lifted = StandardForm(
        guard,
        np.column_stack([form.G, -scale]),
        form.h,
        {i: _Lifted(f) for i, f in form.curved.items()},
        np.pad(form.A, ((0, 0), (0, 1))),
        form.b,
    )
    z, t = np.append(x, 2.0), float(len(values))
    strength = 1 / norms(np.array([guard.gradient(x) * units, guard.hessian(x).diagonal() * units**2])).max()
    while t < 1e15 and not run.stopped_by:
        lifted = replace(lifted, objective=_Lifted(guard, strength / t, 1.0))
        barrier = Barrier(lifted, np.append(units, 1.0), np.append(x, 0.0), np.append(3 * size * units, 1.0))
        z, _ = centre(barrier, z, t, run, accuracy=1e-4)
        _, lam, nu = barrier.dual_point(z, t)
        point = Point(z[:-1], lam, nu)
        if z[-1] < -1e-13:
            return Start("interior", point)
        if z[-1] > 2 * len(values) / t and (proof := separating(form, point)):
            return Start("infeasible", proof)
        t *= 10
    return Start("boundary", point)
