"""Take a problem apart into its numbers and put it together again: as a problem, as data, or as code."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import numpy as np
import scipy.sparse as sp

from karush.problems.errors import InputError
from karush.problems.problem import Problem


def children(node: Any) -> dict[Any, Any] | None:
    """What a problem, a set, a covariance or a tuple is built from. None for anything else."""
    if isinstance(node, tuple):
        return dict(enumerate(node))
    if hasattr(node, "arguments"):
        return node.arguments()
    if type(node).__module__.startswith("karush.problems."):
        names = inspect.signature(type(node)).parameters
        if all(hasattr(node, name) and not callable(getattr(node, name)) for name in names):
            return {name: getattr(node, name) for name in names}
    return None


def leaves(node: Any, path: str = "") -> dict[str, Any]:
    """The floats and arrays inside, by their dotted paths."""
    if (inside := children(node)) is None:
        return {path: node} if isinstance(node, float | np.ndarray) or sp.issparse(node) else {}
    return {
        key: leaf for name, child in inside.items() for key, leaf in leaves(child, below(path, name)).items()
    }


def rebuilt(node: Any, changes: Mapping[str, Any], path: str = "") -> Any:
    """A validated copy with the parts at these paths replaced."""
    if path in changes:
        return changes[path]
    inside = children(node)
    if inside is None or not any(key.startswith(below(path, "")) for key in changes):
        return node
    made = {name: rebuilt(child, changes, below(path, name)) for name, child in inside.items()}
    return tuple(made.values()) if isinstance(node, tuple) else type(node)(**made)


def below(path: str, name: Any) -> str:
    return f"{path}.{name}" if path else str(name)


def row_count(problem: Any) -> int:
    return max((np.shape(leaf)[0] for leaf in leaves(problem).values() if np.ndim(leaf)), default=0)


def in_single_precision(problem: Problem) -> Problem:
    """The same numbers as float32 arrays, for a solver to read. karush itself goes back to `widened`."""
    narrow = copy.copy(problem)
    arrays = {name: leaf for name, leaf in leaves(problem).items() if np.ndim(leaf) and "." not in name}
    narrow._store(
        widened=problem, **{n: a.astype(np.float32) for n, a in arrays.items() if a.dtype == np.float64}
    )
    return narrow


class NotData(Exception):
    """The problem holds a function, so only its recipe can be written down."""


def encoded(node: Any) -> Any:
    """Strict JSON data."""
    if (inside := children(node)) is not None:
        parts = {str(name): encoded(child) for name, child in inside.items()}
        return (
            {"tuple": list(parts.values())}
            if isinstance(node, tuple)
            else {"class": type(node).__name__, "of": parts}
        )
    if sp.issparse(node):
        return {"sparse": encoded(node.toarray())}
    if isinstance(node, np.ndarray):
        return {"array": [encoded(cell) for cell in node.ravel().tolist()], "shape": node.shape}
    if isinstance(node, float) and not np.isfinite(node):
        return {"float": str(node)}
    if node is None or isinstance(node, bool | int | float | str):
        return node
    raise NotData


def decoded(data: Any, own: type) -> Any:
    """Builds only `own` and the public classes that hold nothing but data."""
    match data:
        case {"class": str(name), "of": dict(parts)}:
            return _public_class(name, own)(**{key: decoded(part, own) for key, part in parts.items()})
        case {"tuple": list(parts)}:
            return tuple(decoded(part, own) for part in parts)
        case {"sparse": array}:
            return sp.csc_array(decoded(array, own))
        case {"array": list(cells), "shape": list(shape)}:
            return np.array([decoded(cell, own) for cell in cells]).reshape(shape)
        case {"float": str(text)}:
            return float(text)
    return data


def _public_class(name: str, own: type) -> Callable[..., Any]:
    if name == own.__name__:
        return own
    for module in ("karush.sets", "karush"):
        found = getattr(import_module(module), name, None)
        if isinstance(found, type) and found.__module__.startswith("karush.problems."):
            return found
    raise InputError(f"it names the class {name!r}, which is no part of a problem")


def _goes_without_saying(value: Any, default: Any) -> bool:
    if isinstance(value, np.ndarray) or sp.issparse(value):
        return default is None and 0 in value.shape
    return not np.ndim(default) and type(value) is type(default) and value == default


def source(node: Any, *, sketch: bool = False) -> str:
    """A Python expression that builds it, given `kr`, `np` and `sp`. A sketch has ... for what is not data."""
    inside = children(node)
    if isinstance(node, tuple):
        return f"({', '.join(source(item, sketch=sketch) for item in node)}{',' * (len(node) == 1)})"
    if inside is not None:
        kind, defaults = type(node), inspect.signature(type(node)).parameters
        shown = [
            f"{name}={source(child, sketch=sketch)}"
            for name, child in inside.items()
            if not _goes_without_saying(child, defaults[name].default)
        ]
        home = "kr.sets." if hasattr(import_module("karush.sets"), kind.__name__) else "kr."
        return f"{home * kind.__module__.startswith('karush.')}{kind.__name__}({', '.join(shown)})"
    if sp.issparse(node):
        return f"sp.csc_array({source(node.toarray())})"
    if isinstance(node, np.ndarray):
        return f"np.zeros({node.shape})" if node.size == 0 else source(node.tolist())
    if isinstance(node, list):
        return f"[{', '.join(map(source, node))}]"
    if isinstance(node, float):
        plain = repr(float(node)).removesuffix(".0").replace("inf", "np.inf") if node else "0"
        return np.format_float_scientific(node, trim="-", exp_digits=1) if plain.endswith("00000") else plain
    return "..." if sketch and not isinstance(node, bool | int | str | None) else repr(encoded(node))
