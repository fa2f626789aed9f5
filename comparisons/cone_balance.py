"""Map each cone on to itself so that its entries have like sizes.

CVXPY writes x² ≤ t as ‖(1 − t, 2x)‖ ≤ 1 + t, whose ones are lost when t is far from one. No scaling of rows
or columns cures that, and the exponential cone has the same trouble.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from karush.comparisons.conic import ConicPoint, ConicProgram, attempts
from karush.problems.arrays import Array, Matrix
from karush.problems.solution import NO_OPTIMUM
from karush.reference.run import Run

_LOPSIDED = 1e2
_FURTHEST = 1e12  # a rough point may be wrong about a ratio, so one step goes no further


def balancing_attempts(
    program: ConicProgram, solver: str, run: Run
) -> Iterator[tuple[ConicProgram, Matrix, ConicPoint]]:
    """`attempts`, and then more with the cones balanced at the last point, for as long as that changes them.

    Each point comes with the program as it was posed, and the M for which z·M is the original's multipliers.
    """
    rows = sp.eye_array(len(program.b), format="csr")
    for stage in range(4):
        rough = None
        for point in attempts(program, solver, run):
            if point.status not in NO_OPTIMUM:
                rough = point.x
            if stage == 0 or point.status not in NO_OPTIMUM:  # rays are checked only in the cones as given
                yield program, rows, point
        if rough is None or run.seconds_left <= 0 or (found := _balanced(program, rough)) is None:
            return
        program, rows = found[0], found[1] @ rows


@np.errstate(all="ignore")  # a failed solve's point may overflow
def _balanced(program: ConicProgram, x: Array) -> tuple[ConicProgram, Matrix] | None:
    """The same program with its rows multiplied by M, and M. None if the cones are balanced at x."""
    dims, size = program.dims, len(program.b)
    widths = np.array(dims.soc, dtype=int)
    heads = (dims.zero + dims.nonneg + np.cumsum(widths) - widths)[widths > 2]
    first = dims.zero + dims.nonneg + widths.sum() + sum(k * (k + 1) // 2 for k in dims.psd)
    triples = first + 3 * np.arange(dims.exp)

    # The sum and difference of a cone's first two rows are formed first, so that they cancel exactly.
    turn = _identity_with(
        size, (heads, heads + 1, 1.0), (heads + 1, heads, 1.0), (heads + 1, heads + 1, -2.0)
    )
    A, b = turn @ program.A, turn @ program.b
    slack = np.abs(b - A @ x)
    boost = np.exp2(np.round(np.log2(_ratio(slack[heads + 1], slack[heads])) / 2))
    growth = _ratio(slack[triples + 2], slack[triples + 1])
    if np.all(boost == 1) and np.all(growth == 1):
        return None
    factors = np.ones(size)
    factors[heads], factors[heads + 1], factors[triples + 2] = boost / 2, 0.5 / boost, 1 / growth
    back = turn @ sp.diags_array(factors) @ _identity_with(size, (triples, triples + 1, -np.log(growth)))
    return replace(program, A=sp.csc_array(back @ A), b=back @ b), back @ turn


def _ratio(top: Array, bottom: Array) -> Array:
    """top / bottom where that is far from one, and otherwise one."""
    usable = (top > 0) & (bottom > 0) & np.isfinite(top + bottom)
    ratio = np.clip(np.divide(top, bottom, out=np.ones(len(top)), where=usable), 1 / _FURTHEST, _FURTHEST)
    return np.where((ratio > _LOPSIDED) | (ratio < 1 / _LOPSIDED), ratio, 1.0)


def _identity_with(size: int, *added: tuple[Array, Array, Array | float]) -> Matrix:
    matrix = sp.eye_array(size, format="csr")
    for rows, columns, values in added:
        matrix = matrix + sp.csr_array((values * np.ones(len(rows)), (rows, columns)), shape=(size, size))
    return matrix
