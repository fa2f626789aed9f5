"""Decide whether some entries can hold together, and shrink a set that cannot until it is irreducible."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from karush.comparisons.anchor import Anchor, anchors, checked
from karush.comparisons.conflict_system import System, cones, linear_program
from karush.comparisons.conic import BACKENDS, ConicPoint, ConicProgram
from karush.problems.arrays import Array
from karush.problems.qp_correction import EXACT
from karush.problems.saddle import saddle_solver
from karush.reference.run import Run

_BATCH = 256  # points checked at once


@dataclass(frozen=True)
class Blame:
    """Entries that cannot hold together, the checked ray over all rows, and a point that nearly meets them."""

    on: Array
    ray: Array
    near: Array


def evidence(system: System, on: Array, run: Run) -> Iterator[Blame | tuple[Array, Anchor]]:
    """Checked rays, or checked feasible points with their columns, from ever more careful solves."""
    rows = system.rows(on)
    if not len(rows):
        yield np.arange(1), Anchor("optimal", np.zeros(1), np.zeros(0), np.zeros(1), feasible=True)
        return
    program, columns = system.program(rows)
    # Uneven weights break ties, so that the ray is a vertex: on linear rows that is irreducible already.
    weights = np.random.default_rng(0).uniform(1, 2, len(on)) / np.where(system.widths > 0, system.widths, 1)
    for anchor in _solves(program, (system.S @ (weights * on))[rows], run):
        if anchor.status == "infeasible":
            ray, near = np.zeros(len(system.b)), np.zeros(system.A.shape[1])
            ray[rows], near[columns] = anchor.z, anchor.x
            yield Blame(system.blamed(on, ray), ray, near)
        elif anchor.feasible:
            yield columns, anchor
        if run.seconds_left <= 0:
            return


def _solves(program: ConicProgram, give: Array, run: Run) -> Iterator[Anchor]:
    x, z = _least_violation(program, give, run)
    if program.b @ z < 0:
        cone_of = program.row_groups()
        weight = np.bincount(cone_of, np.abs(z))[cone_of]
        for share in (1e-5, 1e-8, 1e-11):
            yield checked(program, ConicPoint("infeasible", x, z * (weight > share * weight.max()), 0))
    yield checked(program, ConicPoint("optimal", x, np.zeros(len(z)), 0))
    yield from anchors(program)


def _least_violation(program: ConicProgram, give: Array, run: Run) -> tuple[Array, Array]:
    """Minimise t ≥ −1 with every entry relaxed by t times its `give`. If t > 0 the multipliers are a ray."""
    zero, count = program.dims.zero, len(program.b)
    hard, soft = np.flatnonzero(give[:zero] == 0), np.flatnonzero(give[:zero])
    rows = np.concatenate([hard, soft, soft, np.arange(zero, count)])
    signs = np.repeat([1.0, -1.0, 1.0], [zero, len(soft), count - zero])
    places = np.arange(len(rows)) + (np.arange(len(rows)) >= len(hard))  # one is left for t ≥ −1
    pick = sp.csr_array((signs, (places, rows)), shape=(len(rows) + 1, count))
    column, b = abs(pick) @ np.concatenate([-np.abs(give[:zero]), give[zero:]]), pick @ program.b
    column[len(hard)], b[len(hard)] = -1.0, 1.0
    dims = cones(len(hard), 1 + 2 * len(soft) + program.dims.nonneg, program.dims)
    A = sp.hstack([pick @ program.A, sp.csc_array(column[:, None])])
    point = BACKENDS["clarabel"](linear_program(np.append(program.c, 1.0), A, b, dims), run, 1e-11)
    x, z = (np.where(np.isfinite(part), part, 0.0) for part in (point.x, point.z))
    return x[:-1], z @ pick


def irreducible(system: System, blame: Blame, run: Run) -> tuple[Blame, bool]:
    """Irreducible by whole members and then by entries, and whether every removal was shown to be feasible."""
    blame, whole = _filtered(system, blame, system.member_of, np.zeros(0, dtype=int), run)
    alone = np.bincount(system.member_of[blame.on], minlength=len(system.members)) == 1
    settled = np.flatnonzero(blame.on & (alone & whole)[system.member_of])
    entries = np.arange(len(blame.on))
    blame, needed = _filtered(system, blame, entries, settled, run)
    return blame, bool(needed[blame.on].all() and whole[system.member_of[blame.on]].all())


def _filtered(system: System, blame: Blame, unit_of: Array, settled: Array, run: Run) -> tuple[Blame, Array]:
    """A deletion filter over units of entries. Also returns the units without which the rest is feasible."""
    needed = np.zeros(unit_of.max() + 1, dtype=bool)
    needed[settled] = True
    tried, stride, fresh = needed.copy(), 1, True
    while run.seconds_left > 0:
        units = np.unique(unit_of[blame.on])
        if fresh and not needed[units].all():
            needed[_needed_at_a_vertex(system, blame, unit_of)] = True
        dropped = units[~(needed | tried)[units]][:stride]
        if not len(dropped):
            break
        found = next(evidence(system, np.isin(unit_of, np.setdiff1d(units, dropped)), run), None)
        fresh = isinstance(found, Blame)
        if isinstance(found, Blame):
            blame, stride = found, 2 * stride
        elif len(dropped) > 1:
            stride = len(dropped) // 2
        else:
            tried[dropped], needed[dropped], stride = True, found is not None, 1
    return blame, needed


@np.errstate(all="ignore")
def _needed_at_a_vertex(system: System, blame: Blame, unit_of: Array) -> Array:
    """If linear rows have only one ray, any one row can take up the whole contradiction while the others
    hold exactly. So one factorisation gives a point for each removal, and those that check out count."""
    scope = system.rows(np.isin(unit_of, unit_of[blame.on]))
    if scope.max() >= system.dims.zero + system.dims.nonneg:
        return np.zeros(0, dtype=int)
    tight, owner = np.flatnonzero(blame.ray), system.entry_of_rows()
    unit = np.where(owner >= 0, unit_of[owner], -1)
    columns = np.unique(system.A[scope].indices)
    B, A, b = system.A[tight][:, columns], system.A[scope][:, columns], system.b[scope, None]
    solve, n = saddle_solver(sp.eye_array(len(columns)), B, 0.0, 1e-12), len(columns)
    if B.nnz > 0.2 * np.prod(B.shape):
        A, B = A.toarray(), B.toarray()
    units, firsts = np.unique(unit[tight], return_index=True)
    firsts, shown = firsts[units >= 0], [np.zeros(0, dtype=int)]
    for start in range(0, len(firsts), _BATCH):
        given = firsts[start : start + _BATCH]
        target = np.tile(system.b[tight, None], len(given))
        target[given, np.arange(len(given))] -= (blame.ray @ system.b) / blame.ray[tight[given]]
        X = np.tile(blame.near[columns, None], len(given))
        for _ in range(4):
            X += solve(np.vstack([np.zeros(X.shape), target - B @ X]))[:n]
        X[np.abs(X) < EXACT * np.abs(X).max(axis=0, initial=0.0)] = 0.0
        excess = A @ X - b
        excess = np.where(scope[:, None] < system.dims.zero, np.abs(excess), excess)
        holds = (excess <= EXACT * (abs(A) @ np.abs(X) + np.abs(b))) & np.isfinite(excess)
        removed = unit[tight[given]]
        shown.append(removed[(holds | (unit[scope, None] == removed)).all(axis=0)])
    return np.concatenate(shown)
