"""Small QPs built backwards from a chosen optimum, in integers so that ties are exact."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator as Random

from karush.comparisons.family import Generator, uses
from karush.problems.arrays import Array
from karush.problems.qp import QP


def planted(
    rng: Random,
    *,
    rank: int | None = None,
    rows: int | None = None,
    active: float = 0.5,
    equal: float = 0.2,
    weak: float = 0.0,
) -> tuple[dict[str, Any], Array, Array]:
    """A QP's arguments, an optimal x and its y. `rank` is P's (full by default); `weak` is the share of
    active rows whose multiplier is zero."""
    n = int(rng.integers(2, 6))
    m = int(rng.integers(1, 7)) if rows is None else rows
    factor = rng.integers(-2, 3, (n if rank is None else min(rank, n - 1), n))
    P = factor.T @ factor + (rank is None) * np.eye(n)
    A, x = rng.integers(-3, 4, (m, n)).astype(float), rng.choice([-3.0, -2, -1, 1, 2, 3], n)
    A[~A.any(axis=1), 0] = 1
    if rank is not None:  # a box keeps the set of optima bounded
        A, m = np.vstack([A, np.eye(n)]), m + n
    sides = rng.choice([-1, 1], m) * (rng.random(m) < active)
    y = sides * rng.integers(1, 4, m) * (rng.random(m) >= weak)
    open_ended = (rng.random(m) < 0.5) & (np.arange(m) < m - n * (rank is not None))
    room = np.where(open_ended, np.inf, rng.integers(1, 5, m))
    room[(sides != 0) & (rng.random(m) < equal)] = 0
    l, u = (
        A @ x - np.where(sides < 0, 0, room),
        A @ x + np.where(sides > 0, 0, np.where(sides, room, rng.integers(1, 5, m))),
    )
    if not np.any(q := -P @ x - y @ A):  # the cost would have no scale
        return planted(rng, rank=rank, rows=rows, active=active, equal=equal, weak=weak)
    return {"P": None if rank == 0 else P, "q": q, "A": A, "l": l, "u": u}, x, y.astype(float)


def _build(found: dict[str, Any], rng: Random, features: frozenset[str]) -> QP:
    if uses("sparse", rng, features):
        found = found | {name: sp.csc_array(found[name]) for name in "PA" if found[name] is not None}
    return QP(**found)


def _plain(rng: Random, features: frozenset[str], **shape: Any) -> QP:
    return _build(planted(rng, **shape)[0], rng, features)


def in_units(found: dict[str, Any], variables: Array, rows: Array, cost: float) -> dict[str, Any]:
    """The same problem in x' = x / variables, with its rows and its objective multiplied."""
    return {
        "P": None if found["P"] is None else cost * found["P"] * np.outer(variables, variables),
        "q": cost * variables * found["q"],
        "A": found["A"] * np.outer(rows, variables),
        "l": rows * found["l"],
        "u": rows * found["u"],
    }


def _scaled(rng: Random, features: frozenset[str], *, mixed: int = 0, size: int = 0, cost: int = 0) -> QP:
    found = planted(rng)[0]
    m, n = found["A"].shape
    variables, rows = (
        2.0 ** (rng.integers(-mixed, mixed + 1, n) - size),
        2.0 ** (rng.integers(-mixed, mixed + 1, m) + size),
    )
    return _build(in_units(found, variables, rows, 2.0 ** (cost + 2 * size)), rng, features)


def _repeated_rows(rng: Random, features: frozenset[str]) -> QP:
    found = planted(rng, active=0.8, equal=0.5)[0]
    rows = np.append(np.arange(len(found["l"])), rng.integers(len(found["l"]), size=2))
    return _build(found | {name: found[name][rows] for name in "Alu"}, rng, features)


def _loose_bounds(rng: Random, features: frozenset[str]) -> QP:
    found = planted(rng)[0]
    return _build(
        found | {"l": np.maximum(found["l"], -1e9), "u": np.minimum(found["u"], 1e9)}, rng, features
    )


def _with_row(found: dict[str, Any], row: Array, lower: float, upper: float) -> dict[str, Any]:
    return found | {
        "A": np.vstack([found["A"], row]),
        "l": np.append(found["l"], lower),
        "u": np.append(found["u"], upper),
    }


def _free_rows(rng: Random, features: frozenset[str]) -> QP:
    found, x, _ = planted(rng)
    return _build(_with_row(_with_row(found, 0 * x, -1, 1), x, -np.inf, np.inf), rng, features)


def infeasible(rng: Random, features: frozenset[str]) -> QP:
    """The last row asks for more than a sum of the others allows."""
    found = planted(rng)[0]
    sides = np.where(np.isfinite(found["u"]), 1, -1) * rng.integers(1, 3, len(found["u"]))
    most = sides @ np.where(sides > 0, found["u"], found["l"])
    return _build(_with_row(found, sides @ found["A"], most + rng.choice([1, 1 / 16]), np.inf), rng, features)


def unbounded(rng: Random, features: frozenset[str]) -> QP:
    """A new variable lowers the cost, and only ever loosens the rows."""
    found = planted(rng)[0]
    loosens = np.isinf(found["u"]) * 1.0 - np.isinf(found["l"])
    more = {
        "P": np.pad(found["P"], (0, 1)),
        "q": np.append(found["q"], -1),
        "A": np.column_stack([found["A"], loosens]),
    }
    return _build(found | more, rng, features)


GENERATORS: dict[str, Generator] = {
    "strictly_convex": _plain,
    "unconstrained": partial(_plain, rows=0),
    "already_inside": partial(_plain, active=0.0),
    "equalities": partial(_plain, rows=2, active=1.0, equal=1.0),
    "singular": partial(_plain, rank=2),
    "linear": partial(_plain, rank=0, active=0.7),
    "degenerate": partial(_plain, rows=7, active=0.9, weak=0.4),
    "repeated_rows": _repeated_rows,
    "free_rows": _free_rows,
    "loose_bounds": _loose_bounds,
    "tiny_objective": partial(_scaled, cost=-30),
    "huge_objective": partial(_scaled, cost=30),
    "tiny_scale": partial(_scaled, size=-20),
    "huge_scale": partial(_scaled, size=24),
    "mixed_scales": partial(_scaled, mixed=8),
    "infeasible": infeasible,
    "unbounded": unbounded,
}
