"""Shrink a failing instance to a few rows of round numbers."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp

from karush.comparisons.battery.instances import is_labels
from karush.comparisons.battery.parts import children, leaves, rebuilt
from karush.problems.arrays import dense

Changes = dict[str, Any]
_SECONDS = 30.0


def shrink(start: Any, still_fails: Callable[[Any], bool], tries: int = 600) -> Any:
    """Greedy: take any simpler instance that is valid and still fails, until none does.

    An instance is a problem, or a tuple of arrays. The result depends on the clock only past 30 s.
    """
    best, deadline = start, time.perf_counter() + _SECONDS
    progressed = True
    while progressed:
        progressed = False
        for simplify in (_plainer, _smaller, _rounder, _round_entries):
            position = 0
            while tries > 0 and time.perf_counter() < deadline:
                options = list(simplify(best))
                if position >= len(options):
                    break
                try:
                    candidate = rebuilt(best, options[position])
                except ValueError:
                    position += 1
                    continue
                tries -= 1
                if still_fails(candidate):
                    best, progressed = candidate, True
                else:
                    position += 1
    return best


def _plainer(node: Any, path: str = "") -> Iterator[Changes]:
    """Switch an option off, make a matrix dense, or leave out one of a list of constraints."""
    inside = children(node) or {}
    parameters = {} if isinstance(node, tuple) or not inside else inspect.signature(type(node)).parameters
    for name, child in inside.items():
        below = f"{path}.{name}" if path else str(name)
        default = parameters[name].default if parameters else ...
        if sp.issparse(child):
            yield {below: child.toarray()}
        if name == "intercept" and child is True:
            yield {below: False}
        elif name != "A" and _is_switched_on(child, default):
            yield {below: default}
        if isinstance(child, tuple) and len(child) > 1 and all(isinstance(item, tuple) for item in child):
            yield from ({below: child[:k] + child[k + 1 :]} for k in range(len(child)))
        yield from _plainer(child, below)


def _is_switched_on(value: Any, default: Any) -> bool:
    if default is None:
        return value is not None
    return isinstance(default, bool | float) and not default and bool(np.any(value))


def _smaller(node: Any) -> Iterator[Changes]:
    """Delete halves, then quarters, down to single rows or columns. Axes of one length are cut together."""
    arrays = {path: leaf for path, leaf in leaves(node).items() if np.ndim(leaf)}
    for length in sorted({size for leaf in arrays.values() for size in leaf.shape if size > 1}, reverse=True):
        axes = [
            (path, axis)
            for path, leaf in arrays.items()
            for axis, size in enumerate(leaf.shape)
            if size == length
        ]
        for chosen in _linked(axes):
            width = length // 2
            while width:
                for first in range(0, length, width):
                    kept = np.delete(np.arange(length), slice(first, first + width))
                    changes: Changes = {}
                    for path, axis in chosen:
                        changes[path] = changes.get(path, arrays[path])[(slice(None),) * axis + (kept,)]
                    yield changes
                width //= 2


def _linked(axes: list[tuple[str, int]]) -> Iterator[list[tuple[str, int]]]:
    """Equal lengths may be chance, as in a square X, so try the likely subsets too."""
    leading, trailing = [a for a in axes if a[1] == 0], [a for a in axes if a[1] > 0]
    subsets = [
        axes,
        leading,
        trailing,
        *(map(list, combinations(axes, len(axes) - 1)) if 1 < len(axes) < 4 else ()),
    ]
    yield from (subset for k, subset in enumerate(subsets) if subset and subset not in subsets[:k])


def _numbers(node: Any) -> dict[str, Any]:
    return {path: leaf for path, leaf in leaves(node).items() if np.size(leaf) and not is_labels(leaf)}


def _like(leaf: Any, values: Any) -> Any:
    return sp.csc_array(values) if sp.issparse(leaf) else float(values) if isinstance(leaf, float) else values


def _digits(values: Any) -> int:
    """How long the numbers are to write, which every step must lower."""
    return sum(
        len(repr(abs(cell)).removesuffix(".0")) + (cell not in (0, 1)) + (cell != 0)
        for cell in np.ravel(values).tolist()
    )


def _rounded(values: Any, digits: int) -> Any:
    finite = np.abs(np.ravel(values)[np.isfinite(np.ravel(values))])
    places = digits - 1 - int(np.floor(np.log10(finite.max(initial=0.0) or 1.0)))
    return np.reshape([round(cell, places) + 0.0 for cell in np.ravel(values).tolist()], np.shape(values))


def _rounder(node: Any) -> Iterator[Changes]:
    """Whole arrays: as small integers, without an offset, or to a few digits."""
    for path, leaf in _numbers(node).items():
        values = dense(leaf)
        finite = np.where(np.isfinite(values), values, 0.0)
        unit = 10.0 ** np.floor(np.log10(np.abs(finite).max() or 1.0))
        options = [np.round(values / unit) + 0.0, *(_rounded(values, digits) for digits in (1, 2, 3, 6))]
        if np.ndim(values):
            options.insert(1, np.round(values - np.round(finite[0]), 2) + 0.0)
        for option in options:
            if _digits(option) < _digits(values) and (np.any(option) or np.ndim(values)):
                yield {path: _like(leaf, option)}


def _round_entries(node: Any) -> Iterator[Changes]:
    for path, leaf in _numbers(node).items():
        values = np.array(dense(leaf), dtype=float)
        for index in np.ndindex(values.shape) if values.size <= 36 else ():
            cell = float(values[index])
            options = [0.0] * bool(values.ndim) + [
                float(np.sign(cell)),
                float(_rounded(cell, 1)),
                float(_rounded(cell, 2)),
            ]
            for option in dict.fromkeys(options) if np.isfinite(cell) else ():
                if _digits(option) < _digits(cell):
                    changed = values.copy()
                    changed[index] = option
                    yield {path: _like(leaf, changed)}
