"""The sample variogram, and a covariance model fitted to it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from karush.problems import arrays
from karush.problems.arrays import Array
from karush.problems.covariance import Covariance
from karush.problems.errors import InputError
from karush.problems.kriging_samples import blocks, coordinates


class Variogram(NamedTuple):
    """For each bin that has pairs: their number, mean distance, and half their mean squared difference."""

    pairs: Array
    distance: Array
    gamma: Array


def variogram(points: Any, values: Any, *, bins: int = 15, cutoff: float | None = None) -> Variogram:
    """Matheron's estimator, in equal bins (low, high] up to `cutoff`: a third of the bounding box's diagonal."""
    points = coordinates("points", points)
    values = arrays.vector("values", values, len(points), per="row of points")
    bins = arrays.count("bins", bins)
    if cutoff is None:
        cutoff = float(np.linalg.norm(np.ptp(points, axis=0))) / 3
    else:
        cutoff = arrays.number("cutoff", cutoff, minimum=0, above=True)
    sums = np.zeros((3, bins))
    for block in blocks(len(points), len(points)):
        h = cdist(points[block], points[block.start :])
        i, j = np.nonzero(np.triu((h > 0) & (h <= cutoff), 1))
        h, steps = h[i, j], values[block.start + i] - values[block.start + j]
        which = np.clip(np.ceil(h * bins / cutoff).astype(int) - 1, 0, bins - 1)
        sums += [np.bincount(which, part, bins) for part in (None, h, steps**2 / 2)]
    pairs, distance, gamma = sums[:, sums[0] > 0]
    if not pairs.size:
        raise InputError(f"no two distinct points are within the cutoff of {cutoff:g}")
    return Variogram(pairs.astype(int), distance / pairs, gamma / pairs)


def fit_variogram(
    sample: Variogram, model: str = "spherical", *, nugget: float | None = None, smoothness: float = 1.5
) -> Covariance:
    """Least squares with weights pairs/distance². A `nugget` that is given is held fixed.

    The sill and nugget enter linearly, so only the range is searched for, on ever finer grids.
    """
    from scipy.optimize import nnls

    if not isinstance(sample, Variogram):
        raise InputError(f"sample must be what variogram() returns, not {type(sample).__name__}")
    unit = Covariance(model, 1.0, 1.0, 0.0, smoothness)
    fixed = 0.0 if nugget is None else arrays.number("nugget", nugget, minimum=0)
    pairs, h, gamma = sample
    if len(h) < 3:
        raise InputError(
            f"the variogram has {len(h)} bins with pairs, and a fit needs 3: give a sill and range"
        )
    if not (top := gamma.max()):
        raise InputError("values do not vary, so no variogram can be fitted: give a sill and range")
    root = np.sqrt(pairs) * h.min() / h

    def fit(reach: float) -> tuple[Array, float]:
        columns = [unit.variogram(h / reach), np.full(len(h), float(nugget is None))]
        return nnls((root * columns).T, root * (gamma - fixed) / top)

    low, high = h.min() / 4, h.max() * 10
    for _ in range(6):
        ranges = np.geomspace(low, high, 41)
        best = int(np.argmin([fit(reach)[1] for reach in ranges]))
        low, high = ranges[max(best - 1, 0)], ranges[min(best + 1, 40)]
    sill, free = top * fit(ranges[best])[0]
    return replace(unit, sill=sill, range=ranges[best], nugget=fixed + free)
