"""Sort rows by x, and group those whose x is exactly equal."""

from __future__ import annotations

import numpy as np

from karush.problems.arrays import Array
from karush.problems.isotonic_blocks import in_blocks
from karush.problems.threads import in_slices

_SCATTERED = 4  # an entry out of sequence costs about as much as this many in sequence
_SHORT = 3000  # up to here the calls cost more than the work


class Ties:
    """The rows in order of x, grouped where x is exactly equal."""

    def __init__(self, x: Array) -> None:
        self._rows, self._order = len(x), None
        is_new = x[1:] > x[:-1]
        if not is_new.all() and (x[1:] < x[:-1]).any():
            self._order, is_new = _sort(x)
        self._starts = None if is_new.all() else np.flatnonzero(np.concatenate([[True], is_new]))
        self.count = len(x) if self._starts is None else len(self._starts)

    def first(self, per_row: Array) -> Array:
        if self._starts is None:
            return _gather(per_row, self._order)
        return _gather(per_row, self._starts if self._order is None else self._order[self._starts])

    def means(self, y: Array, weights: Array | None) -> tuple[Array, Array | None]:
        """Each group's weighted mean and total weight, which is None if they are all one."""
        y = _gather(y, self._order)
        weights = None if weights is None else _gather(weights, self._order)
        if self._starts is None:
            return y, weights
        if weights is None:
            totals = np.diff(self._starts, append=self._rows).astype(float)
            return np.add.reduceat(y, self._starts) / totals, totals
        totals = np.add.reduceat(weights, self._starts)
        return np.add.reduceat(weights * y, self._starts) / np.where(totals > 0, totals, 1.0), totals

    def spread(self, per_group: Array) -> Array:
        """Give each row its group's value, in a new array."""
        order, starts = self._order, self._starts
        ordered = per_group if starts is None else np.repeat(per_group, np.diff(starts, append=self._rows))
        if order is None:
            return ordered.copy() if starts is None else ordered
        per_row = np.empty_like(ordered)
        in_slices(
            lambda part: per_row.__setitem__(order[part], ordered[part]), len(order), _SCATTERED * len(order)
        )
        return per_row


def _gather(values: Array, rows: Array | None) -> Array:
    if rows is None or len(rows) <= _SHORT:
        return values if rows is None else values[rows]
    found = np.empty(len(rows), values.dtype)
    # The default mode would buffer its output.
    in_slices(
        lambda part: values.take(rows[part], out=found[part], mode="clip"), len(rows), _SCATTERED * len(rows)
    )
    return found


def _sort(x: Array) -> tuple[Array, Array]:
    """The order of x, and whether each x in that order exceeds the one before.

    Sorting integers is several times faster than argsort. Nonnegative doubles sort as their bits do, so
    a key is the leading bits of x − min(x), then the row. Rows that share those bits are settled by x itself.
    """
    if (size := len(x)) <= _SHORT:
        order = x.argsort()
        ordered = x[order]
        return order, ordered[1:] != ordered[:-1]
    least = x.min()
    row_bits = (1 << size.bit_length()) - 1
    keys, is_new = np.empty(size, np.int64), np.empty(size - 1, bool)

    def pack(part: slice) -> None:
        np.subtract(x[part], least, out=keys[part].view(np.float64))
        keys[part] &= (1 << 63) - 1 - row_bits  # without the sign of −0.0
        keys[part] |= np.arange(part.start, part.stop)

    in_blocks(pack, size, 3)
    keys.partition(size // 2)
    in_slices(lambda halves: keys[halves.start * size // 2 : halves.stop * size // 2].sort(), 2, 8 * size)
    in_blocks(
        lambda part: np.greater(keys[1:][part] ^ keys[:-1][part], row_bits, out=is_new[part]), size - 1, 1
    )
    order = np.bitwise_and(keys, row_bits, out=keys)
    if is_new.all():
        return order, is_new
    shared = np.append(~is_new, False)
    shared[1:] |= ~is_new
    places = np.flatnonzero(shared)
    rows = order[places]
    close = _gather(x, rows)
    if (close[1:] < close[:-1]).any():
        exact = np.argsort(close)
        order[places], close = rows[exact], close[exact]
    is_new[places[:-1]] = close[1:] != close[:-1]
    return order, is_new
