"""Copy a large matrix on every core, and measure each block while it is in the cache."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from karush.problems.threads import blocks, in_slices, threads_in

_BLOCK_ENTRIES = 1 << 17


class Moments(NamedTuple):
    """The sums of each column's entries, and of their squares."""

    sums: NDArray[Any]
    squares: NDArray[Any]


def squared_lengths(rows: NDArray[Any]) -> NDArray[Any]:
    """Over a few long rows, vecdot would keep other threads waiting."""
    return np.array([np.dot(row, row) for row in rows]) if rows.shape[1] > 4000 else np.vecdot(rows, rows)


def large_copy(raw: NDArray[Any], order: Any) -> tuple[NDArray[Any], float, Moments | None]:
    """The copy in doubles, its sum of squares, and if the order "F" is asked for, its columns' moments."""
    copy = np.empty_like(raw, dtype=np.float64, order=order)
    # A change of order cuts the longer side, so that both arrays are read and written in long runs.
    is_turned = raw.flags.f_contiguous != copy.flags.f_contiguous
    by_columns = raw.shape[1] > len(raw) if is_turned else copy.flags.f_contiguous
    source, target = (raw.T, copy.T) if by_columns else (raw, copy)
    height = max(64 if is_turned else 1, _BLOCK_ENTRIES // source.shape[1])
    ones = np.ones(len(raw) if by_columns else height) if order == "F" else None

    def fill(part: slice) -> NDArray[Any]:
        found = np.zeros((2, 1 if ones is None else raw.shape[1]))
        for lines in blocks(part, height):
            block = target[lines]
            block[:] = source[lines]
            if ones is None:
                cells = block.ravel("K")
                found[1] += np.dot(cells, cells)
            else:
                columns, which = (block, lines) if by_columns else (block.T, slice(None))
                found[0, which] += np.dot(columns, ones[: columns.shape[1]])
                found[1, which] += squared_lengths(columns)
        return found

    with threads_in("slices"), np.errstate(all="ignore"):
        sums, squares = np.sum(in_slices(fill, len(source), raw.size), axis=0)
        return copy, float(squares.sum()), None if ones is None else Moments(sums, squares)
