"""Smooth convex functions: the user's own, and ready-made ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from karush.problems import arrays
from karush.problems.arrays import Array
from karush.problems.convexity import psd_matrix
from karush.problems.errors import InputError

Rows = tuple[Array, Array]  # a matrix and its right-hand side
MOST_VARIABLES = 5000


def require_room(name: str, dim: int) -> None:
    if dim > MOST_VARIABLES:
        raise InputError(f"{name} has {dim} variables, but dense Hessians allow at most {MOST_VARIABLES}")


def dense_rows(A: Any, b: Any, dim: int | None = None) -> Rows:
    A = arrays.matrix("A", A, empty=dim is not None)
    require_room("A", A.shape[1])
    if dim not in (None, A.shape[1]):
        raise InputError(f"A has {A.shape[1]} columns, but there are {dim} variables")
    return arrays.frozen(arrays.dense(A)), arrays.vector("b", b, A.shape[0], per="row of A")


class Smooth:
    """A twice differentiable convex function of `dim` variables, whose value is +inf outside its domain.

    `cvxpy(x)` builds the same function of a CVXPY variable. `start` is a point inside the domain, which
    is needed only if neither the origin nor the vector of ones is.
    """

    dim: int
    start: Array | None = None
    domain: Rows | None = None  # (G, h) if the domain is known to be Gx < h

    def __init__(
        self,
        value: Callable[[Array], Any],
        gradient: Callable[[Array], Any],
        hessian: Callable[[Array], Any],
        cvxpy: Callable[[Any], Any] | None = None,
        *,
        dim: int | None = None,
        start: Any = None,
    ) -> None:
        self._given = {"value": value, "gradient": gradient, "hessian": hessian}
        for name, function in (self._given | ({} if cvxpy is None else {"cvxpy": cvxpy})).items():
            if not callable(function):
                raise InputError(f"{name} must be a function of x, not {type(function).__name__}")
        self.cvxpy = cvxpy
        self.dim = arrays.count("dim", np.size(start) if dim is None and start is not None else dim)
        require_room("dim", self.dim)
        guesses = [np.zeros(self.dim), np.ones(self.dim)]
        if start is not None:
            guesses = [arrays.vector("start", start, self.dim, per="variable")]
        with np.errstate(all="ignore"):
            inside = next((x for x in guesses if self.is_smooth_at(x)), None)
        if inside is None:
            raise InputError("start must be a point where the value, gradient and Hessian are finite")
        self.start = inside
        psd_matrix("hessian", self.hessian(inside), self.dim)
        self._first_curvature = self.hessian(inside).diagonal()

    def __repr__(self) -> str:
        return f"{type(self).__name__}(dim={self.dim})"

    def _call(self, name: str, x: Array, *shape: int) -> Array:
        result = arrays.as_floats(name, self._given[name](x.copy()))
        if result.size != math.prod(shape):
            raise InputError(f"{name} returned shape {result.shape}, but must return shape {shape}")
        return result.reshape(shape)

    def value(self, x: Array) -> float:
        value = float(self._call("value", x))
        return math.inf if math.isnan(value) else value

    def gradient(self, x: Array) -> Array:
        return self._call("gradient", x, self.dim)

    def hessian(self, x: Array) -> Array:
        return self._call("hessian", x, self.dim, self.dim)

    def is_smooth_at(self, x: Array) -> bool:
        return all(np.isfinite(part(x)).all() for part in (self.value, self.gradient, self.hessian))

    def gradient_terms(self, x: Array, units: Array) -> Array:
        """The magnitudes that are summed to make the gradient, and so set its rounding error."""
        return (
            np.abs(self.gradient(x)) + np.minimum(self.hessian(x).diagonal(), self._first_curvature) * units
        )

    def quadratic(self) -> Quadratic | None:
        """A quadratic whose coefficients have this function's magnitudes, unless `rows` gives them."""
        if self.start is None:
            return None
        return Quadratic(np.diag(self._first_curvature), self.gradient(self.start), self.value(self.start))

    def rows(self) -> Rows | None:
        """Linear functions of x, with the size that each is expected to have."""
        return self.domain


