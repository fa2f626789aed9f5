"""Shrink a failing instance to a few rows of round numbers."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from karush.comparisons.battery.instances import is_labels
from karush.comparisons.battery.parts import below, children, leaves, rebuilt, source
from karush.problems.arrays import dense

Changes = dict[str, Any]
Axis = tuple[str, int]  # of the array at this path
_SECONDS = 30.0


def shrink(start: Any, still_fails: Callable[[Any], bool], tries: int = 600) -> Any:
    """Greedy: take any simpler instance that is valid and still fails, until none does.

    An instance is a problem, or a tuple of arrays. The result depends on the clock only past 30 s.
    """
    best, deadline = start, time.perf_counter() + _SECONDS
    seen = {written := source(start, sketch=True)}
    progressed = True
    while progressed:
        progressed = False
        for simplify in (_plainer, _smaller, _rounder, _round_entries):
            options, position = list(simplify(best)), 0
            while position < len(options) and tries > 0 and time.perf_counter() < deadline:
                candidate = _valid(best, options[position])
                text = written if candidate is None else source(candidate, sketch=True)
                # Rounding an argument away from its default would only lengthen the test.
                if text not in seen and text.count("=") <= written.count("="):
                    seen.add(text)
                    tries -= 1
                    if _fails(still_fails, candidate):
                        best, written, progressed = candidate, text, True
                        options = list(simplify(best))
                        # After a cut the options are other ones, and the largest cuts come first.
                        position *= simplify is not _smaller
                        continue
                position += 1
    return best


def _fails(still_fails: Callable[[Any], bool], candidate: Any) -> bool:
    try:
        return still_fails(candidate)
    except np.linalg.LinAlgError:  # too degenerate to judge, which must not lose the failure already found
        return False


def _valid(node: Any, changes: Changes) -> Any:
    try:
        return rebuilt(node, changes)
    except ValueError:
        return None


def _plainer(node: Any, path: str = "") -> Iterator[Changes]:
    """Switch an option off, make a matrix dense, or leave out one of a list of constraints."""
    inside = children(node) or {}
    parameters = {} if isinstance(node, tuple) or not inside else inspect.signature(type(node)).parameters
    # A matrix of constraints can only go together with its bounds.
    rows = [name for name in ("A", "b", "l", "u") if name in parameters and parameters[name].default is None]
    if "A" in rows and inside["A"] is not None and inside["A"].shape[0]:
        yield {below(path, name): None for name in rows}
    for name, child in inside.items():
        place = below(path, name)
        default = parameters[name].default if parameters else ...
        if sp.issparse(child):
            yield {place: child.toarray()}
        if name == "intercept":  # on by default, yet a feature that the solver may not have
            default = False
        if name not in rows and _is_switched_on(child, default):
            yield {place: default}
        if isinstance(child, tuple) and all(children(item) is not None for item in child):
            yield from ({place: child[:k] + child[k + 1 :]} for k in range(len(child)))
        yield from _plainer(child, place)


def _is_switched_on(value: Any, default: Any) -> bool:
    if default is None:
        return value is not None
    if isinstance(default, str):
        return isinstance(value, float) or (isinstance(value, str) and value != default)
    return isinstance(default, bool | float) and bool(np.any(value != default))


def _smaller(node: Any) -> Iterator[Changes]:
    """Delete halves, then quarters, down to single rows or columns. Axes of one length are cut together."""
    arrays = {path: leaf for path, leaf in leaves(node).items() if np.ndim(leaf)} | dict(_dimensions(node))
    for length in sorted({size for leaf in arrays.values() for size in leaf.shape if size > 1}, reverse=True):
        axes = [
            (path, k) for path, leaf in arrays.items() for k in range(leaf.ndim) if leaf.shape[k] == length
        ]
        for chosen in _linked(axes):
            ends = (_cut(arrays, chosen, np.delete(np.arange(length), k)) for k in (0, length // 2, -1))
            if all(_valid(node, changes) is None for changes in ends):
                continue
            width = length // 2
            while width:
                for first in range(0, length, width):
                    yield _cut(arrays, chosen, np.delete(np.arange(length), slice(first, first + width)))
                width //= 2


def _dimensions(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """A `dim` argument is an axis with no array, so one stands in for it."""
    for name, child in (children(node) or {}).items():
        if name == "dim" and isinstance(child, int):
            yield below(path, name), np.arange(child)
        yield from _dimensions(child, below(path, name))


def _cut(arrays: Changes, axes: list[Axis], kept: Any) -> Changes:
    changes = {path: arrays[path] for path, _ in axes}
    for path, axis in axes:
        changes[path] = changes[path][(slice(None),) * axis + (kept,)]
    return {path: len(cut) if path.split(".")[-1] == "dim" else cut for path, cut in changes.items()}


def _linked(axes: list[Axis]) -> Iterator[list[Axis]]:
    """Equal lengths may be chance, as in a square X, so try the likely subsets too: a few neighbouring
    leading axes, such as a matrix and its right-hand side, and all the others."""
    leading = [axis for axis in axes if axis[1] == 0]
    runs = [leading, *(leading[k : k + size] for size in (1, 2, 3) for k in range(len(leading)))]
    subsets = [axes, *runs, *([axis for axis in axes if axis not in run] for run in runs)]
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
    numbers = _numbers(node)
    for digits in (1, 2):
        rounded = {path: _rounded(dense(leaf), digits) for path, leaf in numbers.items()}
        if sum(map(_digits, rounded.values())) < sum(_digits(dense(leaf)) for leaf in numbers.values()):
            yield {path: _like(numbers[path], values) for path, values in rounded.items()}
    yield from _without_shared_offset(numbers)
    for path, leaf in numbers.items():
        values = dense(leaf)
        finite = np.where(np.isfinite(values), values, 0.0)
        unit = 10.0 ** np.floor(np.log10(np.abs(finite).max() or 1.0))
        options = [np.round(values / unit) + 0.0, *(_rounded(values, digits) for digits in (1, 2, 3, 6))]
        if np.ndim(values):
            options.insert(1, np.round(values - np.round(finite[0]), 2) + 0.0)
        for option in options:
            if _digits(option) < _digits(values) and (np.any(option) or np.ndim(values)):
                yield {path: _like(leaf, option)}


def _without_shared_offset(numbers: Changes) -> Iterator[Changes]:
    """Samples and targets, say, must move to the origin together."""
    tables = {path: leaf for path, leaf in numbers.items() if isinstance(leaf, np.ndarray) and leaf.ndim == 2}
    if len(tables) > 1 and len({table.shape[1] for table in tables.values()}) == 1:
        origin = np.round(next(iter(tables.values()))[0])
        moved = {path: np.round(table - origin, 2) + 0.0 for path, table in tables.items()}
        if sum(map(_digits, moved.values())) < sum(map(_digits, tables.values())):
            yield moved


def _round_entries(node: Any) -> Iterator[Changes]:
    for path, leaf in _numbers(node).items():
        values = np.array(dense(leaf), dtype=float)
        is_symmetric = values.ndim == 2 and np.array_equal(values, values.T)
        for index in np.ndindex(values.shape) if values.size <= 36 else ():
            cell = float(values[index])
            options = [0.0] * bool(values.ndim) + [
                float(np.sign(cell)),
                *(float(_rounded(cell, digits)) for digits in (1, 2, 3)),
            ]
            for option in dict.fromkeys(options) if np.isfinite(cell) else ():
                if _digits(option) < _digits(cell):
                    changed = values.copy()
                    changed[index] = changed[index[::-1] if is_symmetric else index] = option
                    yield {path: _like(leaf, changed)}
