"""Points that move in a convex set of the plane: the central path, projected steps and a projection."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from karush.plot import canvas
from karush.plot.canvas import BLACK, BLUE, GREY, PALE, RED, axis, legend, name_of, titled
from karush.problems import arrays
from karush.problems.arrays import Array
from karush.problems.convex_set import ConvexSet, checked_set
from karush.problems.errors import InputError
from karush.problems.projection import Projection
from karush.problems.qp import QP
from karush.problems.smooth_program import ConvexProgram
from karush.problems.solution import Solution
from karush.problems.standard_form import StandardForm
from karush.reference import barrier
from karush.reference.descent import Descent
from karush.reference.sets import projector


def central_path(problem: QP | ConvexProgram | Solution, ax: Axes | None = None) -> Axes:
    """The barrier's centres inside the feasible set, for a problem in two variables or its solution."""
    solution = problem if isinstance(problem, Solution) else None
    program: Any = problem if solution is None else canvas.problem_of(solution, QP, ConvexProgram)
    if not isinstance(program, QP | ConvexProgram):
        raise InputError(f"problem must be a QP, QCQP or SmoothProgram, not {type(program).__name__}")
    _require_plane("problem", program.answer_shapes()["x"][0])
    form = barrier.standard_form(program)[0] if isinstance(program, QP) else program.form
    centres = centres_of(program)
    names = program.labels("x")
    title = "Central path" if solution is None else titled("Central path", solution)
    ax = axis(ax, title, name_of(names, 0), name_of(names, 1))
    if (outline := _bounded_outline(form, centres)) is not None:
        low, high = _frame(ax, np.vstack([centres, outline]), 0.08)
    else:  # the early centres run off to infinity, and would shrink the rest to a dot
        centres = centres[len(centres) // 4 :]
        low, high = _frame(ax, centres, 0.6)
        outline = _cast(form, centres[0], high - low, 720, farthest=3)
    items = [(_filled(ax, outline), "inequalities hold" if len(form.b) else "feasible set")]
    for row, level in zip(form.A, form.b, strict=True):
        if row.any():
            middle = (low + high) / 2
            foot, along = middle + row * (level - row @ middle) / (row @ row), row[::-1] * (1, -1)
            ends = foot + np.outer((-1, 1), along) * np.linalg.norm(high - low) / np.linalg.norm(row)
            items[1:] = [(ax.plot(*ends.T, color=BLUE, linestyle="--")[0], "equalities")]
    items += _levels(ax, form.objective.value, low, high)
    items.append((ax.plot(*centres.T, ".-", color=RED)[0], "centres, as t grows"))
    end = centres[-1] if solution is None else solution["x"]
    items.append((_star(ax, end), "last centre" if solution is None else "the answer"))
    legend(ax, items)
    return ax


def centres_of(problem: QP | ConvexProgram) -> Array:
    """From well before the barrier method's own first t, so that the path starts near the analytic centre."""
    first = barrier.central_path(problem, points=1)["t"][0]
    return barrier.central_path(problem, t0=first / 30, mu=1.5, points=45)["x"]


def _bounded_outline(form: StandardForm, centres: Array) -> Array | None:
    """Each pass stretches the rays to the shape that the last one found. None if the set seems unbounded."""
    origin = centres[0]
    scale = np.full(2, np.ptp(centres, axis=0).max() or np.abs(origin).max() or 1.0)
    for count in (24, 24, 360):
        outline = _cast(form, origin, scale, count, farthest=30)
        if np.abs((outline - origin) / scale).max() > 2**29:
            return None
        scale = np.ptp(outline, axis=0)
    return outline


@np.errstate(all="ignore")
def _cast(form: StandardForm, origin: Array, scale: Array, count: int, farthest: float) -> Array:
    """Where rays from a feasible point leave the set, by bisection on the power of two in their length."""
    ends = []
    for ray in _ring(count) * scale:
        low, high = -30.0, farthest
        for _ in range(16):
            x = origin + ray * 2 ** (middle := (low + high) / 2)
            is_inside = (form.values(x) <= 0).all() and np.isfinite(form.objective.value(x))
            low, high = (middle, high) if is_inside else (low, middle)
        ends.append(origin + ray * 2**low)
    return np.array(ends)


def _ring(count: int) -> Array:
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def steps(
    descent: Descent,
    ax: Axes | None = None,
    *,
    onto: ConvexSet | None = None,
    f: Callable[[Array], Any] | None = None,
) -> Axes:
    """The iterates of a run made with `iterates=True`, in their set and over the level curves of f."""
    _require_plane("descent", canvas.required("descent", descent, Descent).x.size)
    if "x" not in descent.history:
        raise InputError("descent has no iterates: run the method with iterates=True")
    points = descent.history["x"].reshape(-1, 2)
    onto = None if onto is None else checked_set("onto", onto, 2, "descent")
    ax = axis(ax, f"Steps: {descent.iterations:,} iterations", "x[0]", "x[1]")
    items, low, high = _set_around(ax, onto, points)
    if f is not None:
        items += _levels(ax, lambda x: f(x.reshape(descent.x.shape)), low, high)
    items.append((ax.plot(*points.T, color=RED, marker="." * (len(points) <= 1000))[0], "iterates"))
    items.append((canvas.dots(ax, *points[:1].T, color=BLACK, marker="s", zorder=4), "after one step"))
    legend(ax, [*items, (_star(ax, descent.x.ravel()), "last")])
    return ax


def projection(solution: Solution, ax: Axes | None = None) -> Axes:
    """A point of the plane, its set, and its projection."""
    problem = canvas.problem_of(solution, Projection)
    _require_plane("the projection", problem.size)
    ax = axis(ax, titled("Projection", solution), "x[0]", "x[1]")
    ends = np.array([problem.point, solution["x"]])
    items = _set_around(ax, problem.onto, ends)[0]
    ax.plot(*ends.T, color=RED, linestyle="--")
    items.append((canvas.dots(ax, *ends[:1].T, color=RED, s=40, zorder=4), "point"))
    legend(ax, [*items, (_star(ax, ends[1]), "projection")])
    return ax


def _set_around(
    ax: Axes, onto: ConvexSet | None, points: Array
) -> tuple[list[tuple[Any, str]], Array, Array]:
    """The projection of a ring around the view traces the part of the set that is in view."""
    if onto is None:
        return [], *_frame(ax, points, 0.25)
    nearest, middle = projector(onto), points.mean(axis=0)
    size = np.ptp(points, axis=0).max() or np.abs(points).max() or 1.0
    outline = np.array([nearest(point) for point in middle + 40 * size * _ring(360)])
    is_near = np.abs(outline - middle).max() < 15 * size
    corners = np.vstack([points, outline]) if is_near else middle + np.outer((-1, 1), (size, size))
    low, high = _frame(ax, corners, 0.1, square=True)
    return [(_filled(ax, outline), type(onto).__name__)], low, high


def _frame(ax: Axes, points: Array, room: float, *, square: bool = False) -> tuple[Array, Array]:
    low, high = points.min(axis=0), points.max(axis=0)
    longest = (high - low).max() or np.abs(high).max() or 1.0
    sides = np.full(2, longest) if square else np.where(high - low > 1e-9 * longest, high - low, longest)
    low, high = (low + high) / 2 + np.outer((-1, 1), sides * (0.5 + room))
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal" if square else "auto")
    return low, high


def _filled(ax: Axes, outline: Array) -> Any:
    return ax.fill(*outline.T, facecolor=PALE, edgecolor=BLUE, linewidth=1.5)[0]


def _star(ax: Axes, point: Array) -> Any:
    return ax.scatter(point[0], point[1], marker="*", s=130, color=BLACK, zorder=5)


@np.errstate(all="ignore")
def _levels(ax: Axes, f: Callable[[Array], Any], low: Array, high: Array) -> list[tuple[Any, str]]:
    grid = np.stack(np.meshgrid(*np.linspace(low, high, 50).T), axis=-1)
    heights = np.ma.masked_invalid([[arrays.as_floats("f(x)", f(x)).item() for x in row] for row in grid])
    if not heights.count() or heights.min() == heights.max():
        return []
    levels = np.unique(np.quantile(heights.compressed(), np.linspace(0.15, 0.95, 8) ** 2))
    lines = ax.contour(
        grid[..., 0], grid[..., 1], heights, levels, colors=GREY, linewidths=0.6, linestyles="-"
    )
    return [(lines.legend_elements()[0][0], "objective's levels")]


def _require_plane(name: str, size: int | None) -> None:
    if size != 2:
        raise InputError(f"this picture needs two variables, but {name} has {size}")
