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
        rows = len(x)
        corners, shares = np.zeros((rows, 1), dtype=np.int64), np.ones((rows, 1))
        for axis, column in zip(self.axes, x.reshape(rows, -1).T, strict=True):
            cell = np.clip(np.searchsorted(axis, column, side="right") - 1, 0, len(axis) - 2)
            widths = np.diff(axis)[cell]
            upper = np.clip((column - axis[cell]) / np.where(widths > 0, widths, np.inf), 0, 1)[:, None]
            lower_corners = corners * len(axis) + cell[:, None]
            corners, shares = (
                np.hstack([lower_corners, lower_corners + 1]),
                np.hstack([shares * (1 - upper), shares * upper]),
            )
        starts = np.arange(rows + 1) * shares.shape[1]
        return sp.csr_array((shares.ravel(), corners.ravel(), starts), shape=(rows, math.prod(self.shape)))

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
