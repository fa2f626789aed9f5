"""The samples as kriging sees them: merged, centred, and able to state any target's equations."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dgetrf, dgetrs
from scipy.spatial import KDTree

from karush.problems import arrays
from karush.problems.arrays import Array
from karush.problems.covariance import COST, NUMPY, Arithmetic, Covariance
from karush.problems.errors import InputError
from karush.problems.median import median
from karush.problems.rounding import EPS, ROUNDING
from karush.problems.threads import factor_threads, in_slices, thread_count

Mean = str | float | Callable[[Array], Any]
_Part = TypeVar("_Part")
_BLOCK_ENTRIES = 1 << 19
_LARGEST_SYSTEM = 10_000
_MOST_WEIGHTS = 200_000_000


def coordinates(name: str, value: Any, dimension: int | None = None) -> Array:
    """Places as rows. A vector is places on a line, or one place where there are more dimensions."""
    array = arrays.as_floats(name, value)
    if array.ndim < 2:
        value = array.reshape((-1, 1) if dimension in (None, 1) else (1, -1))
    array = np.ascontiguousarray(arrays.dense(arrays.matrix(name, value)))
    if dimension not in (None, array.shape[1]):
        raise InputError(f"{name} has {array.shape[1]} coordinates, but points has {dimension}")
    return arrays.frozen(array)


def blocks(count: int, entries_each: int, least: int = 1) -> Iterator[slice]:
    height = max(least, _BLOCK_ENTRIES // entries_each)
    return (slice(first, first + height) for first in range(0, count, height))


def _distinct(points: Array) -> tuple[Array, Array, Array, Array]:
    """What np.unique gives for rows, with every option, in a fraction of its time."""
    order = np.lexsort(points.T[::-1])
    ordered = points[order]
    is_new = np.concatenate([[True], (ordered[1:] != ordered[:-1]).any(axis=1)])
    site_of = np.empty_like(order)
    site_of[order] = is_new.cumsum() - 1
    return ordered[is_new], order[is_new], site_of, np.bincount(site_of)


class Samples:
    """`sites` are the distinct points, sorted, so that row order changes nothing. `residuals` are their
    mean values less `base`: the known mean, or else the median, which takes out any offset."""

    def __init__(
        self, points: Array, values: Array, covariance: Covariance, mean: Mean, neighbors: int | None
    ) -> None:
        self.covariance, self.mean = covariance, mean
        self.sites, self.first_row, self.site_of, self.copies = _distinct(points + 0.0)
        self._median = float(median(values))
        self.row_residuals = values - self.base(points)
        self.residuals = np.bincount(self.site_of, self.row_residuals) / self.copies
        self.size = min(neighbors or len(self.sites), len(self.sites))  # of one target's neighbourhood
        self.local = self.size < len(self.sites)
        if self.size > _LARGEST_SYSTEM:
            raise InputError(
                f"one system of {self.size} samples needs too much memory (the limit is {_LARGEST_SYSTEM}): "
                "set neighbors, to 32 say"
            )
        self.noise = EPS * (covariance.roundings + np.sqrt(self.size))  # in one entry of the equations
        self._axes = np.empty((points.shape[1], 0))
        if mean == "linear":
            self._find_axes()
        self.terms = isinstance(mean, str) + self._axes.shape[1]  # of the unknown mean
        if self.size < self.terms:
            raise InputError(f"neighbors must be at least {self.terms} to fit a linear mean, not {self.size}")
        # The scales of estimates and of variances, the latter in units of C(0).
        self.spread = float(np.sqrt(np.mean(self.row_residuals**2)) or np.abs(values).max())
        diagonal = np.linalg.norm(np.ptp(self.sites, axis=0))
        self.level = float(covariance.variogram(diagonal)) / covariance.total or 1.0

    def _find_axes(self) -> None:
        """The directions in which the sites spread by more than their own rounding."""
        steps = self.sites - self.sites[0]
        size = np.abs(self.sites).max(axis=0)
        width = np.maximum(np.abs(steps).max(axis=0), ROUNDING * size)
        width[width == 0] = 1.0
        _, lengths, directions = np.linalg.svd((steps - steps.mean(axis=0)) / width, full_matrices=False)
        self._blur = ROUNDING * np.where(steps.any(axis=0), size / width, 0.0).max()
        kept = lengths > self._blur * np.sqrt(len(steps))
        self._width, self._span = width, directions[kept]
        self._axes = (self._span / width).T
        if kept.any():
            self.noise *= lengths[0] / lengths[kept][-1]

    def require_reachable(self, name: str, targets: Array) -> None:
        if self.mean != "linear" or len(self._span) == targets.shape[1]:
            return
        steps = (targets - self.sites[0]) / self._width
        outside = np.abs(steps - steps @ self._span.T @ self._span).max(axis=1)
        if (off := outside > 8 * (self._blur + ROUNDING) * (1 + np.abs(steps).max(axis=1))).any():
            raise InputError(
                f"mean='linear' cannot be estimated at row {off.argmax()} of {name}: "
                "the points lie on one line or plane, and it does not"
            )

    def base(self, places: Array) -> Array:
        if callable(self.mean):
            return arrays.vector("mean(points)", self.mean(places), len(places), per="row it is given")
        return np.full(len(places), self._median if isinstance(self.mean, str) else self.mean)

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.sites)

    def nearest(self, targets: Array) -> Array:
        """Each target's neighbourhood, as a row of site numbers."""
        if not self.local:
            return np.broadcast_to(np.arange(self.size), (len(targets), self.size))
        return self.tree.query(targets, self.size)[1].reshape(len(targets), -1)

    def blocks(self, targets: int, kept: int = 0) -> Iterator[slice]:
        """Targets that fit in memory together, if `kept` entries stay for each."""
        if self.local:
            return blocks(targets, max((self.size + self.terms) ** 2, kept))
        return blocks(targets, max(self.size, kept), least=512 * (1 if kept else max(4, thread_count())))

    def side_by_side(self, work: Callable[[Array], _Part], targets: Array) -> list[_Part]:
        """`work` on consecutive shares of the targets."""
        entries = COST * len(targets) * self.size ** (2 if self.local else 1)
        return in_slices(lambda share: work(targets[share]), len(targets), entries)

    def drift(self, sites: Array, places: Array) -> Array:
        """The unknown mean's terms at `places`, each with a mean square of 1 over `sites`. Both may be stacks."""
        ones = np.ones((*places.shape[:-1], min(self.terms, 1)))
        if self.terms <= 1:
            return ones
        centre = sites.mean(axis=-2, keepdims=True)
        size = np.sqrt(np.mean(((sites - centre) @ self._axes) ** 2, axis=-2, keepdims=True))
        return np.concatenate([ones, (places - centre) @ self._axes / np.where(size, size, 1.0)], axis=-1)

    def right_sides(self, sites: Array, targets: Array, by: Arithmetic = NUMPY) -> Array:
        """(c, f) for each target, in units of C(0)."""
        k = sites.shape[-2]
        sides = np.empty((*targets.shape[:-1], k + self.terms))
        self.covariance.correlations(targets, sites, by, sides[..., :k])
        sides[..., k:] = self.drift(sites, targets)
        return sides

    def matrices(self, sites: Array, by: Arithmetic = NUMPY) -> Array:
        """[[C, F], [Fᵀ, 0]] for each of a stack of neighbourhoods."""
        k = sites.shape[1]
        K = np.zeros((len(sites), k + self.terms, k + self.terms))
        self.covariance.correlations(sites, sites, by, K[:, :k, :k])
        K[:, :k, k:] = self.drift(sites, sites)
        K[:, k:, :k] = K[:, :k, k:].mT
        return K

    def merged(self, weights: Array) -> Array:
        """Weights on the rows, as weights on the sites."""
        rows = np.arange(len(self.site_of))
        return weights @ sp.csr_array((np.ones(len(rows)), (rows, self.site_of)))

    def shared(self, near: Array, weights: Array) -> Array:
        """Weights on neighbourhoods, as weights on the rows. Coincident rows get equal shares."""
        on_sites = np.zeros((len(weights), len(self.sites)))
        np.put_along_axis(on_sites, near, weights, axis=1)
        return (on_sites / self.copies)[:, self.site_of]

    def empty_weights(self, targets: int) -> Array:
        if targets * len(self.site_of) > _MOST_WEIGHTS:
            raise InputError(
                f"weights for {targets} targets × {len(self.site_of)} samples need too much memory: "
                "take the targets a part at a time"
            )
        return np.empty((targets, len(self.site_of)))

    def variance_of(self, weights: Array, targets: Array) -> Array:
        """C(0) − 2w·c + wᵀCw for any weights, optimal or not."""
        variance = np.empty(len(targets))
        for block in blocks(len(targets), len(self.site_of), least=256):
            w = self.merged(weights[block])
            used = w.any(axis=0)
            w, sites = w[:, used], self.sites[used]
            pull = -2 * self.covariance.correlations(targets[block], sites)
            for part in blocks(len(sites), len(sites) + 1):
                pull[:, part] += w @ self.covariance.correlations(sites, sites[part])
            variance[block] = 1 + np.vecdot(w, pull)
        return self.covariance.total * variance


def inverses(matrices: Array) -> Array:
    """The inverse of each matrix, and NaN for one that is exactly singular."""
    if len(matrices) == 1:
        return _inverse(matrices[0])[None]
    try:
        return np.linalg.inv(matrices)
    except np.linalg.LinAlgError:
        return np.concatenate([inverses(half) for half in np.array_split(matrices, 2)])


def _inverse(matrix: Array) -> Array:
    """Of one that may be large, on every core."""
    size = len(matrix)
    with factor_threads(size**3 / 3):
        factors, pivots, failed = dgetrf(matrix)
    if failed:
        return np.full_like(matrix, np.nan)
    inverse = np.eye(size, order="F")

    def solve(
        columns: slice,
    ) -> None:  # SciPy renumbers the pivots while it works, so each thread has its own
        inverse[:, columns] = dgetrs(factors, pivots.copy(), inverse[:, columns], overwrite_b=1)[0]

    in_slices(solve, size, size**3 // 8)
    return inverse
