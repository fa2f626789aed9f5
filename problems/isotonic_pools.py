"""The fit that gives each of an answer's pools its mean, and how far that can be from the optimum."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from karush.problems.arrays import Array
from karush.problems.isotonic_blocks import blocks
from karush.problems.rounding import EPS
from karush.problems.threads import in_slices

if TYPE_CHECKING:
    from karush.problems.isotonic import Isotonic


class Optimum(NamedTuple):
    """A fit, less `centre`, that meets the KKT conditions up to `error`."""

    fitted: Array
    error: float
    pressed: Array  # for each pair of neighbouring levels, whether its multiplier is positive


def pooled(problem: Isotonic, proposal: Array, centre: float) -> Optimum:
    """Give each run of equal levels its mean. By the max-min formula this is the optimum, to within the most
    that any pool's leading rows fall below its mean, its last rows rise above it, or the means decrease."""
    means, masses = problem.ties.means(problem.y - centre, problem.weights)
    if masses is None or masses.all():
        levels, error, pressed = _pooled(problem, means, masses, proposal)
    else:
        counted = np.flatnonzero(masses)
        levels, pressed = np.zeros(len(means)), np.zeros(len(means), dtype=bool)
        levels[counted], error, pressed[counted] = _pooled(
            problem, means[counted], masses[counted], proposal[counted]
        )
    del means, masses
    return Optimum(problem.ties.spread(levels), error, pressed[:-1])


def _pooled(problem: Isotonic, means: Array, masses: Array | None, proposal: Array) -> Optimum:
    """Level by level, where all have weight. It overwrites `means`."""
    direction, size = problem.directions[0], len(means)
    edges = np.concatenate([[True], proposal[1:] != proposal[:-1], [True]]).nonzero()[0]
    starts, lengths = edges[:-1], edges[1:] - edges[:-1]
    if masses is None:
        shares = (1 / lengths).repeat(lengths)
    else:
        shares = masses / np.add.reduceat(masses, starts).repeat(lengths)
    pools = np.add.reduceat(shares * means, starts)
    levels, pressed = pools.repeat(lengths), np.empty(size, dtype=bool)
    residual = np.subtract(means, levels, out=means)

    def worst_run(is_backward: int) -> float:
        way = slice(None, None, -1 if is_backward else 1)
        ends = (size - 1 - starts[::-1]) if is_backward else edges[1:] - 1
        worst = 0.0
        for block, running in _running_means(residual[way], shares[way], ends):
            running *= direction * way.step
            worst = max(-running.min(), worst)
            if not is_backward:
                pressed[block] = running > 1e-6 * problem.span[1]
        return worst

    runs = in_slices(lambda ways: max(map(worst_run, range(2)[ways])), 2, 8 * size)
    pools *= direction
    return Optimum(levels, float(max(*runs, (np.maximum.accumulate(pools) - pools).max())), pressed)


def _running_means(values: Array, shares: Array, ends: Array) -> Iterator[tuple[slice, Array]]:
    """Within each pool, a block at a time. Both sums return to about zero at each pool's end, so a light row
    keeps its digits."""
    carried = 0j
    for block in blocks(len(values)):
        last = ends[ends.searchsorted(block.start) : ends.searchsorted(block.stop)] - block.start
        # As complex numbers, the weighted values and the shares are summed in the time of one.
        sums = np.empty(block.stop - block.start, complex)
        sums.real, sums.imag = shares[block] * values[block], shares[block]
        sums[0] += carried
        sums[last] -= 1j
        sums = sums.cumsum()
        before, edges = np.concatenate([[0], sums[last]]), np.concatenate([[-1], last, [len(sums) - 1]])
        carried = sums[-1] - before[-1]
        sums -= before.repeat(edges[1:] - edges[:-1])
        sums.imag[last] = 1
        yield block, sums.real / np.maximum(sums.imag, EPS**2)
