"""What the regression families share: X, y, row weights and an unpenalised intercept."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from karush.problems import arrays
from karush.problems.arrays import Array, Matrix
from karush.problems.design import Design
from karush.problems.large_copy import Moments
from karush.problems.problem import Problem, Shape, Values
from karush.problems.rounding import EPS
from karush.problems.threads import threads_in

_FROM_DATA_ALONE = {"design", "_centred", "target", "spread", "correlations"}


class Tabular(Problem):
    """A problem over the rows of X, whose columns may have names."""

    X: Matrix
    names: tuple[str, ...] | None
    _moments: Moments | None

    def _store_features(self, X: Any, names: Sequence[str] | None, order: str = "K") -> int:
        matrix, moments = arrays.measured_matrix("X", X, order=order)
        self._store(X=matrix, _moments=moments)
        given = arrays.column_names(X) if names is None else names
        self._store(names=arrays.names("names", given, self.X.shape[1]))
        return self.X.shape[0]

    def labels(self, name: str) -> tuple[str, ...] | None:
        return self.names if name in ("coef", "coefs") else None

    def coef_name(self, column: int) -> str:
        return f"coef[{column}]" + (f" ({self.names[column]})" if self.names else "")

    def new_rows(self, X: Any) -> Matrix:
        return arrays.new_rows(X, self.X.shape[1], self.names)


class Regression(Tabular):
    y: Array
    intercept: bool
    weights: Array | None

    def _store_data(self, X: Any, intercept: Any, weights: Any, names: Sequence[str] | None) -> int:
        rows = self._store_features(X, names, order="F")  # solvers and certificates work column by column
        self._store(intercept=arrays.flag("intercept", intercept), weights=arrays.row_weights(weights, rows))
        return rows

    @cached_property
    @threads_in("slices")
    def design(self) -> Design:
        return Design(self.X, self.weights, self.intercept, self._moments if self.weights is None else None)

    def replace(self, **changes: Any) -> Self:
        """A new lam keeps the validated data, and what has been worked out from the data alone."""
        if changes.keys() != {"lam"} or "lam" not in vars(self):
            return super().replace(**changes)
        changed = object.__new__(type(self))
        shared, stale = _cached_names(type(self))
        vars(changed).update({name: value for name, value in vars(self).items() if name not in stale})
        changed._store(
            lam=arrays.number("lam", changes["lam"], minimum=0),
            **{name: getattr(self, name) for name in shared},
        )
        return changed

    def answer_shapes(self) -> dict[str, Shape]:
        return {"coef": (self.X.shape[1],), "intercept": ()}

    def best_level(self, coef: Array) -> float:
        """The optimal linear predictor at the mean row, for these coefficients."""
        raise NotImplementedError

    def with_best_intercept(self, coef: Array) -> Values:
        return {"coef": coef, "intercept": float(self.best_level(coef) - self.design.mean @ coef)}

    def complete(self, values: Values) -> Values:
        return values if "intercept" in values else self.with_best_intercept(values["coef"])

    def intercept_error(self, values: Values, level: float) -> tuple[Any, Any]:
        """How far the intercept is from giving this level, less what a double cannot hold; and the rounding.

        The values may be a stack of answers.
        """
        if not self.intercept:
            return values["intercept"], 0.0
        coef, mean = values["coef"], self.design.mean
        error = values["intercept"] + coef @ mean - level
        spacing = 4 * EPS * (abs(level) + np.abs(coef) @ np.abs(mean))
        return np.sign(error) * np.maximum(abs(error) - spacing, 0.0), 16 * spacing

    def intercept_finding(self, error: float) -> tuple[str, str]:
        if self.intercept:
            return "stationarity", f"the intercept is {error:.3g} from the best one for these coefficients"
        return "primal", f"the intercept is {error:.3g}, but the problem has none"

    def predict(self, values: Values, X: Any) -> Array:
        return self.new_rows(X) @ values["coef"] + values["intercept"]

    def remarks(self, values: Values) -> list[str]:
        return [f"{np.count_nonzero(values['coef'])} of {len(values['coef'])} coefficients are not zero"]


@cache
def _cached_names(kind: type) -> tuple[set[str], set[str]]:
    """The cached properties that depend on the data alone, and the rest."""
    names = {name for name in dir(kind) if isinstance(getattr(kind, name, None), cached_property)}
    return names & _FROM_DATA_ALONE, names - _FROM_DATA_ALONE
