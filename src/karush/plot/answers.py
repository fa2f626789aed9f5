"""Coefficients, their paths, and monotone fits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from karush.comparisons.solve import solve
from karush.comparisons.sweep import sweep
from karush.plot import canvas
from karush.plot.canvas import BLACK, BLUE, COLOURS, GREY, RED, axis, legend, name_of, problem_of, titled
from karush.problems.arrays import Array
from karush.problems.errors import InputError
from karush.problems.isotonic import Isotonic
from karush.problems.lars_certificate import along
from karush.problems.lars_path import LarsPath
from karush.problems.lasso import Lasso
from karush.problems.problem import Problem
from karush.problems.regression import Tabular
from karush.problems.solution import Solution

_MOST_BARS, _MOST_CURVES, _MOST_KNOTS = 24, 200, 200


def main_part(solution: Solution) -> str | None:
    """The first part of the answer that has entries."""
    names = [name for name in solution.problem.answer_shapes() if name in solution.values]
    return next((name for name in names if np.size(solution[name])), None)


def entries(solution: Solution, ax: Axes | None = None, *, name: str | None = None) -> Axes:
    """One part of any answer, by default the main one: as bars, or against its index if it is long."""
    problem = problem_of(solution, Problem)  # type: ignore[type-abstract]
    if (name := name or main_part(solution)) is None or name not in solution.values:
        raise InputError(f"name must be one of {', '.join(solution)}, not {name!r}")
    part = np.asarray(solution[name])
    values, labels = part.ravel(), problem.labels(name) if part.ndim == 1 else None
    if np.iscomplexobj(values):
        values, name = np.abs(values), f"|{name}|"
    title = titled(f"The answer: {name}", solution)
    if len(values) <= _MOST_BARS:
        places = [f"{name}{list(place) or ''}" for place in np.ndindex(part.shape)]
        return _bars(axis(ax, title, "value", "entry"), values, labels or places)
    ax = axis(ax, title, "index", name)
    ax.plot(values, color=BLUE, linewidth=0.8, drawstyle="steps-mid", rasterized=len(values) > 2000)
    return ax


def coefficients(solution: Solution, ax: Axes | None = None) -> Axes:
    """A bar for each coefficient, or for the largest where there are many."""
    names = problem_of(solution, Tabular).names  # type: ignore[type-abstract]
    if "coef" not in solution.values:
        raise InputError(f"the solution has no coef: it has {', '.join(solution)}")
    coef = solution["coef"]
    shown = np.argsort(-np.abs(coef), kind="stable")
    if len(coef) > _MOST_BARS:
        shown = shown[: min(np.count_nonzero(coef) or _MOST_BARS, _MOST_BARS)]
    title = "Coefficients" if len(shown) == len(coef) else f"The {len(shown)} largest coefficients"
    title += f": {np.count_nonzero(coef):,} of {len(coef):,} are not zero"
    ax = axis(ax, titled(title, solution), "coefficient", "feature")
    return _bars(ax, coef[shown], [name_of(names, k) for k in shown])


def _bars(ax: Axes, values: Array, labels: Sequence[str]) -> Axes:
    ax.barh(range(len(values)), values, color=BLUE)
    canvas.name_rows(ax, labels)
    ax.axvline(0, color=BLACK, linewidth=0.8)
    return ax


def path(solution: Solution, ax: Axes | None = None) -> Axes:
    """Coefficients against lam: of a LarsPath, or of a Lasso's data, with its own lam and answer marked."""
    problem: Any = problem_of(solution, LarsPath, Lasso)
    is_point = isinstance(problem, Lasso)
    lams, coefs = _path_through(problem) if is_point else _between_knots(solution)
    title = "Lasso path" if is_point or problem.lasso else "Least angle regression path"
    ax = axis(ax, titled(title, solution), "lam", "coefficient")
    if lams.max() > 30 * (least := _last_knot(lams)):  # knots crowd towards zero
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(least)), linscale=0.5)
    items = curves(ax, lams, coefs, problem.names, "x")
    if is_point:
        items.append((ax.axvline(problem.lam, color=GREY, linestyle="--"), f"lam = {problem.lam:.4g}"))
        active = solution["coef"][canvas.thinned(np.flatnonzero(solution["coef"]))]
        marks = canvas.dots(ax, np.full(len(active), problem.lam), active, color=BLACK, zorder=3)
        items.append((marks, "the answer"))
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.xaxis.set_inverted(True)
    legend(ax, items)
    return ax


def _last_knot(lams: Array) -> float:
    """The least lam that is clear of zero."""
    return float(lams[lams > 1e-6 * lams.max()].min(initial=lams.max()))


