"""Check a single algebraic step, an inequality, or any statement about an instance."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from karush.comparisons.certify import checked_tol
from karush.comparisons.derivations.finding import Finding
from karush.comparisons.derivations.search import (
    Features,
    Undecided,
    applied,
    drawn,
    each_quietly,
    nudged,
    search,
    with_factor,
)
from karush.problems import arrays
from karush.problems.arrays import Array

_SIGNS = {"==": None, "<=": 1.0, ">=": -1.0}


def check_identity(
    left: Callable[..., Any],
    right: Callable[..., Any],
    over: Any,
    *,
    relation: str = "==",
    tol: float = 1e-8,
    features: Features = None,
    groups: Iterable[str] | None = None,
    instances: int = 100,
    seed: int = 0,
) -> Finding:
    """Whether `left(instance)` equals `right(instance)`, or is "<=" or ">=" it, entry by entry.

    For an identity in a free point too, take a second argument: both sides get the same random generator.
    """
    sign, tol = _SIGNS[arrays.choice("relation", relation, _SIGNS)], checked_tol(tol)

    def sides(instance: Any) -> list[Array]:
        return [
            arrays.as_floats(name, applied(side, instance, seed))
            for name, side in (("left", left), ("right", right))
        ]

    def test(instance: Any) -> dict[str, str]:
        a, b = sides(instance)
        if a.shape != b.shape and a.size != 1 and b.size != 1:
            return {"identity": f"the left side has shape {a.shape}, and the right side {b.shape}"}
        if np.isnan(a).any() or np.isnan(b).any():
            raise Undecided("a side is NaN")
        a, b = np.broadcast_arrays(a, b)
        excess = np.where(a == b, 0.0, np.abs(a - b) if sign is None else sign * (a - b))
        size = np.nan_to_num(np.maximum(np.abs(a), np.abs(b)), posinf=0.0)
        if np.all(excess <= tol * size) or np.all(excess <= tol * size + _noise(sides, instance, a, b)):
            return {"identity": ""}
        index = np.unravel_index(np.argmax(excess), excess.shape)
        place = f"at {list(map(int, index))} " if excess.size > 1 else ""
        return {"identity": f"{place}the left side is {a[index]:.10g}, and the right side {b[index]:.10g}"}

    claim = "the two sides are equal" if sign is None else f"left {relation} right"
    finding = search(claim, ["identity"], test, drawn(over, features, instances, seed, groups), seed)
    return with_factor(finding, "identity", sides, drawn(over, features, 8, seed, groups), "sides")


def _noise(sides: Callable[[Any], list[Array]], instance: Any, a: Array, b: Array) -> float:
    """What rounding can do to the sides. Where their terms cancel, their own size does not tell."""
    again = [pair for pair in each_quietly(sides, nudged(instance)) if pair[0].size in (1, a.size)]
    moves = np.concatenate([[0.0], *(np.ravel([left - a, right - b]) for left, right in again)])
    return 100 * float(np.abs(moves[np.isfinite(moves)]).max())


def check_claim(
    holds: Callable[..., Any],
    over: Any,
    *,
    features: Features = None,
    groups: Iterable[str] | None = None,
    instances: int = 100,
    seed: int = 0,
) -> Finding:
    """Whether `holds(instance)` is true. It may return None where the claim does not apply."""

    def test(instance: Any) -> dict[str, str | None]:
        outcome = applied(holds, instance, seed)
        return {"claim": None if outcome is None else "" if np.all(outcome) else "it does not hold"}

    return search("the claim holds", ["claim"], test, drawn(over, features, instances, seed, groups), seed)
