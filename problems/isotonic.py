"""Isotonic regression: a free value for each distinct x, or a piecewise-linear fit on thresholds."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from karush.problems import arrays
from karush.problems.arrays import Array, Matrix
from karush.problems.certificate import Certificate
from karush.problems.errors import InputError
from karush.problems.isotonic_blocks import in_blocks
from karush.problems.isotonic_certificate import certify_isotonic
from karush.problems.isotonic_grid import Grid
from karush.problems.isotonic_ties import Ties
from karush.problems.problem import Problem, Shape, Values
from karush.problems.qp import QP


class Isotonic(Problem):
    """Minimise ½ Σ wᵢ(yᵢ − fittedᵢ)² over monotone fits.

    Without `knots`, each distinct x has a free level. `knots=K` spaces K thresholds evenly over x, or
    `knots` lists them; the fit is linear between them and constant beyond. If x has several columns,
    the levels form a grid that is monotone along every axis, and `knots` and `increasing` may be given
    for each column.
    """

    x: Array
    y: Array
    weights: Array | None
    increasing: bool | tuple[bool, ...]
    knots: Any
    names: tuple[str, ...] | None
    grid: Grid | None
    directions: tuple[float, ...]

    def __init__(
        self,
        x: Any,
        y: Any,
        *,
        weights: Any = None,
        increasing: bool | Sequence[bool] = True,
        knots: Any = None,
        names: Sequence[str] | None = None,
    ) -> None:
        several = np.ndim(x) == 2 and np.shape(x)[1] > 1
        points = arrays.dense(arrays.matrix("x", x)) if several else arrays.vector("x", x)
        axes = points.shape[1] if several else 1
        if several and knots is None:
            raise InputError(
                f"x has {axes} columns, so knots is needed: the levels form a grid of K^{axes} values"
            )
        flags = tuple(arrays.flag("increasing", flag) for flag in np.ravel(increasing).tolist())
        if len(flags) not in (1, axes):
            raise InputError(f"increasing has {len(flags)} entries, but x has {axes} columns")
        grid = None if knots is None else Grid.over(points.reshape(len(points), -1), knots)
        self._store(
            x=points,
            y=arrays.vector("y", y, len(points), per="row of x"),
            weights=arrays.row_weights(weights, len(points), per="row of x"),
            increasing=flags[0] if len(flags) == 1 else flags,
            directions=tuple(2.0 * flag - 1 for flag in flags * (axes // len(flags))),
            knots=None if grid is None else grid.knots,
            grid=grid,
            names=arrays.names("names", arrays.column_names(x) if names is None else names, axes),
        )

    @cached_property
    def ties(self) -> Ties:
        return Ties(self.x)

    @property
    def thresholds(self) -> Any:
        """The x of each level: one array, or one for each column of x."""
        if self.grid is None:
            return self.ties.first(self.x)
        return self.grid.axes if self.x.ndim == 2 else self.grid.axes[0]

    @property
    def level_shape(self) -> tuple[int, ...]:
        return (self.ties.count,) if self.grid is None else self.grid.shape

    @cached_property
    def row_weights(self) -> Array:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    @cached_property
    def interpolation(self) -> Matrix:
        """fitted = interpolation @ levels, with the levels flattened."""
        if self.grid is not None:
            return self.grid.interpolation(self.x)
        rows = len(self.y)
        groups = self.ties.spread(np.arange(self.ties.count))
        return sp.csr_array((np.ones(rows), groups, np.arange(rows + 1)))

    @cached_property
    def span(self) -> tuple[float, float]:
        """The least y that counts, and the range."""
        counted = self.y if self.weights is None else self.y[self.weights > 0]
        return (least := float(counted.min())), float(counted.max()) - least

    @cached_property
    def program(self) -> QP:
        """The problem with knots as a QP in `standard` levels."""
        assert self.grid is not None
        total = len(self.y) if self.weights is None else self.weights.sum()

        def terms(rows: slice) -> tuple[Matrix, Array]:
            B = self.interpolation[rows]
            shares = (1.0 if self.weights is None else self.weights[rows].repeat(np.diff(B.indptr))) / total
            weighted = sp.csr_array((B.data * shares, B.indices, B.indptr), shape=B.shape).T.tocsr()
            return weighted @ B, weighted @ self.standard(self.y[rows])

        # Each block's terms are as large as P, so a block must have many rows for each level.
        parts = in_blocks(terms, len(self.y), 20, least=64 * self.interpolation.shape[1])
        P, pull = (sum(each[1:], each[0]) for each in zip(*parts, strict=True))
        return QP((P + P.T) / 2, -pull, self.grid.rises(self.directions), l=0)

    def standard(self, values: Array) -> Array:
        """In units that put y between 1 and 2, where no offset hides an error and no level is near zero."""
        return (values - self.span[0]) / (self.span[1] or abs(self.span[0]) or 1.0) + 1

    def original(self, standard: Array) -> Array:
        return (standard - 1) * self.span[1] + self.span[0]

    def fit_of(self, levels: Array) -> Array:
        if self.grid is None:
            return self.ties.spread(levels)
        return self.interpolation @ (levels.ravel() - self.span[0]) + self.span[0]

    def answer_shapes(self) -> dict[str, Shape]:
        return {"fitted": self.y.shape, "levels": self.level_shape}

    def required(self) -> tuple[str, ...]:
        return ()

    def complete(self, values: Values) -> Values:
        if "fitted" in values:
            return values
        if "levels" not in values:
            raise InputError("the answer has no 'fitted' and no 'levels'")
        return {"fitted": self.fit_of(values["levels"]), **values}

    def objective(self, values: Values) -> float:
        residual = self.y - values["fitted"]
        pulls = residual if self.weights is None else self.weights * residual
        return 0.5 * float(np.einsum("i,i", pulls, residual))  # BLAS's threads would go on spinning

    def certify(self, values: Values, tol: float) -> Certificate:
        return certify_isotonic(self, values, tol)

    def predict(self, values: Values, X: Any) -> Array:
        """Linear between the levels, and constant beyond them."""
        points = (
            arrays.vector("x", np.atleast_1d(X))
            if self.x.ndim == 1
            else arrays.new_rows(X, self.x.shape[1], self.names)
        )
        if self.grid is None:
            return np.interp(points, self.thresholds, values["levels"])
        return self.grid.interpolation(arrays.dense(points)) @ values["levels"].ravel()

    def remarks(self, values: Values) -> list[str]:
        if self.grid is None:
            return [
                f"{len(np.unique(values['fitted']))} distinct fitted values on {self.ties.count} distinct x"
            ]
        return [f"thresholds: {np.array2string(axis, precision=6, threshold=20)}" for axis in self.grid.axes]
