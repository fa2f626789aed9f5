"""The primal-dual interior-point solver for linear and convex quadratic programs."""

from __future__ import annotations

import numpy as np

from karush.problems.arrays import Array
from karush.problems.qp import QP
from karush.problems.solution import Solution
from karush.reference.qp_path import follow_path
from karush.reference.qp_program import Errors, equilibrate
from karush.reference.qp_rays import descent_ray, least_violation, surely_bounded, surely_feasible
from karush.reference.run import Run

_ACCEPTED = 1e-8


@np.errstate(all="ignore")  # iterates overflow where there is no optimum, which ends the path
def interior_point(problem: QP, run: Run) -> Solution:
    """Follow the central path. If it leads nowhere, look for a ray, and then try again with pivoting."""
    program, units = equilibrate(problem)

    def record(x: Array, errors: Errors) -> None:
        run.record(objective=problem.objective({"x": units.x(x)}), residual=errors.residual, gap=errors.gap)

    points = []
    for careful in (False, True):
        points.append(follow_path(program, run, careful, record if run.history else None))
        point, solved = points[-1], points[-1].error <= _ACCEPTED
        if run.stopped_by:
            break
        feasible: Array | None = point.x
        if not surely_feasible(program, point):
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
    best = min(points, key=lambda point: point.error)
    values = {"x": units.x(best.x), "y": units.y(best.y)}
    if best.error <= _ACCEPTED:
        return run.finish(problem, values)
    message = (
        f"stalled at a relative error of {best.error:.1e}, and found no ray: the problem is ill-conditioned"
    )
    return run.finish(problem, values, "inaccurate", message)


def _unit(ray: Array) -> Array:
    return ray / np.abs(ray).max()