def _between_knots(whole: Solution) -> tuple[Array, Array]:
    """Straight pieces bend on a logarithmic scale, and need points between their ends."""
    knots = lams = whole["lams"]
    if least := _last_knot(knots):
        lams = np.union1d(knots, np.geomspace(max(least / 10, knots.min()), knots.max(), 200))[::-1]
    return lams, along(whole["coefs"], np.interp(-lams, -knots, np.arange(len(knots))))


def _path_through(problem: Lasso) -> tuple[Array, Array]:
    if problem.weights is None and not problem.l2 and min(problem.X.shape) <= _MOST_KNOTS:
        whole = LarsPath(problem.X, problem.y, intercept=problem.intercept, positive=problem.positive)
        if (found := solve(whole, check=False)).ok:
            lams, coefs = _between_knots(found)
            return np.append(max(problem.lam, lams[0]), lams), np.vstack([coefs[0], coefs])
    top = max(float(np.abs(problem.design.correlations(problem.target)).max()), problem.lam)
    shares = np.geomspace(min(problem.lam / top, 0.5) if problem.lam else 1e-3, 1, 40)
    lams = np.union1d(top * shares, problem.lam)[::-1]
    return lams, sweep(problem, lam=lams, check=False)["coef"]


def curves(
    ax: Axes, across: Array, columns: Array, names: Sequence[str] | None, stem: str, marker: str = ""
) -> list[tuple[Any, str]]:
    """A curve for each column, and the legend's items. The largest are coloured and named."""
    sizes = np.abs(np.nan_to_num(columns)).max(axis=0)
    order = np.argsort(-sizes, kind="stable")
    named = order if len(order) <= 2 * len(COLOURS) else order[: len(COLOURS)]
    items: list[tuple[Any, str]] = []
    for rank, k in enumerate(named):
        style = "-" if rank < len(COLOURS) else "--"
        colour = COLOURS[rank % len(COLOURS)]
        (line,) = ax.plot(across, columns[:, k], linestyle=style, color=colour, marker=marker, markersize=3)
        items.append((line, name_of(names, k, stem)))
    if len(rest := order[len(named) : np.count_nonzero(sizes)]):
        shown = columns[:, rest[:_MOST_CURVES]]
        lines = ax.plot(across, shown, color="#bbbbbb", linewidth=0.6, zorder=1, rasterized=len(rest) > 50)
        items.append((lines[0], canvas.counted("others", len(lines), len(rest))))
    return items


def isotonic(solution: Solution, ax: Axes | None = None) -> Axes:
    """The fit over the data; a map for two predictors; and the fit against the data for more."""
    problem = problem_of(solution, Isotonic)
    x, y, fitted = problem.x, problem.y, solution["fitted"]
    rows, title = canvas.thinned(np.arange(len(y))), titled("Isotonic fit", solution)
    label = canvas.counted("data", len(rows), len(y))
    if x.ndim == 2 and x.shape[1] == 2:
        ax = axis(ax, title, name_of(problem.names, 0), name_of(problem.names, 1))
        across, up = np.meshgrid(*np.linspace(x.min(axis=0), x.max(axis=0), 120).T)
        surface = solution.predict(np.column_stack([across.ravel(), up.ravel()])).reshape(up.shape)
        mesh = ax.pcolormesh(across, up, surface, cmap="viridis", rasterized=True)
        ax.figure.colorbar(mesh, ax=ax, label="fit (the dots are y)")
        canvas.dots(ax, *x[rows].T, c=y[rows], cmap="viridis", norm=mesh.norm, edgecolors="w", linewidths=0.3)
        return ax
    if x.ndim == 2:
        ax = axis(ax, title, "fitted", "y")
        across, up = [np.array([fitted.min(), fitted.max()])] * 2
        x = fitted
    else:
        ax = axis(ax, title, name_of(problem.names, 0) if problem.names else "x", "y")
        across = (
            problem.thresholds if problem.grid is None else np.union1d(problem.thresholds, [x.min(), x.max()])
        )
        up = problem.ties.first(fitted) if problem.grid is None else solution.predict(across)
    data = canvas.dots(ax, x[rows], y[rows], color=BLUE, alpha=0.5)
    (fit,) = ax.plot(across, up, color=RED, linewidth=2, marker="o" * (len(across) == 1))
    items = [(data, label), (fit, "fit")]
    if problem.grid is not None and problem.x.ndim == 1 and len(knots := problem.thresholds) <= 50:
        items.append((canvas.dots(ax, knots, solution.predict(knots), color=BLACK, zorder=3), "thresholds"))
    legend(ax, items)
    return ax
