"""What all pictures share: the axis, colours, literal text, thinning and the check of their input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes

from karush.problems.arrays import Array
from karush.problems.errors import InputError
from karush.problems.solution import NO_OPTIMUM, Solution

T = TypeVar("T")

# Okabe and Ito's palette, which colour-blind readers can tell apart, without its faint yellow.
COLOURS = BLUE, RED, GREEN, ORANGE, PURPLE, SKY, BLACK = (
    "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000",
)  # fmt: skip
GREY, PALE = "#8c8c8c", "#dcebf5"
SIZE = (7.5, 4.5)
MOST_POINTS = 4000
_LONGEST_NAME = 32


def axis(ax: Axes | None, title: str, across: str, up: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=SIZE, layout="constrained")[1]
    required("ax", ax, Axes)
    ax.set_title(literal(title), loc="left", fontsize="medium", fontweight="bold")
    ax.set(xlabel=literal(across), ylabel=literal(up))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: Any) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return "".join(c if c.isprintable() else " " for c in str(text)).replace("$", r"\$")


def shortened(name: Any) -> str:
    """Cut in the middle, since long names tend to differ at their ends."""
    name, half = str(name), _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"


def name_of(names: Sequence[str] | None, k: int, stem: str = "x") -> str:
    return shortened(names[k]) if names else f"{stem}[{k}]"


def legend(ax: Axes, items: Sequence[tuple[Any, str]], *, below: bool = False) -> None:
    """Outside the axis, where it hides no data. Labels are passed outright, so that "_name" is kept."""
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "borderaxespad": 0}
    if below:
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.14), "ncols": len(items)}
    labels = [literal(label) for _, label in items]
    ax.legend([artist for artist, _ in items], labels, frameon=False, fontsize="small", **place)


def thinned(rows: Array, most: int = MOST_POINTS) -> Array:
    """All of these row numbers, or a fixed random sample: a stride could fall in step with the data."""
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def counted(label: str, shown: int, total: int) -> str:
    return label if shown == total else f"{label} ({shown:,} of {total:,})"


def dots(ax: Axes, x: Array, y: Array, **style: Any) -> Any:
    many = len(x) > 300
    style = {"s": 7 if many else 20, "linewidths": 0, "rasterized": many, **style}
    return ax.scatter(x, y, **style)


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Label horizontal bars from the top down, with room that keeps a few from growing fat."""
    ax.set_yticks(range(len(names)), [literal(shortened(name)) for name in names], fontsize="small")
    room = max(0.7, (7 - len(names)) / 2)
    ax.set_ylim(len(names) - 1 + room, -room)


def required(name: str, value: Any, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be of type {kind.__name__}, not {type(value).__name__}")
    return value


def has_point(solution: Solution) -> bool:
    return bool(solution.values) and solution.status not in NO_OPTIMUM


def problem_of(solution: Solution, *kinds: type[T]) -> T:
    """The problem, once it is known to be of one of these kinds and to have an answer to draw."""
    problem = required("solution", solution, Solution).problem
    if not isinstance(problem, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise InputError(f"solution must answer a problem of type {wanted}, not {type(problem).__name__}")
    if not has_point(solution):
        raise InputError(f"there is nothing to draw: the solution is {solution.status}, and has no point")
    return problem


def titled(title: str, solution: Solution) -> str:
    return title if solution.ok else f"{title} (inaccurate)"
