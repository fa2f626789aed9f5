"""Search for a chord that lies below a function's graph."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.linalg import norm

from karush.comparisons.derivations.convex_domain import Extended
from karush.problems.arrays import Array
from karush.problems.rounding import EPS, ROUNDING

Chord = dict[str, Any]  # x, y, and the share of x in the point between them
_GRID = np.linspace(0.0, 1.0, 17)
_TRIPLES = np.array([(k - s, k, k + s) for s in (8, 4, 2, 1) for k in range(s, len(_GRID) - s)]).T


def chord(x: Array, y: Array, share: float = 0.5) -> Chord:
    return {"x": x, "y": y, "share": share}


def between(x: Array, y: Array, share: float) -> Array:
    return np.clip(share * x + (1 - share) * y, np.minimum(x, y), np.maximum(x, y))


def violation(f: Extended, x: Array, y: Array, share: float) -> str | None:
    """How Jensen's inequality fails beyond rounding, "" if it does not, and None if that cannot be told."""
    middle, magnitude = between(x, y, share), np.maximum(np.abs(x), np.abs(y))
    value, line = f(middle), share * f(x) + (1 - share) * f(y)
    if not math.isfinite(line) or math.isnan(value):
        return None
    if value <= line:
        return ""
    if math.isinf(value):
        # A chord along a face of the domain may leave it by rounding alone.
        near = [between(x, y, share * (1 + 1e-4 * k / 7)) for k in range(-12, 13)]
        near += [point for size in (4 * EPS, 1e-12) for point in f.nudged(middle, size * magnitude)]
        outside = all(f(point) == math.inf for point in near)
        return "x and y are in the domain, and the point between them is not" if outside else ""
    if value - line <= f.floor + ROUNDING * abs(value):
        return ""
    if value - line <= sum(f.noise(point, magnitude) for point in (x, middle, y)):
        return ""
    return f"between x and y, f is {value:.10g}, which is {value - line:.3g} above the chord"


def chords(f: Extended, points: list[Array]) -> Iterator[Chord]:
    """Long and short ones: between points, along an axis, toward the origin, and in any direction."""
    for k, x in enumerate(points):
        other, axis = points[f.rng.integers(len(points))], np.arange(f.dim) == f.rng.integers(f.dim)
        reach = np.abs(x).max() * 10 ** f.rng.uniform(-2, 0.5) * f.rng.normal(size=f.dim)
        step = (other - x, axis * (other - x), -2.1 * x, reach, points[k - 2] - x)[k % 5]
        for _ in range(30):
            if f.holds(x + step):
                yield chord(x, x + step, f.rng.uniform(0.1, 0.9))
                break
            step = step / 2


def flattest_direction(f: Extended, x: Array, length: float) -> Array | None:
    """The least eigenvector of the second differences. In many dimensions, chance never finds it."""
    if f.dim > 40:
        return None
    steps, centre = length * np.diag(f.unit / (f.unit.max() or 1.0)), f(x)
    bends = np.zeros((f.dim, f.dim))
    for i, j in combinations_with_replacement(range(f.dim), 2):
        bends[i, j] = bends[j, i] = f(x + steps[i] + steps[j]) + f(x - steps[i] - steps[j]) - 2 * centre
    own = np.array([f(x + step) + f(x - step) - 2 * centre for step in steps])
    bends = (bends - own - own[:, None]) / 2
    np.fill_diagonal(bends, own)
    if not np.isfinite(bends).all():
        return None
    sizes = np.sqrt(np.maximum(np.abs(own), 1e-12 * np.abs(bends).max())) if bends.any() else np.ones(f.dim)
    direction = steps @ (np.linalg.eigh(bends / sizes / sizes[:, None])[1][:, 0] / sizes)
    return direction / norm(direction) if direction.any() else None


def scanned(f: Extended, x: Array, y: Array) -> tuple[Chord | None, Array, Array]:
    """A violation on a grid from x to y, if there is one, and the grid with its values."""
    grid = np.clip(x + _GRID[:, None] * (y - x), np.minimum(x, y), np.maximum(x, y))
    values = np.array([f(point) for point in grid])
    left, middle, right = values[_TRIPLES]
    excess = np.nan_to_num(middle - (left + right) / 2 - ROUNDING * (np.abs(left) + np.abs(right)), nan=0.0)
    a, _, b = _TRIPLES[:, np.argmax(excess)]
    found = excess.max() > f.floor and violation(f, grid[a], grid[b], 0.5)
    return chord(grid[a], grid[b]) if found else None, grid, values


def hunt(f: Extended, lines: list[Chord], across: list[Chord]) -> Chord | None:
    """Scan each line, zoom in where it is least smooth, then minimise the curvature from the best leads.

    The chords `across` the ordinary region get no zoom: they only make it likely that one grazes a dent.
    """
    leads: list[tuple[float, Array, Array]] = []
    for number, line in enumerate(lines + across):
        x, y = line["x"], line["y"]
        for depth in range(3 if number < len(lines) else 1):
            found, grid, values = scanned(f, x, y)
            if found:
                return found
            rough, bends = np.abs(np.diff(values, 4)), np.diff(values, 2)
            noise = 16 * (ROUNDING * np.abs(values).max() + f.floor)
            if not np.isfinite(values).all() or rough.max() <= noise:
                break
            if not depth and np.median(bends) > noise:
                k = int(np.argmin(bends))
                leads.append((-rough.max() / (np.median(rough) + noise), grid[k], grid[k + 2]))
            k = int(np.argmax(rough))
            x, y = grid[k], grid[k + 4]
    leads.sort(key=lambda lead: lead[0])
    for line in lines[: max(2, 200 // f.dim**2)][:24]:
        x, length = between(**line), float(norm(line["x"] - line["y"]))
        for size in (length / 4, length / 400):
            if (direction := flattest_direction(f, x, size)) is not None:
                for reach in (size, 16 * size):
                    if violation(f, *(ends := (x - reach * direction, x + reach * direction)), 0.5):
                        return chord(*ends)
    starts = [(x, y) for _, x, y in leads[:5]] + [(line["x"], line["y"]) for line in lines[:3]]
    return next(filter(None, (_descended(f, x, y) for x, y in starts)), None)


def _descended(f: Extended, x: Array, y: Array) -> Chord | None:
    """A (1+1) evolution strategy on the chord's curvature, since f may have kinks and infinite values."""

    def curvature(centre: Array, half: Array) -> float:
        left, middle, right = f(centre - half), f(centre), f(centre + half)
        bend = left + right - 2 * middle + 4 * (ROUNDING * (abs(left) + abs(right)) + f.floor)
        return float(bend / (half @ half))

    centre, half, spread = (x + y) / 2, (y - x) / 2, 1.0
    least = curvature(centre, half)
    for turn in range(100):
        move = spread * norm(half) * f.rng.normal(size=f.dim) / math.sqrt(f.dim)
        trial = (centre + move, half) if turn % 3 else (centre, (half + move / 2) * f.rng.uniform(0.5, 1.1))
        if (bend := curvature(*trial)) < least:
            (centre, half), least, spread = trial, bend, min(1.5 * spread, 4.0)
            if least < 0 and violation(f, centre - half, centre + half, 0.5):
                return chord(centre - half, centre + half)
        else:
            spread = max(0.9 * spread, 0.05)
    return None
