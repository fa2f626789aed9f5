"""SMO's inner loop: second-order pair selection (Fan, Chen and Lin, 2005) over a bounded cache of rows."""

from __future__ import annotations

from functools import partial

import numpy as np
from numba import njit

from karush.problems.arrays import Array
from karush.problems.kernels import Kernel

_CACHE_BYTES = 400e6
_BATCH = 32


class Pairs:
    """The dual over the `active` rows alone, in signed = t·alpha. `pulls` is its gradient, t − scores."""

    def __init__(self, space: Kernel, active: Array, signed: Array, pulls: Array, low: Array, high: Array):
        self.signed, self.pulls, self.low, self.high = (
            signed[active],
            pulls[active],
            low[active],
            high[active],
        )
        self.active, self.diagonal, size = active, space.diagonal[active], len(active)
        if space.is_held and size == len(signed):
            self.cache, self.slot_of = space.holding(active)
        elif space.fits_whole(size):
            self.cache, self.slot_of = space.gram(active), np.arange(size)
        else:
            self.cache = np.empty((min(size, max(4 * _BATCH, int(_CACHE_BYTES / 8 / size))), size))
            self.slot_of, self.row_in = np.full(size, -1), np.full(len(self.cache), -1)
            self.fill, self.filled = partial(space.fill, space.against(active)), 0
        self.last_used, self.clock, self.violation = np.zeros(len(self.cache), np.int64), 0, np.inf

    @property
    def free(self) -> int:
        return int(np.count_nonzero((self.low < self.signed) & (self.signed < self.high)))

    def advance(self, count: int, target: float) -> None:
        """Update `count` pairs, or fewer if the violation falls to `target`."""
        end, missing = self.clock + count, 0
        while missing >= 0:
            self.clock, missing, self.violation = _update_pairs(
                *(self.signed, self.pulls, self.low, self.high, self.diagonal),
                *(self.cache, self.slot_of, self.last_used, self.clock, end, target),
            )
            if missing >= 0:
                self._fetch(missing)

    def _fetch(self, missing: int) -> None:
        """Compute the missing row, and with it the worst violators: they are likely to be asked for next."""
        wanted = np.flatnonzero(self.slot_of < 0)
        if len(wanted) > _BATCH:
            pulls, signed = self.pulls[wanted], self.signed[wanted]
            chosen = _worst_rows(pulls, signed < self.high[wanted], signed > self.low[wanted], _BATCH // 2)
            wanted = wanted[chosen | (wanted == missing)]
        rows = self.active[wanted]
        if self.filled + len(wanted) <= len(self.cache):
            slots = np.arange(self.filled, self.filled + len(wanted))
            self.fill(rows, self.cache[self.filled : self.filled + len(wanted)])
        else:
            slots = np.argpartition(self.last_used, len(wanted))[: len(wanted)]
            evicted = self.row_in[slots]
            self.slot_of[evicted[evicted >= 0]] = -1
            self.cache[slots] = self.fill(rows, np.empty((len(wanted), len(self.active))))
        self.filled += len(wanted)
        self.row_in[slots], self.slot_of[wanted], self.last_used[slots] = wanted, slots, self.clock


def _worst_rows(pulls: Array, rises: Array, falls: Array, count: int) -> Array:
    """A mask of the `count` rows that most want to rise, and as many that most want to fall."""
    chosen = np.zeros(len(pulls), bool)
    for urgency in np.where(rises, -pulls, np.inf), np.where(falls, pulls, np.inf):
        chosen[urgency.argpartition(count)[:count]] = True
    return chosen


@njit(cache=True, error_model="numpy")
def _update_pairs(
    signed: Array,
    pulls: Array,
    low: Array,
    high: Array,
    diagonal: Array,
    cache: Array,
    slot_of: Array,
    last_used: Array,
    clock: int,
    end: int,
    target: float,
) -> tuple[int, int, float]:
    """The clock, the row that the cache lacks (or −1), and the largest violation."""
    size = len(signed)
    merits = np.empty(size)
    flat = 1e-14 * diagonal.max() + 1e-150
    while True:
        # Filling an array and then searching it lets the arithmetic vectorise.
        for k in range(size):
            merits[k] = pulls[k] if signed[k] < high[k] else -np.inf
        i = _largest(merits)
        top = merits[i]
        if slot_of[i] < 0:
            return clock, i, np.inf
        row_i, own = cache[slot_of[i]], diagonal[i]
        last_used[slot_of[i]] = clock + 1
        violators = 0
        for k in range(size):
            slope = top - pulls[k] if signed[k] > low[k] else 0.0
            violators += slope > target
            merits[k] = slope * abs(slope) / max(own + diagonal[k] - 2 * row_i[k], flat)
        if violators == 0 or clock >= end:
            violation = 0.0
            for k in range(size):
                violation = max(violation, top - pulls[k] if signed[k] > low[k] else 0.0)
            return clock, -1, violation
        j = _largest(merits)
        if slot_of[j] < 0:
            return clock, j, np.inf
        row_j = cache[slot_of[j]]
        clock += 1
        last_used[slot_of[j]] = clock
        rise, fall = high[i] - signed[i], signed[j] - low[j]
        step = min((top - pulls[j]) / max(own + diagonal[j] - 2 * row_i[j], flat), rise, fall)
        signed[i] = high[i] if step == rise else signed[i] + step
        signed[j] = low[j] if step == fall else signed[j] - step
        for k in range(size):
            pulls[k] -= step * (row_i[k] - row_j[k])


@njit(cache=True)
def _largest(values: Array) -> int:
    """argmax, which skips each stretch that holds nothing larger by a test that vectorises."""
    best, top = 0, values[0]
    for first in range(0, len(values), 128):
        stretch, larger = values[first : first + 128], 0
        for k in range(len(stretch)):
            larger += stretch[k] > top
        if larger:
            for k in range(len(stretch)):
                if stretch[k] > top:
                    best, top = first + k, stretch[k]
    return best
