"""Choose the number of thresholds of an isotonic fit on held-out data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from karush.comparisons.solve import solve
from karush.problems import arrays
from karush.problems.errors import InputError
from karush.problems.isotonic import Isotonic
from karush.problems.result import Grid, Result, View


@dataclass(frozen=True, repr=False)
class KnotChoice(Result):
    """Mean squared errors for each candidate K. `problem` is the whole data at the best one."""

    problem: Isotonic
    candidates: tuple[int, ...]
    train_errors: tuple[float, ...]
    test_errors: tuple[float, ...]
    certified: bool

    @property
    def knots(self) -> int:
        return self.problem.knots

    @property
    def ok(self) -> bool:
        return self.certified

    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("knots", "candidates", "train_errors", "test_errors")}

    def view(self) -> View:
        rows = list(zip(self.candidates, self.train_errors, self.test_errors, strict=True))
        notes = [] if self.certified else ["Some fits were not certified."]
        return View(
            f"K = {self.knots} has the least held-out error", [Grid(("K", "train", "held out"), rows)], notes
        )


def choose_knots(
    x: Any, y: Any, candidates: Sequence[int] | None = None, *, folds: int = 5, seed: int = 0, **options: Any
) -> KnotChoice:
    """Cross-validate each K in `candidates`. The other options are `Isotonic`'s."""
    whole = Isotonic(x, y, knots=2, **options)
    if candidates is None:
        candidates = [
            K for K in (2, 3, 4, 5, 7, 10, 15, 20, 30, 50) if K == 2 or K ** len(whole.directions) <= 500
        ]
    sizes = sorted({arrays.count("candidates", K, minimum=2) for K in candidates})
    counted, folds = np.flatnonzero(whole.row_weights), arrays.count("folds", folds, minimum=2)
    if not sizes or len(counted) < folds:
        raise InputError(f"choosing K needs a candidate, and a row with weight for each of the {folds} folds")
    fold_of = np.full(len(whole.y), -1)
    fold_of[counted] = np.random.default_rng(seed).permutation(len(counted)) % folds
    shares = whole.row_weights / whole.row_weights.sum()
    train, test, certified = np.zeros(len(sizes)), np.zeros(len(sizes)), True
    for k, size in enumerate(sizes):
        for fold in range(folds):
            # Held-out rows stay in with no weight, so that every fold has the same thresholds.
            held = fold_of == fold
            solution = solve(whole.replace(knots=size, weights=shares * ~held))
            squares = shares * (whole.y - solution["fitted"]) ** 2
            train[k] += squares[~held].sum() / (folds - 1)
            test[k] += squares[held].sum()
            certified &= solution.ok
    return KnotChoice(
        whole.replace(knots=sizes[test.argmin()]), tuple(sizes), tuple(train), tuple(test), certified
    )
