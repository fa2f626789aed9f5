"""The grid of thresholds on which an isotonic fit with knots has its levels."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from karush.problems import arrays
from karush.problems.arrays import Array, Matrix
from karush.problems.errors import InputError
from karush.problems.isotonic_blocks import in_blocks

# Factoring a grid's equations costs the cube of its cross-section.
MOST_LEVELS, WIDEST_SECTION, MOST_CORNERS = 100_000, 1000, 100_000_000


@dataclass(frozen=True)
class Grid:
    axes: tuple[Array, ...]
    knots: Any  # as given, validated

    @classmethod
    def over(cls, points: Array, knots: Any) -> Grid:
        rows, width = points.shape
        if np.isscalar(knots):
            given: list[Any] = [knots] * width
        else:
            given = [knots] if width == 1 and np.ndim(knots) == 1 else list(knots)
        if len(given) != width:
            raise InputError(
                f"knots has {len(given)} entries, but x has {width} columns: give K, or one entry for each"
            )
        given = [
            arrays.count("knots", each, minimum=2) if np.ndim(each) == 0 else _thresholds(each)
            for each in given
        ]
        shape = [each if isinstance(each, int) else len(each) for each in given]
        size = math.prod(shape)
        if size > MOST_LEVELS or size > WIDEST_SECTION * max(shape) or rows * 2**width > MOST_CORNERS:
            raise InputError(
                f"knots asks for a grid of {size:,} levels, which is too large: the limits are {MOST_LEVELS:,} levels, "
                f"{WIDEST_SECTION:,} across the longest axis, and {MOST_CORNERS:,} for rows × 2^columns"
            )
        ends = zip(given, points.min(axis=0), points.max(axis=0), strict=True)
        axes = tuple(
            np.linspace(low, high, each) if isinstance(each, int) else each for each, low, high in ends
        )
        return cls(axes, given[0] if np.isscalar(knots) or width == 1 else tuple(given))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    def interpolation(self, x: Array) -> Matrix:
        """Each point's multilinear weights on the corners of its cell."""
        points, width = x.reshape(len(x), -1), 2 ** len(self.axes)
        index = np.int32 if len(x) * width < 2**31 else np.int64
        corners, shares = np.empty((len(x), width), index), np.empty((len(x), width))

        def fill(rows: slice) -> None:
            corners[rows].T[:], shares[rows].T[:] = self._cells(points[rows])

        in_blocks(fill, len(x), 10 * width)
        starts = np.arange(0, shares.size + 1, width, dtype=index)
        return sp.csr_array((shares.ravel(), corners.ravel(), starts), shape=(len(x), math.prod(self.shape)))

    def _cells(self, points: Array) -> tuple[Array, Array]:
        """The corners and their weights, with a column for each point."""
        corners, shares = np.zeros((1, len(points)), dtype=np.int64), np.ones((1, len(points)))
        for axis, column in zip(self.axes, points.T, strict=True):
            cell, widths = axis[1:-1].searchsorted(column, side="right"), np.diff(axis)
            upper = ((column - axis[cell]) / np.where(widths > 0, widths, np.inf)[cell]).clip(0, 1)
            lower_corners = corners * len(axis) + cell
            corners = np.concatenate([lower_corners, lower_corners + 1])
            shares = np.concatenate([shares * (1 - upper), shares * upper])
        return corners, shares

    def rises(self, directions: tuple[float, ...]) -> Matrix:
        """One row for each pair of neighbours, nonnegative on a monotone grid."""
        identity = sp.eye_array(math.prod(self.shape), format="csr")
        index = np.arange(identity.shape[0]).reshape(self.shape)
        blocks = [
            direction
            * (identity[np.delete(index, 0, axis).ravel()] - identity[np.delete(index, -1, axis).ravel()])
            for axis, direction in enumerate(directions)
        ]
        return sp.vstack(blocks)


def _thresholds(given: Any) -> Array:
    thresholds = arrays.vector("knots", given)
    if len(thresholds) < 2 or np.any(np.diff(thresholds) <= 0):
        raise InputError("knots must be a number K, or at least two strictly increasing thresholds")
    return thresholds