class Quadratic(Smooth):
    """½xᵀPx + qᵀx + r, where P may be None."""

    def __init__(self, P: Any, q: Any, r: float = 0.0) -> None:
        self.q, self.r = arrays.vector("q", q), arrays.number("r", r)
        self.dim = len(self.q)
        require_room("q", self.dim)
        P = None if P is None else arrays.frozen(arrays.dense(psd_matrix("P", P, self.dim)))
        self.P: Array | None = P if P is not None and P.any() else None

    def value(self, x: Array) -> float:
        return float(self.q @ x + (0.0 if self.P is None else 0.5 * x @ self.P @ x) + self.r)

    def gradient(self, x: Array) -> Array:
        return self.q if self.P is None else self.P @ x + self.q

    def hessian(self, x: Array) -> Array:
        return np.zeros((self.dim, self.dim)) if self.P is None else self.P

    def gradient_terms(self, x: Array, units: Array) -> Array:
        return np.abs(self.q)

    def quadratic(self) -> Quadratic:
        return self


class Linear(Quadratic):
    """qᵀx + r."""

    def __init__(self, q: Any, r: float = 0.0) -> None:
        super().__init__(None, q, r)


class NegativeEntropy(Smooth):
    """Σ xᵢ log xᵢ + r, on x ≥ 0."""

    def __init__(self, dim: int, r: float = 0.0) -> None:
        self.dim, self.r = arrays.count("dim", dim), arrays.number("r", r)
        require_room("dim", self.dim)
        self.domain = -np.eye(self.dim), np.zeros(self.dim)

    def value(self, x: Array) -> float:
        return float(x[x > 0] @ np.log(x[x > 0]) + self.r) if x.min() >= 0 else math.inf

    def gradient(self, x: Array) -> Array:
        return np.log(x) + 1

    def hessian(self, x: Array) -> Array:
        return np.diag(1 / x)

    def gradient_terms(self, x: Array, units: Array) -> Array:
        return np.abs(np.log(x)) + 1

    def rows(self) -> Rows:
        return np.eye(self.dim), np.full(self.dim, 1 / self.dim)


class LogSumExp(Smooth):
    """log Σ exp(aᵢ·x + bᵢ), over the rows of A."""

    def __init__(self, A: Any, b: Any) -> None:
        self.A, self.b = dense_rows(A, b)
        self.dim = self.A.shape[1]

    def _shares(self, x: Array) -> Array:
        exponents = self.A @ x + self.b
        weights = np.exp(exponents - exponents.max())
        return weights / weights.sum()

    def value(self, x: Array) -> float:
        return float(np.logaddexp.reduce(self.A @ x + self.b))

    def gradient(self, x: Array) -> Array:
        return self._shares(x) @ self.A

    def hessian(self, x: Array) -> Array:
        shares = self._shares(x)
        centred = self.A - shares @ self.A
        return (centred.T * shares) @ centred

    def gradient_terms(self, x: Array, units: Array) -> Array:
        return self._shares(x) @ np.abs(self.A)

    def rows(self) -> Rows:
        return self.A, np.ones(len(self.b))


class NegativeLogSum(Smooth):
    """−Σ log(bᵢ − aᵢ·x) + r, on Ax < b."""

    def __init__(self, A: Any, b: Any, r: float = 0.0) -> None:
        self.A, self.b = self.domain = dense_rows(A, b)
        self.dim, self.r = self.A.shape[1], arrays.number("r", r)

    def value(self, x: Array) -> float:
        slack = self.b - self.A @ x
        return float(self.r - np.log(slack).sum()) if slack.min() > 0 else math.inf

    def gradient(self, x: Array) -> Array:
        return (1 / (self.b - self.A @ x)) @ self.A

    def hessian(self, x: Array) -> Array:
        scaled = self.A / (self.b - self.A @ x)[:, None]
        return scaled.T @ scaled

    def gradient_terms(self, x: Array, units: Array) -> Array:
        return (1 / (self.b - self.A @ x)) @ np.abs(self.A)
