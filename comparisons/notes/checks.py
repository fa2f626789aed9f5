"""The short forms in which the topics state their claims."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from karush.comparisons.derivations.algebra import check_claim, check_identity
from karush.comparisons.derivations.search import Undecided
from karush.comparisons.notes.claim import Claim
from karush.comparisons.solve import solve
from karush.problems.solution import Solution

ROOM = 1e-6  # for a solver's error, in quantities of size one


def solved(problem: Any, method: str | None = None) -> Solution:
    """Certified far inside ROOM, so that a solver's error is never blamed on a claim."""
    if (solution := solve(problem, method, tol=ROOM / 100)).status != "optimal":
        raise Undecided(f"its solution is {solution.status}")
    return solution


def near(a: Any, b: Any, room: float = ROOM) -> bool:
    return bool(np.allclose(a, b, rtol=room, atol=room))


def always(text: str, test: Callable[..., Any], over: Any, instances: int = 20, holds: bool = True) -> Claim:
    return Claim(text, lambda seed: check_claim(test, over, instances=instances, seed=seed), holds)


def sides(
    text: str,
    left: Callable[..., Any],
    relation: str,
    right: Callable[..., Any],
    over: Any,
    instances: int = 20,
) -> Claim:
    return Claim(
        text,
        lambda seed: check_identity(left, right, over, relation=relation, instances=instances, seed=seed),
    )
