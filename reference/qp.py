"""The primal-dual interior-point solver for linear and convex quadratic programs."""

from __future__ import annotations

import numpy as np

from karush.problems.arrays import Array
from karush.problems.qp import QP
from karush.problems.solution import Solution
from karush.problems.threads import threads_in
from karush.reference.qp_path import follow_path
from karush.reference.qp_program import Errors, Point
from karush.reference.qp_rays import descent_ray, least_violation, surely_bounded, surely_feasible
from karush.reference.qp_units import equilibrate
from karush.reference.run import Run


@threads_in("scipy")
@np.errstate(all="ignore")  # iterates overflow where there is no optimum, which ends the path
def interior_point(problem: QP, run: Run) -> Solution:
    """Follow the central path. If it leads nowhere, look for a ray, and then try again with pivoting."""
    program, units = equilibrate(problem)

    def record(x: Array, errors: Errors) -> None:
        run.record(objective=problem.objective({"x": units.x(x)}), residual=errors.residual, gap=errors.gap)

    points = []
    feasible: Array | None = None
    for careful in (True,) if run.careful else (False, True):
        points.append(follow_path(program, run, careful, record if run.history else None))
        point, solved = points[-1], _accepted(points[-1])
        if run.stopped_by:
            break
        if surely_feasible(program, point):
            feasible = point.x
        elif feasible is None:
            nearer, farkas = least_violation(program, run, careful)
            feasible = point.x if nearer is None and solved else nearer
            if farkas is not None:
                return run.finish(problem, {"y": _unit(units.y(farkas))}, "infeasible")
        if feasible is not None and not surely_bounded(program, point):
            ray = descent_ray(program, run, careful)
            if ray is not None:
                return run.finish(problem, {"x": units.x(feasible), "ray": _unit(units.x(ray))}, "unbounded")
        if solved:
            break
    best = min(points, key=lambda point: (not _accepted(point), point.error))
    values = {"x": units.x(best.x), "y": units.y(best.y)}
    if _accepted(best):
        return run.finish(problem, values)
    message = (
        f"stalled at a relative error of {best.error:.1e}, and found no ray: the problem is ill-conditioned"
    )
    return run.finish(problem, values, "inaccurate", message)


def _accepted(point: Point) -> bool:
    """Errors are relative to terms that grow with x, so a huge x must do better for its small entries."""
    local = point.errors._replace(gap=0.0).worst  # the gap is a sum, with the rounding of the largest entries
    return bool(point.error <= 1e-8 and local <= max(1e-4 / (np.abs(point.x).max() + 1), 1e-14))


def _unit(ray: Array) -> Array:
    return ray / np.abs(ray).max()
