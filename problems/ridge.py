"""Ridge regression, with least squares as its case lam = 0."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from karush.problems import arrays
from karush.problems.penalty import Penalty
from karush.problems.squares import PenalisedSquares


class Ridge(PenalisedSquares):
    """Minimise ½ Σ wᵢ(yᵢ − xᵢ·coef − intercept)² + (lam/2)‖coef‖²."""

    lam: float

    def __init__(
        self,
        X: Any,
        y: Any,
        lam: float,
        *,
        intercept: bool = True,
        weights: Any = None,
        names: Sequence[str] | None = None,
    ) -> None:
        rows = self._store_data(X, intercept, weights, names)
        self._store(y=arrays.vector("y", y, rows, per="row of X"), lam=arrays.number("lam", lam, minimum=0))

    @property
    def penalty(self) -> Penalty:
        return Penalty(0.0, l2=self.lam)
