"""Kriging's record."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import numpy as np

from karush.comparisons.family import Family, Probe, Unique, models_in
from karush.comparisons.files import DataFile, Target, feature_names
from karush.comparisons.kriging_instances import FEATURES, GENERATORS
from karush.comparisons.variogram import fit_variogram, variogram
from karush.problems.arrays import Array
from karush.problems.covariance import Covariance
from karush.problems.errors import InputError
from karush.problems.kriging import Kriging
from karush.problems.kriging_certificate import estimate_scale, variance_scale
from karush.problems.problem import Values
from karush.reference.kriging import factored

_GRID_NODES = 2500
_MODEL_ENTRIES, _MODEL_TARGETS, _PROBES = 200_000, 40, 8


def load(
    file: DataFile,
    *,
    target: Target,
    coords: Annotated[str, "The coordinate columns, separated by commas."] = "x,y",
    model: Annotated[str, "exponential, gaussian, spherical or matern."] = "spherical",
    sill: Annotated[float | None, "The partial sill. Without it and --range, both are fitted."] = None,
    range: Annotated[float | None, "The covariance's range."] = None,
    nugget: Annotated[float | None, "By default 0, or fitted with the sill and range."] = None,
    smoothness: Annotated[float, "Of the Matérn model."] = 1.5,
    targets: Annotated[Path | None, "A table of places to estimate at. By default, a grid."] = None,
    log: Annotated[bool, "Krige the natural logarithm of the values."] = False,
    mean: Annotated[str, "constant, linear, or the known mean."] = "constant",
    neighbors: Annotated[int | None, "Use only this many nearest samples."] = None,
) -> Kriging:
    """Kriging from a table of samples."""
    table = file.table()
    names = feature_names(table, coords, target)
    points, values = table.numbers(names), table.numbers([target]).ravel()
    if log:
        if values.min() <= 0:
            raise InputError(f"--log needs positive values, but {target!r} has {values.min():g}")
        values = np.log(values)
    if sill is not None and range is not None:
        covariance = Covariance(model, sill, range, nugget or 0.0, smoothness)
    elif sill is None and range is None:
        varying = _detrended(points, values) if mean.lower() == "linear" else values
        covariance = fit_variogram(variogram(points, varying), model, nugget=nugget, smoothness=smoothness)
    else:
        raise InputError("give both --sill and --range, or neither to have them fitted")
    if targets is None:
        places = _grid(points)
    else:
        grid = file.other(targets).table()
        places = grid.numbers([grid.resolve(name) for name in names])
    return Kriging(points, values, places, covariance, mean=_mean(mean), neighbors=neighbors, names=names)


def _mean(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text


def _detrended(points: Array, values: Array) -> Array:
    steps, centred = points - points.mean(axis=0), values - values.mean()
    return centred - steps @ np.linalg.lstsq(steps, centred)[0]


def _grid(points: Array) -> Array:
    """Up to 2,500 nodes over the bounding box, or two to an axis where that is more."""
    low, high = points.min(axis=0), points.max(axis=0)
    if (wide := int(np.sum(high > low))) > 16:
        raise InputError(f"a grid in {wide} dimensions is too large: give --targets")
    side = max(2, int(_GRID_NODES ** (1 / max(wide, 1))))
    axes = [np.linspace(a, b, side if b > a else 1) for a, b in zip(low, high, strict=True)]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def output(problem: Kriging, values: Values) -> dict[str, Any]:
    names = problem.names or [f"x{axis + 1}" for axis in range(problem.targets.shape[1])]
    columns = dict(zip(names, problem.targets.T, strict=True))
    return columns | {name: values[name] for name in ("estimate", "variance")}


def unique(problem: Kriging, values: Values) -> dict[str, Unique]:
    samples, total = problem.samples, problem.covariance.total
    estimate = values["estimate"]
    found = {"estimate": Unique(estimate, estimate_scale(samples, estimate - samples.base(problem.targets)))}
    if "variance" in values:
        variance = values["variance"]
        found["variance"] = Unique(variance, total * variance_scale(samples, variance / total))
    return found


def probes(problem: Kriging, values: Values) -> tuple[list[Probe], str] | None:
    """Targets do not interact, so a few of them, each with its own neighbourhood, test the model."""
    samples, count = problem.samples, len(problem.targets)
    if count <= _MODEL_TARGETS and count * len(problem.points) ** 2 <= _MODEL_ENTRIES:
        return None
    affordable = max(1, 10 * _MODEL_ENTRIES // samples.size**2)
    pieces = []
    for row in np.linspace(0, count - 1, min(count, _PROBES, affordable)).astype(int):
        target = problem.targets[[row]]
        kept = np.isin(samples.site_of, samples.nearest(target))
        try:
            piece = problem.replace(
                points=problem.points[kept], values=problem.values[kept], targets=target, neighbors=None
            )
        except InputError:  # its neighbours cannot fit the mean, which the certificate has already said
            continue
        pieces.append(Probe(f"target {row}", piece, {name: part[[row]] for name, part in values.items()}))
    return pieces, (
        f"The reference answer was checked at all {count} targets; CVXPY ran on a sample of {len(pieces)}."
    )


def examples() -> dict[str, Kriging]:
    rng = np.random.default_rng(0)
    points, targets = rng.uniform(0, 100, (25, 2)), rng.uniform(0, 100, (4, 2))
    values = np.sin(points[:, 0] / 20) + points[:, 1] / 50 + rng.normal(0, 0.1, 25)
    ordinary = Kriging(points, values, targets, Covariance("spherical", 0.8, 60, 0.02))
    return {
        "ordinary (generated)": ordinary,
        "simple, Matérn (generated)": ordinary.replace(mean=1.0, covariance=Covariance("matern", 0.8, 20)),
        "universal, 10 nearest (generated)": ordinary.replace(mean="linear", neighbors=10),
    }


FAMILY = Family(
    name="kriging",
    problem=Kriging,
    models=models_in("kriging", "least_variance"),
    solvers={"factored": factored},
    unique=unique,
    generators=GENERATORS,
    features=FEATURES,
    examples=examples,
    load=load,
    output=output,
    probes=probes,
)
