"""Kriging: the unbiased linear estimate of least variance, at each target."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from karush.problems import arrays, kriging_certificate
from karush.problems.arrays import Array
from karush.problems.certificate import TOL, Certificate
from karush.problems.covariance import Covariance, as_covariance
from karush.problems.errors import InputError
from karush.problems.kriging_evidence import gather
from karush.problems.kriging_samples import Mean, Samples, coordinates
from karush.problems.problem import Problem, Shape, Values
from karush.problems.threads import threads_in


class Kriging(Problem):
    """Minimise C(0) − 2w·c + wᵀCw over each target's weights w, which must reproduce an unknown mean.

    `mean` is "constant" (ordinary kriging), "linear" (universal), or known (simple): a number, or a
    function from rows of coordinates to a vector. `neighbors` keeps only the nearest distinct points.
    """

    points: Array
    values: Array
    targets: Array
    covariance: Covariance
    mean: Mean
    neighbors: int | None
    names: tuple[str, ...] | None
    samples: Samples

    def __init__(
        self,
        points: Any,
        values: Any,
        targets: Any,
        covariance: Covariance | Mapping[str, Any],
        *,
        mean: Mean = "constant",
        neighbors: int | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        names = arrays.column_names(points) if names is None else names
        points, covariance = coordinates("points", points), as_covariance(covariance)
        values = arrays.vector("values", values, len(points), per="row of points")
        if covariance.model == "spherical" and points.shape[1] > 3:
            raise InputError(
                f"covariance is spherical, which is valid in up to 3 dimensions, but points has {points.shape[1]}"
            )
        if isinstance(mean, str):
            mean = arrays.choice("mean", mean, ("constant", "linear"))
        elif not callable(mean):
            mean = arrays.number("mean", mean)
        neighbors = None if neighbors is None else arrays.count("neighbors", neighbors)
        self._store(
            points=points,
            values=values,
            covariance=covariance,
            mean=mean,
            neighbors=neighbors,
            names=arrays.names("names", names, points.shape[1]),
            samples=Samples(points, values, covariance, mean, neighbors),
        )
        self._store(targets=self._places("targets", targets))

    def _places(self, name: str, value: Any) -> Array:
        places = coordinates(name, value, self.points.shape[1])
        columns = arrays.column_names(value)
        if columns and self.names and columns != self.names and sorted(columns) == sorted(self.names):
            places = arrays.frozen(places[:, [columns.index(column) for column in self.names]])
        self.samples.require_reachable(name, places)
        return places

    def answer_shapes(self) -> dict[str, Shape]:
        count = len(self.targets)
        return {"estimate": (count,), "variance": (count,), "weights": (count, len(self.points))}

    def required(self) -> tuple[str, ...]:
        return ()  # either of two will do

    def complete(self, values: Values) -> Values:
        if "weights" not in values:
            if "estimate" not in values:
                raise InputError("the answer has no 'estimate' and no 'weights': it needs one of them")
            return values
        samples, weights, filled = self.samples, values["weights"], {}
        if "estimate" not in values:
            filled["estimate"] = samples.base(self.targets) + weights @ samples.row_residuals
        if "variance" not in values:
            filled["variance"] = samples.variance_of(weights, self.targets)
        return {**filled, **values}

    def objective(self, values: Values) -> float:
        """The sum of the variances, which estimates alone do not tell."""
        return float(np.sum(self.complete(values).get("variance", math.nan)))

    def certify(self, values: Values, tol: float) -> Certificate:
        return kriging_certificate.certify(self.samples, self.targets, values, tol)

    def on_request(self) -> Mapping[str, Callable[[], Any]]:
        return {"weights": self._weights}

    def _weights(self) -> Array:
        weights, doubt = self.samples.empty_weights(len(self.targets)), np.empty(len(self.targets))
        with np.errstate(all="ignore"), threads_in("slices"):
            for block, found in gather(self.samples, self.targets, ["weights"], TOL):
                weights[block] = self.samples.shared(found["near"], found["weights"])
                doubt[block] = found["weights_doubt"] / np.abs(found["weights"]).max(axis=1, initial=1.0)
        return _flagged("weights", weights, doubt)

    def predict(self, values: Values, X: Any) -> Array:
        places, samples = self._places("X", X), self.samples
        estimate, doubt = samples.base(places).copy(), np.zeros(len(places))
        with np.errstate(all="ignore"), threads_in("slices"):
            for block, found in gather(samples, places, ["estimate"], TOL):
                estimate[block] += found["estimate"]
                scale = kriging_certificate.estimate_scale(samples, found["estimate"])
                doubt[block] = found["estimate_doubt"] / scale
        return _flagged("predictions", estimate, doubt)


def _flagged(name: str, result: Array, doubt: Array) -> Array:
    """No certificate covers what is computed later, so it warns for itself, and is NaN where nothing is known."""
    if (doubt > TOL).any():
        warnings.warn(f"the {name} are inaccurate: {kriging_certificate.ILL_CONDITIONED}", stacklevel=4)
        result[np.isinf(doubt)] = np.nan
    return result
