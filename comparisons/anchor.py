"""Check an untrusted solve of a conic program in our own code, and keep what it proves."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from karush.comparisons.cone_balance import balancing_attempts
from karush.comparisons.conic import ConicPoint, ConicProgram
from karush.problems.arrays import Array, Matrix
from karush.problems.conic_repair import repaired
from karush.problems.qp_correction import EXACT, Corrected
from karush.problems.qp_rays import farkas_ray
from karush.problems.qp_scales import Scales
from karush.problems.rounding import EPS
from karush.problems.solution import Status
from karush.reference.qp import interior_point
from karush.reference.run import Run

_CLEAR = 1e-9  # the least share of its terms by which a ray must make its point
_SECONDS = 300.0


@dataclass(frozen=True)
class Anchor:
    """`status` is "infeasible" or "unbounded" only with a checked ray, and "optimal" only with a checked
    `bound`. `feasible` says that x meets the constraints up to rounding."""

    status: Status
    x: Array
    z: Array
    sizes: Array  # of the entries of x
    bound: float = -math.inf
    feasible: bool = False
    iterations: int = 0


def anchors(program: ConicProgram) -> Iterator[Anchor]:
    """Ever more careful solves, each checked. Stop reading when one is good enough."""
    ours = [lambda: by_interior_point(program, Run(time_limit=_SECONDS))] if program.is_qp else []
    is_small = program.A.nnz + program.P.nnz < 20_000
    for solve in ours * is_small:
        yield checked(program, solve())
    for posed, rows, point in balancing_attempts(program, "clarabel", Run(time_limit=_SECONDS)):
        anchor = checked(posed, point)
        yield replace(anchor, z=anchor.z @ rows)
    for solve in ours * (not is_small):
        yield checked(program, solve())


def by_interior_point(program: ConicProgram, run: Run) -> ConicPoint:
    found = interior_point(program.qp, run)
    x, z = found.values.get("x", np.zeros(len(program.c))), found.values.get("y", np.zeros(len(program.b)))
    return ConicPoint(found.status, found.values.get("ray", x), z, run.iterations, found.message)


@np.errstate(all="ignore")  # a failed solve's numbers may overflow, and then prove nothing
def checked(program: ConicProgram, point: ConicPoint) -> Anchor:
    x, z = (np.where(np.isfinite(part), part, 0.0) for part in (point.x, point.z))
    unproved = Anchor("inaccurate", x, z, np.zeros(len(x)))
    if point.status == "infeasible":
        ray = _farkas(program, z)
        return unproved if ray is None else Anchor("infeasible", x, ray, unproved.sizes)
    if point.status == "unbounded":
        # A ray says nothing without a feasible point, and solvers offer one for infeasible problems too.
        for start in anchors(program.without_objective()):
            if start.status == "infeasible":
                return start
            if start.feasible:
                proved = Anchor("unbounded", start.x, z, start.sizes, feasible=True)
                return proved if _descends(program, x) else unproved
        return unproved
    outline, y = program.outline(z)
    natural = Scales.at(outline, x, y)
    scales = natural.filled(outline, x, y)
    if program.is_qp:
        best = Corrected(outline, x, z, scales, rounds=30 if len(x) < 2000 else 10)
        primal, dual = best.x if best.feasible else None, (best.x, best.y) if best.bounding else None
    else:
        primal, dual = _feasible(program, x, scales), _dual_feasible(program, x, z, scales)
    x = x if primal is None else primal
    if not (
        natural.x.any() or program.b.any()
    ):  # the same at every magnification, so zero is as good as any x
        x = primal = np.zeros(len(x))
        dual = dual and (x, dual[1])
    if dual is None:
        return Anchor("inaccurate", x, z, natural.x, feasible=primal is not None)
    w, z = dual
    residual = program.P @ w + program.c + z @ program.A
    terms = abs(program.P) @ np.abs(w) + np.abs(program.c) + np.abs(z) @ abs(program.A)
    charge = (np.abs(residual) + EPS * terms) @ np.abs(x)
    if not program.is_qp:  # on a curved cone the optimum may lie far beyond x, where a residual is worth more
        charge *= 100
    bound = -0.5 * w @ (program.P @ w) - program.b @ z - charge
    return Anchor("optimal", x, z, natural.x, float(bound), primal is not None, point.iterations)


def _slack_columns(program: ConicProgram) -> sp.csr_array:
    return sp.eye_array(len(program.b), format="csr")[:, program.dims.zero :]


def _feasible(program: ConicProgram, x: Array, scales: Scales) -> Array | None:
    slack, floors = (program.b - program.A @ x)[program.dims.zero :], scales.rows[program.row_groups()]
    found = repaired(
        program.A, _slack_columns(program), -program.b, x, slack, scales.x, floors, program.dims, False
    )
    return None if found is None else found[0]


def _dual_feasible(program: ConicProgram, x: Array, z: Array, scales: Scales) -> tuple[Array, Array] | None:
    zero, transposed = program.dims.zero, sp.csc_array(program.A.T)
    if not (program.c.any() or program.P.nnz):
        return x, np.zeros(len(z))
    free, sizes = sp.hstack([program.P, transposed[:, :zero]]), np.concatenate([scales.x, scales.y[:zero]])
    w = np.concatenate([x, z[:zero]])
    # Far out, as where log x has no maximum, a residual that looks like rounding can be worth a great deal.
    worth = np.abs(program.c) @ np.abs(x) + x @ (program.P @ x) + np.abs(program.b) @ np.abs(z)
    floors = np.minimum(scales.gradient, 1e3 * worth / np.maximum(np.abs(x), EPS * scales.x))
    found = repaired(free, transposed[:, zero:], program.c, w, z[zero:], sizes, floors, program.dims, True)
    return None if found is None else (found[0][: len(x)], np.concatenate([found[0][len(x) :], found[1]]))


def _without_noise(ray: Array) -> Iterator[Array]:
    """A ray has no data to size its entries by, so try it as it is and with the smallest set to zero."""
    for share in (0.0, 1e-9, 1e-6):
        yield np.where(np.abs(ray) > share * np.abs(ray).max(initial=0.0), ray, 0.0)


def _farkas(program: ConicProgram, z: Array) -> Array | None:
    """z in the dual cone with Aᵀz = 0 and bᵀz < 0."""
    if program.is_qp:
        return farkas_ray(program.qp, z)
    zero, transposed = program.dims.zero, sp.csc_array(program.A.T)
    for ray in _without_noise(z):
        found = _ray(
            transposed[:, :zero], transposed[:, zero:], ray[:zero], ray[zero:], program.dims, dual=True
        )
        if found is not None and _is_negative(program.b, ray := np.concatenate(found)):
            return ray
    return None


def _descends(program: ConicProgram, direction: Array) -> bool:
    """Whether a ray near `direction` has Pd = 0, −Ad in the cone and cᵀd < 0."""
    slacks = _slack_columns(program)
    free, coned = (
        sp.vstack([program.A, program.P]),
        sp.vstack([slacks, sp.csr_array((len(direction), slacks.shape[1]))]),
    )
    for ray in _without_noise(direction):
        slack = -(program.A @ ray)
        slack[np.abs(slack) <= EXACT * (abs(program.A) @ np.abs(ray))] = 0.0
        found = _ray(free, coned, ray, slack[program.dims.zero :], program.dims, dual=False)
        if found is not None and _is_negative(program.c, found[0]):
            return True
    return False


def _is_negative(costs: Array, ray: Array) -> bool:
    return bool(costs @ ray < -_CLEAR * np.abs(costs) @ np.abs(ray))


def _ray(
    free: Matrix, coned: Matrix, w: Array, z: Array, dims: Any, dual: bool
) -> tuple[Array, Array] | None:
    """A nearby solution of free·w + coned·z = 0 with z in the cone, which does not lean on rounding.

    (1, −1, 1e-8) is in a second-order cone only because its last entry's square is lost, and such rays
    would prove √x ≥ 1e8 infeasible. So on that cone's boundary, the ray must do without entries that small.
    """
    nothing = np.zeros(free.shape[0])
    if (found := repaired(free, coned, nothing, w, z, np.abs(w), nothing, dims, dual)) is None:
        return None
    w, z = found
    terms, start = abs(free) @ np.abs(w) + abs(coned) @ np.abs(z), dims.nonneg
    for size in dims.soc:
        head, tail, start = z[start], z[start + 1 : start + size], start + size
        if head - np.linalg.norm(tail) < 16 * EXACT * head:
            tail[np.abs(tail) < np.sqrt(16 * EXACT) * head] = 0.0
    return (w, z) if np.all(np.abs(free @ w + coned @ z) <= _CLEAR * terms) else None
