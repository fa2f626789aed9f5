"""Many runs side by side: convergence by method, a sweep, and tallies of verdicts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from karush.comparisons.comparison import Comparison
from karush.comparisons.sweep import Sweep
from karush.plot import canvas
from karush.plot.answers import curves
from karush.plot.canvas import BLUE, COLOURS, GREY, ORANGE, RED, axis, legend
from karush.problems.arrays import Array
from karush.problems.errors import InputError
from karush.problems.solution import Solution

_STYLES: dict[str, Any] = {"gap": "-", "residual": "--"}
_VERDICT_COLOURS = {"certified": BLUE, "passed": BLUE, "as expected": BLUE, "skipped": "#cccccc"}
_VERDICT_COLOURS |= dict.fromkeys(("inconclusive", "stalled", "undecided"), ORANGE)


def histories(runs: Any) -> dict[str, dict[str, Array]]:
    """Each method's gap and residual, where it has any that a log scale can show."""
    if isinstance(runs, Comparison):
        runs = {row.method: row.solution for row in runs.rows if row.solution is not None}
    elif not isinstance(runs, Mapping):
        listed = runs if isinstance(runs, list | tuple) else [runs]
        names = [getattr(run, "method", "") or "run" for run in listed]
        names = [name if names.count(name) == 1 else f"{name} {k + 1}" for k, name in enumerate(names)]
        runs = dict(zip(names, listed, strict=True))
    found: dict[str, dict[str, Array]] = {}
    for method, run in runs.items():
        if not isinstance(getattr(run, "history", None), Mapping):
            raise InputError(f"runs must be a comparison, or solutions or descents; not {type(run).__name__}")
        for name in _STYLES:
            sizes = np.abs(run.history.get(name, ()))
            if (shown := np.isfinite(sizes) & (sizes > 0)).any():
                found.setdefault(method, {})[name] = np.where(shown, sizes, np.nan)
    return found


def convergence(runs: Any, ax: Axes | None = None) -> Axes:
    """Gap and residual by method: of a comparison, or of one, a list or a dict of solutions or descents."""
    if not (found := histories(runs)):
        raise InputError("there is nothing to draw: no gap or residual was recorded. Pass history=True")
    ax = axis(ax, "Convergence", "recorded step", "each method's own gap and residual")
    items, longest = [], 0
    for k, (method, measures) in enumerate(found.items()):
        colour, marker = COLOURS[k % len(COLOURS)], "os^Dv"[k % 5]
        for name, sizes in measures.items():
            longest, known = max(longest, len(sizes)), np.flatnonzero(sizes > 0)
            marked = np.unique(np.geomspace(1, len(known), 12).round().astype(int) - 1).tolist()
            style = {"color": colour, "ls": _STYLES[name], "marker": marker, "markersize": 4}
            ax.plot(known + 1, sizes[known], markevery=marked, linewidth=1.2, **style)
        items.append((Line2D([], [], color=colour, marker=marker, linestyle=""), canvas.shortened(method)))
    drawn = [name for name in _STYLES if any(name in measures for measures in found.values())]
    ax.set(yscale="log", xscale="log" if longest > 30 else "linear")
    if longest <= 30:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend(ax, items + [(Line2D([], [], color=GREY, linestyle=_STYLES[name]), name) for name in drawn])
    return ax


def sweep(result: Sweep, ax: Axes | None = None, *, show: str = "objective") -> Axes:
    """The objective, or a part of the answer such as "coef", against the value that was swept."""
    solutions = canvas.required("result", result, Sweep).solutions
    solved: Solution | None = next(filter(canvas.has_point, solutions), None)
    if solved is None:
        raise InputError("there is nothing to draw: no value in the sweep has an optimum")
    if show != "objective" and show not in solved.values:
        raise InputError(f"show must be one of objective, {', '.join(solved)}; not {show!r}")
    table = (result.objectives if show == "objective" else result[show]).reshape(len(solutions), -1)
    table = np.where(np.isfinite(table), np.abs(table) if np.iscomplexobj(table) else table, np.nan)
    ax = axis(ax, f"Sweep of {result.name}", result.name, show)
    across = _sweep_scale(ax, result.values)
    order, marker = np.argsort(across), "o" * (len(across) <= 60)
    names = [show] if table.shape[1] == 1 else solved.problem.labels(show)
    names = names if names and len(names) == table.shape[1] else None
    items = curves(ax, across[order], table[order], names, show, marker)
    for status, symbol in (("infeasible", "x"), ("unbounded", "v"), ("inaccurate", "s")):
        if len(places := across[np.equal(result.statuses, status)]):
            style: dict[str, Any] = {"color": RED, "transform": ax.get_xaxis_transform()}
            items.append((ax.plot(places, np.full(len(places), 0.02), symbol, **style)[0], status))
    if len(items) > 1:
        legend(ax, items)
    return ax


def _sweep_scale(ax: Axes, values: Array) -> Array:
    """Where each value goes. Those that are not all finite numbers are spaced evenly, and written out."""
    if values.dtype.kind in "iuf" and np.isfinite(values).all():
        if values.min() > 0 and np.median(values) < values.max() / 4 and values.max() > 30 * values.min():
            ax.set_xscale("log")
        return values
    places = np.arange(len(values))
    ticks = places[:: -(-len(values) // 10)]
    labels = [canvas.literal(canvas.shortened(values[k])) for k in ticks]
    ax.set_xticks(ticks, labels, rotation=30, ha="right")
    return places


def tally(
    counts: Iterable[tuple[str, str, int]], ax: Axes | None = None, *, title: str, across: str, up: str
) -> Axes:
    """Stacked bars from (bar, verdict, count). A verdict that is a failure is hatched as well as red."""
    table: dict[str, Counter[str]] = {}
    for bar, verdict, count in counts:
        table.setdefault(bar, Counter())[verdict] += count
    ax, left, items = axis(ax, title, across, up), np.zeros(len(table)), []
    for k, verdict in enumerate(sum(table.values(), Counter())):
        widths, colour = [row[verdict] for row in table.values()], _VERDICT_COLOURS.get(verdict, RED)
        hatch = ("//", "xx", "..")[k % 3] * (colour in (RED, ORANGE))
        bars = ax.barh(range(len(table)), widths, left=left, color=colour, hatch=hatch, edgecolor="white")
        items.append((bars, verdict))
        left = left + widths
    canvas.name_rows(ax, list(table))
    ax.set_xlim(0, 1.03 * max(left.max(), 1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(ax, items)
    return ax
