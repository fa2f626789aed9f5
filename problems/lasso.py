"""The lasso, with the elastic net and nonnegative least squares as cases."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from karush.problems import arrays
from karush.problems.penalty import Penalty
from karush.problems.squares import PenalisedSquares


class Lasso(PenalisedSquares):
    """Minimise ½ Σ wᵢ(yᵢ − xᵢ·coef − intercept)² + lam‖coef‖₁ + (l2/2)‖coef‖², with coef ≥ 0 if `positive`."""

    lam: float
    l2: float
    positive: bool

    def __init__(
        self,
        X: Any,
        y: Any,
        lam: float,
        *,
        intercept: bool = True,
        weights: Any = None,
        positive: bool = False,
        l2: float = 0.0,
        names: Sequence[str] | None = None,
    ) -> None:
        rows = self._store_data(X, intercept, weights, names)
        self._store(
            y=arrays.vector("y", y, rows, per="row of X"),
            lam=arrays.number("lam", lam, minimum=0),
            l2=arrays.number("l2", l2, minimum=0),
            positive=arrays.flag("positive", positive),
        )

    @property
    def penalty(self) -> Penalty:
        return Penalty(self.lam, self.l2, self.positive)

    @property
    def lam_max(self) -> float:
        """The least lam at which every coefficient is zero."""
        return float(np.abs(Penalty(0.0, positive=self.positive).excess(self.correlations)).max())
