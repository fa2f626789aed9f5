"""A support vector machine's boundary, margin and support vectors."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from karush.plot import canvas
from karush.plot.canvas import BLACK, BLUE, RED, axis, name_of, titled
from karush.problems import arrays
from karush.problems.solution import Solution
from karush.problems.svm import SVM


def svm(solution: Solution, ax: Axes | None = None) -> Axes:
    """In the plane of two features. With any other number, each row is placed by its decision value."""
    problem = canvas.problem_of(solution, SVM)
    total = len(problem.y)
    rows = canvas.thinned(np.arange(total))
    title = titled(f"SVM, {problem.kernel} kernel, C = {problem.C:g}", solution)
    if problem.X.shape[1] == 2 and problem.kernel != "precomputed":
        ax = axis(ax, title, name_of(problem.names, 0), name_of(problem.names, 1))
        places = arrays.dense(problem.X[rows])
        low, high = places.min(axis=0), places.max(axis=0)
        room = 0.08 * np.where(high > low, high - low, np.maximum(np.abs(high), 1))
        across, up = np.meshgrid(*np.linspace(low - room, high + room, 120).T)
        decision = problem.decision(solution.values, np.column_stack([across.ravel(), up.ravel()]))
        styles = ["--", "-", "--"]
        ax.contour(across, up, decision.reshape(up.shape), [-1, 0, 1], colors=BLACK, linestyles=styles)
    else:
        ax = axis(ax, title, "decision value", "row")
        places = np.column_stack([problem.decision(solution.values, problem.X[rows]), rows])
        for level in (-1, 0, 1):
            ax.axvline(level, color=BLACK, linestyle="--" if level else "-", linewidth=1)
    items: list[tuple[Any, str]] = []
    for sign, label, colour, marker in zip((-1, 1), problem.classes, (BLUE, RED), "o^", strict=True):
        members = places[problem.signs[rows] == sign]
        name = f"class {label:g}" if isinstance(label, float) else f"class {canvas.shortened(label)}"
        name = canvas.counted(name, len(members), int(np.sum(problem.signs == sign)))
        items.append((canvas.dots(ax, *members.T, color=colour, marker=marker), name))
    if "support" in solution.values:
        support = places[np.isin(rows, solution["support"])]
        # Many rings go pale and underneath, or they would bury the boundary.
        size, ink, layer = (70, BLACK, 1) if len(support) <= 150 else (26, "#b0b0b0", 0)
        rings = canvas.dots(
            ax, *support.T, s=size, facecolors="none", edgecolors=ink, linewidths=0.6, zorder=layer
        )
        items.append((rings, canvas.counted("support vectors", len(support), len(solution["support"]))))
    items += [(Line2D([], [], color=BLACK), "boundary"), (Line2D([], [], color=BLACK, ls="--"), "margin")]
    canvas.legend(ax, items)
    return ax
