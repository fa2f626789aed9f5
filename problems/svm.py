"""The support vector machine, with a hard or a soft margin."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from karush.problems import arrays, svm_certificate, svm_rays
from karush.problems.arrays import Array
from karush.problems.certificate import Certificate
from karush.problems.convexity import SLACK, psd_matrix
from karush.problems.errors import InputError
from karush.problems.kernels import Kernel
from karush.problems.problem import Shape, Values
from karush.problems.regression import Tabular
from karush.problems.rounding import ROUNDING

KERNELS = ("linear", "poly", "polynomial", "rbf", "precomputed")
_LARGEST_TESTED = 5000


class SVM(Tabular):
    """Minimise ½‖w‖² + C Σ weightsᵢ·max(0, 1 − tᵢ(w·φ(xᵢ) + intercept)), with t = +1 for the greater label.

    C = inf is the hard margin. The kernels are x·z, (gamma·x·z + coef0)^degree and exp(−gamma‖x − z‖²),
    where gamma is by default 1 / features. With "precomputed", X is the Gram matrix.
    """

    y: Array
    C: float
    kernel: str
    gamma: float | None
    degree: int
    coef0: float
    weights: Array | None
    signs: Array  # t
    classes: Array
    upper: Array  # each alpha's upper bound

    def __init__(
        self,
        X: Any,
        y: Any,
        C: float = 1.0,
        *,
        kernel: str = "linear",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 0.0,
        weights: Any = None,
        names: Sequence[str] | None = None,
    ) -> None:
        rows = self._store_features(X, names)
        signs, classes = arrays.two_labels("y", y, rows)
        self._store(
            y=arrays.frozen(classes[(signs > 0).astype(int)]),
            signs=signs,
            classes=classes,
            C=arrays.number("C", C, minimum=0, above=True, infinite=True),
            kernel=arrays.choice("kernel", kernel, KERNELS).replace("polynomial", "poly"),
            gamma=None if gamma is None else arrays.number("gamma", gamma, minimum=0, above=True),
            degree=arrays.count("degree", degree),
            coef0=arrays.number("coef0", coef0),
            weights=arrays.row_weights(weights, rows),
        )
        if math.isfinite(self.C) and not arrays.SMALLEST <= self.C <= arrays.LARGEST:
            raise InputError(f"C must be inf or between 1e-70 and 1e70, not {self.C:g}")
        shares = np.ones(rows) if self.weights is None else self.weights
        self._store(upper=arrays.frozen(np.where(shares > 0, self.C, 0.0) * shares))
        if abs(signs[self.counted].sum()) == len(self.counted):
            where = "" if np.ptp(signs) == 0 else " among the rows whose weights are not zero"
            raise InputError(f"y must hold two classes, but has one{where}")
        self._require_convex()

    def _require_convex(self) -> None:
        rows = len(self.y)
        if self.kernel == "precomputed":
            cells = self.X.data if sp.issparse(self.X) else self.X
            with np.errstate(over="ignore"):
                is_single = np.array_equal(cells, cells.astype(np.float32))
            slack = 4 * math.sqrt(rows) * float(np.finfo(np.float32).eps) if is_single else SLACK
            psd_matrix("X, the precomputed kernel,", self.X, rows, slack)
        if self.kernel != "poly":
            return
        with np.errstate(over="ignore"):
            if not self.space.diagonal.max() <= arrays.LARGEST:
                raise InputError("the polynomial kernel exceeds 1e70: lower gamma or degree, or rescale X")
        if self.coef0 < 0:
            if rows > _LARGEST_TESTED:
                raise InputError("coef0 is negative, so the kernel need not be positive semidefinite")
            psd_matrix(f"the kernel with coef0 = {self.coef0:g}", self.space.gram(np.arange(rows)), rows)

    @cached_property
    def counted(self) -> Array:
        return np.flatnonzero(self.upper)

    @cached_property
    def space(self) -> Kernel:
        X = self.X
        if self.kernel == "precomputed" and (X != X.T).sum():
            X = (X + X.T) / 2
        return Kernel(X, self.kernel, self.gamma or 1 / X.shape[1], self.degree, self.coef0, self.counted)

    @property
    def is_linear(self) -> bool:
        return self.kernel == "linear"

    @property
    def is_hard(self) -> bool:
        return math.isinf(self.C)

    def answer_shapes(self) -> dict[str, Shape]:
        shapes: dict[str, Shape] = {"alpha": (len(self.y),), "intercept": ()}
        return shapes | {"coef": (self.X.shape[1],)} if self.is_linear else shapes

    def required(self) -> tuple[str, ...]:
        return () if self.is_linear else ("alpha",)

    def scores(self, values: Values) -> Array:
        """The decision values less their `level`, which is what they share."""
        if "coef" in values:
            return self.space.rows @ values["coef"]
        return self.space.times(self.signs * values["alpha"])

    def level(self, values: Values) -> float:
        return float(values["intercept"] + self._offset(values))

    def _offset(self, values: Values) -> float:
        return float(self.space.centre @ values["coef"]) if self.is_linear else 0.0

    def level_rounding(self, values: Values) -> float:
        """What an offset in X keeps a stored intercept from holding."""
        if "coef" not in values:
            return 0.0
        return float(ROUNDING / 4 * np.abs(self.space.centre) @ np.abs(values["coef"]))

    def best_levels(self, scores: Array) -> Array:
        """The interval of levels that minimise the loss: a weighted quantile of the hinges' kinks."""
        kinks, positive = (self.signs - scores)[self.counted], self.signs[self.counted] > 0
        if self.is_hard:
            return np.full(2, (kinks[positive].max() + kinks[~positive].min()) / 2)
        order = kinks.argsort()
        upper, positive = self.upper[self.counted[order]], positive[order]
        rising, falling = (upper * ~positive).cumsum(), np.zeros(len(upper))
        (upper * positive)[:0:-1].cumsum(out=falling[-2::-1])
        slopes, flat = rising - falling, 1e-12 * (rising + falling)
        return kinks[order[[(slopes >= -flat).argmax(), (slopes > flat).argmax()]]]

    def squared_norm(self, values: Values, scores: Array) -> float:
        coef = values.get("coef")
        return max(float((self.signs * values["alpha"]) @ scores if coef is None else coef @ coef), 0.0)

    def complete(self, values: Values, scores: Array | None = None) -> Values:
        """Also adds `support`, `margin` and `intercept_interval`, which are reported and never judged."""
        values = dict(values)
        if self.is_linear and "coef" not in values:
            if "alpha" not in values:
                raise InputError("the answer has neither 'alpha' nor 'coef'")
            values["coef"] = self.space.coef(self.signs * values["alpha"])
        scores = self.scores(values) if scores is None else scores
        levels = self.best_levels(scores)
        values["intercept_interval"] = levels - self._offset(values)
        values.setdefault("intercept", float(values["intercept_interval"].sum() / 2))
        norm = math.sqrt(self.squared_norm(values, scores))
        values["margin"] = 1 / norm if norm else math.inf
        if "alpha" in values:
            # Interior-point answers have no exact zeros.
            alpha, beyond = values["alpha"], self.signs * (scores + levels.sum() / 2) - 1
            values["support"] = np.flatnonzero(alpha > alpha.max() * beyond.clip(1e-12, 1e-4))
        return values

    def score_rounding(self, values: Values) -> Array:
        if "coef" in values:
            return ROUNDING * (abs(self.space.rows) @ np.abs(values["coef"]))
        return ROUNDING / 8 * self.space.terms(values["alpha"])

    def loss(self, shortfalls: Array) -> float:
        return 0.0 if self.is_hard else float(self.upper @ np.maximum(shortfalls, 0.0))

    def objective(self, values: Values) -> float:
        if "intercept" not in values or (self.is_linear and "coef" not in values):
            values = self.complete(values)
        scores = self.scores(values)
        shortfalls = 1 - self.signs * (scores + self.level(values))
        # A large C would magnify the rounding of the rows that lie on the margin.
        rounding = 4 * (ROUNDING + self.score_rounding(values)) + self.level_rounding(values)
        return self.squared_norm(values, scores) / 2 + self.loss(shortfalls * (shortfalls > rounding))

    def certify(self, values: Values, tol: float) -> Certificate:
        certificate = svm_certificate.certify_optimal(self, values, tol)
        self.space.let_go()
        return certificate

    def certify_claim(self, status: str, values: Values, tol: float) -> Certificate:
        if status == "infeasible" and self.is_hard:
            return svm_rays.certify_inseparable(self, values, tol)
        return Certificate("refuted", f"called {status}, which this SVM cannot be", tol)

    def decision(self, values: Values, X: Any) -> Array:
        """Decision values. For a precomputed kernel, X is the kernel between new rows and the problem's."""
        values = self.complete(values) if "margin" not in set(values) else values
        rows = self.new_rows(X)
        if not self.is_linear:
            rows = self.space.lift(self.space.centred(rows))
            return self.space.times(self.signs * values["alpha"], rows) + values["intercept"]
        return self.space.centred(rows) @ values["coef"] + self.level(values)

    def predict(self, values: Values, X: Any) -> Array:
        return self.classes[(self.decision(values, X) > 0).astype(int)]

    def remarks(self, values: Values) -> list[str]:
        notes = []
        if "support" in values:
            support = values["support"]
            bounded = np.count_nonzero(values["alpha"][support] >= (1 - 1e-7) * self.upper[support])
            notes.append(f"{len(support)} of {len(self.y)} rows are support vectors, {bounded} at the bound")
        low, high = values.get("intercept_interval", (0.0, 0.0))
        if high - low > 1e-6:
            notes.append(f"the intercept is not unique: any from {low:.10g} to {high:.10g} is optimal")
        return notes
