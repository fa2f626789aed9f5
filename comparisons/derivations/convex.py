"""Check that a function is convex, by each of the usual conditions."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import norm

from karush.comparisons.derivations.convex_domain import Extended, Function, checked_function, ordinary_size
from karush.comparisons.derivations.convex_search import (
    Chord,
    between,
    chord,
    chords,
    flattest_direction,
    hunt,
    violation,
)
from karush.comparisons.derivations.finding import Finding
from karush.comparisons.derivations.search import each_quietly, search
from karush.problems import arrays
from karush.problems.arrays import Array
from karush.problems.errors import InputError
from karush.problems.rounding import ROUNDING

Condition = Callable[[Array, Array, float], str | None]


def check_convex(
    f: Function,
    dim: int = 3,
    *,
    domain: Any = None,
    gradient: Function | None = None,
    hessian: Function | None = None,
    strict: bool = False,
    instances: int = 120,
    seed: int = 0,
) -> Finding:
    """Whether f is convex. It counts as +inf outside `domain`, and wherever it returns inf or NaN.

    A counterexample holds `x`, `y` and `share`: the point between them is share * x + (1 - share) * y.
    """
    space, strict = Extended(f, dim, domain, seed), arrays.flag("strict", strict)
    points = space.points(arrays.count("instances", instances), (-4, 6))
    ordinary = points[::2]
    values = np.array([space(x) for x in ordinary])
    space.floor = 16 * ROUNDING * float(ordinary_size(values - np.median(values)))
    space.floor += ROUNDING * float(ordinary_size(values))
    conditions: dict[str, Condition] = {"jensen": partial(violation, space), "lines": partial(_lines, space)}
    if gradient is not None:
        slope = _shaped("gradient", gradient, (space.dim,))
        conditions["first order"] = partial(_first_order, space, slope)
    if hessian is not None:
        bend = _shaped("hessian", hessian, (space.dim, space.dim))
        floor = 1e-12 * float(ordinary_size([0.0, *each_quietly(lambda x: norm(bend(x)), ordinary)]))
        conditions["second order"] = partial(_second_order, space, bend, floor)
    with np.errstate(all="ignore"):
        lines = list(chords(space, points))
        across = [chord(x, ordinary[k - gap]) for gap in (1, 2, 3) for k, x in enumerate(ordinary[3:], 3)]
        if found := hunt(space, lines, across):
            lines.insert(0, found)
        tried = dict.fromkeys(conditions, lines)
        if strict:
            conditions["strict"] = partial(_strict, space, float(np.median(np.abs(values - values[0]))))
            tried["strict"] = [*lines[:1], *_flat_candidates(space, points)]
    findings = [
        search("", [name], partial(_tested, space, name, condition), tried[name], seed, tries=150)
        for name, condition in conditions.items()
    ]
    parts = tuple(finding.parts[0] for finding in findings)
    notes = tuple(dict.fromkeys(note for finding in findings for note in finding.notes))
    return Finding(f"f is {'strictly ' * strict}convex", parts, seed, notes)


def _tested(f: Extended, name: str, condition: Condition, instance: Chord) -> dict[str, str | None]:
    x, y, share = instance.values()
    valid = x.shape == y.shape == (f.dim,) and 0 < share < 1 and math.isfinite(f(x) + f(y))
    return {name: condition(x, y, share) if valid else None}


def _shaped(name: str, function: Function, shape: tuple[int, ...]) -> Function:
    checked_function(name, function)

    def shaped(x: Array) -> Array:
        found = arrays.as_floats(f"{name}(x)", function(x.copy()))
        if found.size != math.prod(shape):
            raise InputError(f"{name} must return shape {shape}, not {found.shape}")
        return found.reshape(shape)

    return shaped


def _lines(f: Extended, x: Array, y: Array, share: float) -> str | None:
    """The restriction of f to the line, over the whole chord and over each side of its middle point."""
    for a, t, b in ((0.0, share, 1.0), (0.0, share / 2, share), (share, (1 + share) / 2, 1.0)):
        if violation(f, between(x, y, b), between(x, y, a), (t - a) / (b - a)):
            return f"g(t) = f(t x + (1 − t) y) is above its chord from {a:g} to {b:g}, at t = {t:g}"
    return ""


def _first_order(f: Extended, gradient: Function, x: Array, y: Array, share: float) -> str | None:
    named, outcome = {"x": x, "y": y, "the point between x and y": between(x, y, share)}, None
    magnitude = np.maximum(np.abs(x), np.abs(y))
    for name, base in named.items():
        if not math.isfinite(value := f(base)) or not np.isfinite(slope := gradient(base)).all():
            continue
        outcome = ""
        for end, step in (("x", x - base), ("y", y - base)):
            excess = value + slope @ step - f(named[end])
            allowed = 1e-9 * np.abs(slope) @ np.abs(step) + f.floor * (1 + norm(step / f.unit))
            if excess > allowed and excess > allowed + sum(f.noise(p, magnitude) for p in (base, named[end])):
                return f"at {end}, f is {excess:.3g} below its tangent at {name}"
    return outcome


def _second_order(
    f: Extended, hessian: Function, floor: float, x: Array, y: Array, share: float
) -> str | None:
    outcome = None
    for t in (share, 1.0, 0.0, 0.25, 0.75):
        point = between(x, y, t)
        if not f.holds(point) or not np.isfinite(H := hessian(point)).all():
            continue
        outcome, least = "", np.linalg.eigvalsh((H + H.T) / 2)[0]
        if -least > (allowed := floor + 1e-12 * norm(H)):
            moves = [norm(hessian(near) - H) for near in f.nudged(point, 1e-12 * np.abs(point))]
            if -least > allowed + 10 * max(moves):
                return f"at {t:g} x + {1 - t:g} y, the Hessian has the eigenvalue {least:.6g}"
    return outcome


def _flat_candidates(f: Extended, points: list[Array]) -> Iterator[Chord]:
    """Chords along which a convex function is most often affine."""
    typical = np.median(norm(points[::2], axis=1))
    for k, x in enumerate(x for x in points if 0.1 * typical <= norm(x) <= 100 * typical):
        size = float(norm(x)) if not f.bounded else min(float(norm(x)), float(norm(f.unit)))
        axis, toward = np.eye(1, f.dim, k % f.dim)[0], points[k - 1] - x
        directions = [x, np.ones(f.dim), axis, toward]
        if k < max(2, 100 // f.dim**2):
            directions += [flattest_direction(f, x, size * share) for share in (0.3, 1e-3)]
        for direction in directions:
            if direction is not None and direction.any():
                step = 0.2 * size * direction / norm(direction)
                yield from [chord(x, y) for y in (x + step, x - step) if f.holds(y)][:1]


def _strict(f: Extended, variation: float, x: Array, y: Array, share: float) -> str | None:
    if (reason := violation(f, x, y, share)) != "":
        return reason

    def sag(a: Array, b: Array) -> float:
        """How far f hangs below the chord, in units of rounding."""
        left, middle, right = f(a), f((a + b) / 2), f(b)
        rounding = ROUNDING * (abs(left) + abs(right)) + f.floor
        return (left / 2 + right / 2 - middle) / (rounding or np.finfo(float).tiny)

    if not sag(x, y) <= 1:
        return ""
    too_short = norm(x - y) <= 0.05 * min(max(norm(x), norm(y)), norm(f.unit) if f.bounded else math.inf)
    if too_short or (variation and ROUNDING * abs(f(x)) > 1e-6 * variation):
        return None
    # Curvature that fades below rounding, as in a softplus, returns gradually. A straight piece ends at once.
    for a, b in ((x, y), (y, x)):
        flat, bent = 1.0, 100.0
        for _ in range(22):
            t = (flat + bent) / 2
            flat, bent = (t, bent) if sag(a, a + t * (b - a)) <= 1 else (flat, t)
        if bent < 100 and sag(a, a + (bent + 0.01) * (b - a)) < 30:
            return ""
    return "f is affine between x and y"
