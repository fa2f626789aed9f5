"""The least relaxation, as a sum of amounts in the constraints' own units, that makes a system feasible."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from karush.comparisons.anchor import anchors
from karush.comparisons.conflict_system import System, cones, linear_program
from karush.problems.arrays import Array
from karush.problems.certificate import TOL
from karush.problems.qp_correction import EXACT
from karush.reference.run import Run


@dataclass(frozen=True)
class Repair:
    amounts: Array
    point: dict[str, Any]
    least: bool  # whether a checked dual bound meets the amounts' sum


def least_repair(system: System, run: Run) -> Repair | None:
    """Members of a later rank give way only if the earlier ones do not suffice."""
    ranks = np.array([member.rank for member in system.members])[system.member_of]
    for rank in np.unique(ranks):
        if found := _relaxing(system, (ranks <= rank) & (system.widths > 0), run):
            # An interior-point solve leaves a trace on innocent entries, so try again without them.
            natural = found.amounts * system.widths
            large = (natural > TOL * natural.max()) | (found.amounts > TOL * found.amounts.max())
            clean = _relaxing(system, large, run) if found.amounts[~large].any() else None
            if clean and clean.amounts.sum() <= (1 + 10 * TOL) * found.amounts.sum():
                return replace(clean, least=found.least)
            return found
    return None


def _relaxing(system: System, free: Array, run: Run) -> Repair | None:
    if not free.any():
        return None
    program, columns = system.program(np.arange(len(system.b)))
    zero, n = system.dims.zero, len(columns)
    either_way = free & (abs(system.S[:zero]).sum(axis=0) > 0)
    entries = np.concatenate([np.flatnonzero(free), np.flatnonzero(either_way)])
    count, cost = len(entries), 1 / system.widths[entries]
    signs = np.where(np.arange(count) < free.sum(), 1.0, -1.0)
    spread = sp.csr_array((signs * cost, (entries, np.arange(count))), shape=(len(free), count))
    A = sp.hstack([program.A, system.S @ spread], format="csr")
    A = sp.vstack([A[:zero], -sp.eye_array(count, n + count, k=n), A[zero:]])
    b, unit = np.insert(program.b, zero, np.zeros(count)), np.median(cost)
    dims = cones(zero, count + program.dims.nonneg, program.dims)
    best = None
    for anchor in anchors(linear_program(np.concatenate([program.c, cost / unit]), A, b, dims)):
        if anchor.status == "infeasible":
            break
        s = spread @ np.maximum(anchor.x[n:], 0.0)
        point = system.read(columns, anchor.x[:n], anchor.sizes[:n], s) if anchor.feasible else None
        total = np.abs(s).sum()
        if point is not None and total > 0:
            least = total / unit - anchor.bound <= TOL * total / unit + EXACT * np.abs(b) @ np.abs(anchor.z)
            if least:
                return Repair(np.abs(s), point, True)
            if best is None or total < best.amounts.sum():
                best = Repair(np.abs(s), point, False)
        if run.seconds_left <= 0:
            break
    return best
