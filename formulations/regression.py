"""The weighted squared loss in as few rows as possible, for the regression models."""

from __future__ import annotations

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dgeqrt

from karush.problems.arrays import Array, Matrix, dense
from karush.problems.errors import NotApplicable
from karush.problems.regression import Regression
from karush.problems.threads import factor_threads

_WIDEST_DENSE = 1000  # for sparse data, whose QR factor is dense
_MOST_ENTRIES = 20_000_000


@dataclass(frozen=True)
class Rows:
    """The loss is ½‖y − X·coef − ones·intercept‖². Without an intercept, `ones` is None."""

    X: Matrix
    y: Array
    ones: Array | None

    def residual(self, coef: cp.Expression, intercept: cp.Expression) -> cp.Expression:
        return self.y - self.X @ coef - (0 if self.ones is None else self.ones * intercept)

    def centred(self) -> Rows:
        """The intercept appears only in a triangle's first row, and fits it exactly. The rest is centred."""
        if self.ones is None or sp.issparse(self.X):
            return self
        return Rows(self.X[1:], self.y[1:], None) if len(self.y) > 1 else Rows(0 * self.X, 0 * self.y, None)


_reduced: WeakKeyDictionary[Regression, Rows] = WeakKeyDictionary()  # a problem's models share one QR


def reduced_rows(problem: Regression) -> Rows:
    if problem not in _reduced:
        _reduced[problem] = _triangle(problem)
    return _reduced[problem]


def _triangle(problem: Regression) -> Rows:
    """The triangle of the QR factorisation of √w·[1, X, y], which has the same loss in p + 2 rows."""
    X, (n, p) = problem.X, problem.X.shape
    root = np.ones(n) if problem.weights is None else np.sqrt(problem.weights)
    if sp.issparse(X) and p > _WIDEST_DENSE:
        return Rows(X * root[:, None], root * problem.y, root if problem.intercept else None)
    require_size(min(n, p) * p)
    first = int(problem.intercept)
    # Offsets come off before the factorisation and go back after it, so that they cost no digits.
    anchor = np.append(dense(X[[root.argmax()]]), problem.y[root.argmax()]) * first
    triangle: Matrix = np.empty((0, first + p + 1))
    height = max(4 * p, 2000)
    for start in range(0, n, height):
        rows = slice(start, start + height)
        stack = np.empty((len(triangle) + len(root[rows]), first + p + 1), order="F")
        stack[: len(triangle)], block = triangle, stack[len(triangle) :]
        block[:, :first], block[:, first:-1], block[:, -1] = 1.0, dense(X[rows]), problem.y[rows]
        block[:, first:] -= anchor
        block *= root[rows, None]
        # The recursive QR, which on a tall block is several times as fast as the usual one.
        with factor_threads(stack.size * p):
            triangle = np.triu(dgeqrt(min(32, *stack.shape), stack, overwrite_a=1)[0][: stack.shape[1]])
    triangle[0, first:] += triangle[0, 0] * anchor
    return Rows(triangle[:, first:-1], triangle[:, -1], triangle[:, 0] if first else None)


def intercept_of(problem: Regression) -> cp.Expression:
    return cp.Variable(name="intercept") if problem.intercept else cp.Constant(0.0)


def require_size(entries: int) -> None:
    if entries > _MOST_ENTRIES:
        raise NotApplicable(
            f"the model would hold {entries:,} matrix entries, and the limit is {_MOST_ENTRIES:,}"
        )
