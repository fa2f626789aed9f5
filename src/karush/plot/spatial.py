"""Kriging's maps, and the variogram."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from karush.comparisons.variogram import Variogram
from karush.plot import canvas
from karush.plot.canvas import BLACK, BLUE, GREY, PALE, RED, axis, legend, name_of, titled
from karush.problems import arrays
from karush.problems.covariance import Covariance, as_covariance
from karush.problems.errors import InputError
from karush.problems.kriging import Kriging
from karush.problems.solution import Solution


def kriging(solution: Solution, ax: Axes | None = None, *, show: str = "estimate") -> Axes:
    """The "estimate" or the "variance" at the targets, with the samples, in one or two dimensions."""
    problem, show = (
        canvas.problem_of(solution, Kriging),
        arrays.choice("show", show, ("estimate", "variance")),
    )
    if (dimensions := problem.points.shape[1]) > 2:
        raise InputError(f"a map needs one or two coordinates, but points has {dimensions}")
    if show not in solution.values or not len(problem.targets):
        raise InputError(f"there is nothing to draw: the solution has no {show}")
    title, rows = titled(f"Kriging {show}", solution), canvas.thinned(np.arange(len(problem.points)), 1000)
    label = canvas.counted("samples", len(rows), len(problem.points))
    if dimensions == 1:
        ax = axis(ax, title, name_of(problem.names, 0), show)
        order = np.argsort(problem.targets[:, 0])
        across, up = problem.targets[order, 0], solution[show][order]
        heights = problem.values[rows] if show == "estimate" else np.zeros(len(rows))
        items: list[tuple[Any, str]] = [
            (ax.plot(across, up, color=BLUE, marker="." * (len(up) < 30))[0], show),
            (canvas.dots(ax, problem.points[rows, 0], heights, color=BLACK, zorder=3), label),
        ]
        if show == "estimate" and "variance" in solution.values:
            few = canvas.thinned(np.arange(len(order)))
            spread = 2 * np.sqrt(np.maximum(solution["variance"][order[few]], 0))
            band = ax.fill_between(across[few], up[few] - spread, up[few] + spread, color=PALE)
            items.append((band, "± 2 standard deviations"))
        legend(ax, items)
        return ax
    ax = axis(ax, title, name_of(problem.names, 0), name_of(problem.names, 1))
    field = _field(ax, problem.targets, solution[show], "viridis" if show == "estimate" else "cividis")
    ax.figure.colorbar(field, ax=ax, label=show)
    marks = canvas.dots(ax, *problem.points[rows].T, s=9, color="white", edgecolors=BLACK, linewidths=0.5)
    legend(ax, [(marks, label)], below=True)
    sides = np.ptp(np.vstack([problem.points, problem.targets]), axis=0)
    if sides.max() < 5 * sides.min():
        ax.set_aspect("equal")
    return ax


def _field(ax: Axes, places: Any, values: Any, colours: str) -> Any:
    """Cells where the targets fill much of a grid, in any order. Otherwise dots, which invent nothing."""
    (across, i), (up, j) = (np.unique(column, return_inverse=True) for column in places.T)
    if min(len(across), len(up)) >= 5 and len(across) * len(up) <= 4 * len(places):
        cells = np.full((len(up), len(across)), np.nan)
        cells[j, i] = values
        return ax.pcolormesh(across, up, cells, cmap=colours, shading="nearest", rasterized=True)
    rows = canvas.thinned(np.arange(len(places)), 20_000)
    size = float(np.clip(40_000 / len(rows), 6, 90))
    return canvas.dots(ax, *places[rows].T, c=values[rows], cmap=colours, marker="s", s=size)


def variogram(sample: Variogram, ax: Axes | None = None, *, covariance: Covariance | None = None) -> Axes:
    """What `karush.variogram` returns, under the curve of a covariance model."""
    pairs, distance, gamma = canvas.required("sample", sample, Variogram)
    model = None if covariance is None else as_covariance(covariance)
    ax = axis(ax, "Variogram", "distance", "semivariance")
    marks = canvas.dots(ax, distance, gamma, s=10 + 60 * pairs / pairs.max(), color=BLUE, zorder=3)
    items = [(marks, "sample, sized by pairs")]
    if model is not None:
        h = np.linspace(0, 1.05 * distance.max(), 400)[1:]  # the nugget is a jump at zero
        items.append((ax.plot(h, model.variogram(h), color=RED)[0], f"{model.model} model"))
        items.append((ax.axhline(model.total, color=GREY, linestyle="--"), "sill + nugget"))
    ax.set_xlim(left=0)
    ax.set_ylim(0, 1.05 * ax.get_ylim()[1])
    legend(ax, items)
    return ax
