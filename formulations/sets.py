"""Each set's constraints on a CVXPY variable, by name."""

from __future__ import annotations

from functools import singledispatch

import cvxpy as cp
import numpy as np

from karush.problems.cones import MonotoneCone, SecondOrderCone
from karush.problems.convex_set import ConvexSet
from karush.problems.errors import NotApplicable
from karush.problems.polyhedra import LinearRows
from karush.problems.sets import Ball, Box, L1Ball, Simplex

Constraints = dict[str, cp.Constraint]


@singledispatch
def constraints(region: ConvexSet, x: cp.Expression) -> Constraints:
    raise NotApplicable(f"no constraints for a {type(region).__name__} are known")


@constraints.register
def _ball(region: Ball, x: cp.Expression) -> Constraints:
    return {"radius": cp.norm2(x - region.middle) <= region.radius}


@constraints.register
def _box(region: Box, x: cp.Expression) -> Constraints:
    lower, upper = np.broadcast_to(region.lower, x.shape), np.broadcast_to(region.upper, x.shape)
    below, above = np.flatnonzero(np.isfinite(lower)), np.flatnonzero(np.isfinite(upper))
    found = {"lower": x[below] >= lower[below]} if below.size else {}
    return found | ({"upper": x[above] <= upper[above]} if above.size else {})


@constraints.register
def _rows(region: LinearRows, x: cp.Expression) -> Constraints:
    return {"rows": region.A @ x == region.b if region.equal else region.A @ x <= region.b}


@constraints.register
def _simplex(region: Simplex, x: cp.Expression) -> Constraints:
    return {"nonnegative": x >= 0, "total": cp.sum(x) == region.total}


@constraints.register
def _l1_ball(region: L1Ball, x: cp.Expression) -> Constraints:
    return {"radius": cp.norm1(x) <= region.radius}


@constraints.register
def _second_order_cone(region: SecondOrderCone, x: cp.Expression) -> Constraints:
    return {"cone": cp.norm2(x[1:]) <= x[0] if x.size > 1 else x >= 0}


@constraints.register
def _monotone_cone(region: MonotoneCone, x: cp.Expression) -> Constraints:
    return {"monotone": x[:-1] <= x[1:]} if x.size > 1 else {}
