"""The whole piecewise-linear path of the lasso, or of plain least angle regression."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import norm

from karush.problems import arrays
from karush.problems.arrays import Array
from karush.problems.certificate import Certificate
from karush.problems.errors import InputError
from karush.problems.lars_certificate import certify_path
from karush.problems.lasso import Lasso
from karush.problems.penalty import Penalty
from karush.problems.problem import Shape, Values
from karush.problems.squared_loss import SquaredLoss


class LarsPath(SquaredLoss):
    """The answer is `lams`, falling from ‖Xᵀy‖∞ to zero, and `coefs`: one row per knot, linear between.

    With `lasso`, every point on the path solves the lasso. Without it no feature ever leaves. The
    objective is that of the path's end, which is least squares.
    """

    lasso: bool
    positive: bool

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        lasso: bool = True,
        intercept: bool = True,
        positive: bool = False,
        names: Sequence[str] | None = None,
    ) -> None:
        rows = self._store_data(X, intercept, None, names)
        self._store(
            y=arrays.vector("y", y, rows, per="row of X"),
            lasso=arrays.flag("lasso", lasso),
            positive=arrays.flag("positive", positive),
        )
        if self.positive and not self.lasso:
            raise InputError(
                "positive needs lasso=True: plain LAR has no drop step to keep a coefficient's sign"
            )

    def at(self, lam: float) -> Lasso:
        return Lasso(self.X, self.y, lam, intercept=self.intercept, positive=self.positive, names=self.names)

    def answer_shapes(self) -> dict[str, Shape]:
        return {"coefs": (None, self.X.shape[1]), "lams": (None,), "intercepts": (None,)}

    def complete(self, values: Values) -> Values:
        coefs = values["coefs"]
        if not len(coefs):
            raise InputError("coefs has no knots")
        for name in ("lams", "intercepts"):
            if name in values and len(values[name]) != len(coefs):
                raise InputError(f"{name} has {len(values[name])} entries, but coefs has {len(coefs)} knots")
        lams = values.get("lams")
        if lams is None:  # on the path, lam is the largest correlation
            correlations = self.design.correlations(self.target[:, None] - self.design.times(coefs.T))
            lams = np.abs(Penalty(0.0, positive=self.positive).excess(correlations)).max(axis=0)
        intercepts = values.get("intercepts", self.best_level(coefs) - coefs @ self.design.mean)
        return {"lams": lams, "coefs": coefs, "intercepts": intercepts}

    def objective(self, values: Values) -> float:
        return 0.5 * float(norm(self.target - self.design.times(values["coefs"][-1]))) ** 2

    def predict(self, values: Values, X: Any) -> Array:
        """One column for each knot."""
        return self.new_rows(X) @ values["coefs"].T + values["intercepts"]

    def remarks(self, values: Values) -> list[str]:
        moving = (values["coefs"] != 0) | np.roll(values["coefs"] != 0, -1, axis=0)
        changes = np.diff(moving[:-1].astype(int), axis=0, prepend=0)
        moves = [
            f"{'+' if changes[k, j] > 0 else '−'}{self.names[j] if self.names else j}"
            for k, j in np.argwhere(changes)
        ]
        return (
            [f"features enter (+) and leave (−): {' '.join(moves[:60])}{' …' * (len(moves) > 60)}"]
            if moves
            else []
        )

    def certify(self, values: Values, tol: float) -> Certificate:
        return certify_path(self, values, tol, lasso=self.lasso, positive=self.positive)
