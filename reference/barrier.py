"""The barrier method: Boyd and Vandenberghe, Convex Optimization, section 11.3."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from karush.problems import arrays
from karush.problems.arrays import Array
from karush.problems.errors import InputError, NotApplicable
from karush.problems.kkt_newton import corrected, receding
from karush.problems.problem import Problem, Values
from karush.problems.qp import QP
from karush.problems.smooth import Quadratic
from karush.problems.smooth_program import ConvexProgram
from karush.problems.solution import Solution, Status
from karush.problems.standard_form import Point, StandardForm
from karush.reference.newton import Barrier, centre
from karush.reference.phase_one import phase_one
from karush.reference.run import Run

MU = 20.0
MOST_QP_VARIABLES, MOST_QP_ROWS = 300, 2000
NO_INTERIOR = "there is no strictly feasible point"


def barrier(problem: ConvexProgram, run: Run) -> Solution:
    status, values, message = minimise(problem.form, run)
    if status == "infeasible":
        values = {**values, "lam": values["lam"][: len(problem.form.h)]}
    return run.finish(problem, values, status, message)


def barrier_qp(problem: QP, run: Run) -> Solution:
    form, (upper, lower, equal) = standard_form(problem)
    status, values, message = minimise(form, run)
    if "lam" in values:
        y = np.zeros(len(problem.l))
        y[upper] += values["lam"][: upper.sum()]
        y[lower] -= values["lam"][upper.sum() :]
        y[equal] = values["nu"]
        values = {"y": y} if status == "infeasible" else {"x": values["x"], "y": y}
    return run.finish(problem, values, status, message)


def standard_form(problem: QP) -> tuple[StandardForm, tuple[Array, Array, Array]]:
    if len(problem.q) > MOST_QP_VARIABLES or len(problem.l) > MOST_QP_ROWS:
        raise NotApplicable(
            f"it is dense, and takes up to {MOST_QP_VARIABLES} variables and {MOST_QP_ROWS} rows"
        )
    A, l, u = arrays.dense(problem.A), problem.l, problem.u
    equal = l == u
    upper, lower = np.isfinite(u) & ~equal, np.isfinite(l) & ~equal
    G, h = np.vstack([A[upper], -A[lower]]), np.concatenate([u[upper], -l[lower]])
    objective = Quadratic(problem.P, problem.q, problem.r)
    return StandardForm(objective, G, h, {}, A[equal], u[equal]), (upper, lower, equal)


@np.errstate(all="ignore")  # trial points may be outside a domain
def minimise(form: StandardForm, run: Run) -> tuple[Status, Values, str]:
    """Follow the central path until Newton's method on the active constraints can finish."""
    kind, point = phase_one(form, run)
    if kind == "infeasible":
        return "infeasible", point._asdict(), ""
    first, followed = point.x, form
    if kind == "boundary":
        # Widen the set a little to have a path at all. The finish is on the true constraints.
        room = form.value_terms(first, np.abs(first) + form.units)[: len(form.h)]
        followed = replace(
            form, h=form.h + np.maximum(form.values(first), 0) + 1e-7 * np.where(room, room, 1)
        )
    paths = [(followed, 1.0)]
    if not form.is_quadratic:
        # At small t the centre may be within rounding of a domain's edge. Fence that off, and start later.
        paths.append((followed.with_domains, 1e3))
    m, point = len(form.h), point._replace(lam=point.lam[: len(form.h)])
    for path, boost in paths:
        first_t = boost * _first_t(path, first)
        for t, reached in _centres(path, first, run, first_t, MU, record=run.history and boost == 1):
            step, point = reached.x - point.x, reached._replace(lam=reached.lam[:m])
            if form.size(step) > 10 * (1 + form.size(first)):
                for tol in (1e-2, 1e-5):  # which constraints the step runs beside is only roughly known
                    if (ray := receding(form, step, tol)) is not None:
                        return "unbounded", {"x": first, "ray": ray}, ""
            if (t > 1e7 * first_t or not m) and (optimum := corrected(form, *point)):
                return "optimal", optimum.point._asdict(), ""
            if t > 1e24 * first_t:
                break
        if not run.stopped_by and (optimum := corrected(form, *point)):
            return "optimal", optimum.point._asdict(), ""
    stalled = "the central path did not settle: the optimum may not be attained"
    return "inaccurate", point._asdict(), NO_INTERIOR if kind == "boundary" else stalled


def _first_t(form: StandardForm, x: Array) -> float:
    """The t whose gap m/t is as large as the objective's change over a move of the size of x."""
    reach, objective = form.units * (1 + form.size(x)), form.objective
    change = np.abs(objective.gradient(x)) @ reach + np.median(objective.hessian(x).diagonal() * reach**2)
    return max(len(form.h), 1) / (float(change) or 1.0)


def _centres(
    form: StandardForm, x: Array, run: Run, t: float, mu: float, *, record: bool
) -> Iterator[tuple[float, Point]]:
    """The centres for t, mu·t, mu²·t and so on, until rounding hides the next."""
    reach = form.units * (1 + form.size(x))
    function = Barrier(form, form.units, x)
    while not run.stopped_by:
        # Only a path that is shown needs exact centres.
        moved, centred = centre(function, x, t, run, accuracy=1e-20 if record else 1e-6)
        if np.isinf(function.leash).all() and (not centred or form.size(moved - x) > 1e8 * form.size(reach)):
            function = replace(function, leash=3 * reach)
            continue
        x = moved
        point = function.dual_point(x, t)
        if record and centred:
            residual, gap = float(np.abs(form.stationarity(point)[0]).max()), len(form.h) / t
            run.record(objective=form.objective.value(x), residual=residual, gap=gap, t=t, **point._asdict())
        yield t, point
        if not centred:
            return
        t *= mu


@np.errstate(all="ignore")
def central_path(
    problem: Problem, t0: float | None = None, mu: float = MU, points: int = 6
) -> dict[str, Array]:
    """The centres at t = t0·muᵏ for k < `points`, or as many as rounding allows.

    One row for each: `t`, `x`, `lam`, `nu`, `objective`, `residual`, `gap`, and `steps`, its Newton steps.
    For a QP, `lam` has the finite upper bounds and then the lower ones, and `nu` has the rows with l = u.
    """
    if not isinstance(problem, QP | ConvexProgram):
        raise InputError(f"problem must be a QP, QCQP or SmoothProgram, not {type(problem).__name__}")
    t0 = None if t0 is None else arrays.number("t0", t0, minimum=0, above=True)
    mu, points = arrays.number("mu", mu, minimum=1, above=True), arrays.count("points", points)
    form = standard_form(problem)[0] if isinstance(problem, QP) else problem.form
    kind, point = phase_one(form, Run())
    if kind != "interior":
        raise NotApplicable(f"{NO_INTERIOR}, and so no central path")
    run = Run(history=True)
    centres = _centres(form, point.x, run, t0 or _first_t(form, point.x), mu, record=True)
    counts = [run.iterations for _ in islice(centres, points)]
    if not (path := run.recorded()):
        raise NotApplicable("Newton's method did not reach the first centre: lower t0")
    return path | {"steps": np.diff(counts, prepend=0)[: len(path["t"])]}
