"""Least squares in a ball by the secular equation (Moré and Sorensen, 1983), and in a cone by slicing it."""

from __future__ import annotations

import math

import numpy as np
from numpy.linalg import norm
from scipy.linalg import lapack

from karush.problems.arrays import Array
from karush.problems.faces import column_lengths, negligible_pivot
from karush.problems.rounding import EPS
from karush.problems.svd import svd
from karush.reference.run import Run


class BallFit:
    """Minimises ‖Ax − b‖ over ‖x‖ ≤ radius, for any b and radius, from one SVD."""

    def __init__(self, A: Array) -> None:
        lengths = column_lengths(A)
        left, values, right = svd(A / lengths)
        kept = values > negligible_pivot(A.shape)  # the rank is judged with the columns' units taken out
        core = (values[kept, None] * right[kept] * lengths * A.any(axis=0)).T
        if kept.any() and lengths.max() > 10 * lengths.min():
            # Jacobi's method keeps the small singular values that mixed units would lose.
            values, self.right, turn, work, *_ = lapack.dgejsv(core, joba=2)
            self.values, turn = values * work[0] / work[1], turn.T
        else:
            self.right, self.values, turn = svd(core)
        self.left = left[:, kept] @ turn.T

    def solve(self, b: Array, radius: float, run: Run) -> tuple[Array, float]:
        """x and the multiplier lam, with (AᵀA + lam·I)x = Aᵀb."""
        pull, squares, lam = self.values * (b @ self.left), self.values**2, 0.0
        if not radius:
            return np.zeros(len(self.right)), math.inf
        x = pull / squares
        # 1/‖x(lam)‖ is concave, so Newton's method rises to the root without passing it.
        for _ in run.steps(200):
            length = math.sqrt(x @ x)
            if run.history:
                misfit = norm(b - self.left @ (self.values * x))
                run.record(objective=0.5 * misfit**2, residual=max(length - radius, 0.0))
            if length <= radius * (1 + 4 * EPS):
                break
            lam += (length / radius - 1) / np.sum((x / length) ** 2 / (squares + lam))
            x = pull / (squares + lam)
        x = self.right @ x
        return x * (radius / norm(x)) if lam else x, lam


def in_cone(A: Array, b: Array, run: Run) -> Array:
    """At each height x[0] the rest lies in a ball, and the best misfit is convex in the height."""
    axis, rest = A[:, 0], A[:, 1:]
    if axis @ b + norm(b @ rest) <= 0:
        return np.zeros(A.shape[1])
    if not rest.any():
        return np.append(axis @ b / (axis @ axis), np.zeros(rest.shape[1]))
    ball = BallFit(rest)
    # The part of the axis that the rest can stand in for is kept apart, where it cannot cancel.
    inside = axis @ ball.left
    outside = axis - ball.left @ inside
    outside -= ball.left @ (outside @ ball.left)
    if norm(outside) <= negligible_pivot(A.shape) * norm(axis):
        outside[:] = 0.0
    low, high, height = 0.0, math.inf, float(norm(b) / norm(A))
    x = np.zeros(A.shape[1])
    for _ in run.steps(400):
        target = b - height * axis
        tail, lam = ball.solve(target, height, Run())
        x = np.append(height, tail)
        unfitted = lam / (ball.values**2 + lam) * (target @ ball.left)
        descent = outside @ target + inside @ unfitted + lam * height
        run.record(objective=0.5 * norm(A @ x - b) ** 2, residual=abs(descent))
        low, high = (height, high) if descent > 0 else (low, height)
        if not descent or low >= high * (1 - 2 * EPS):
            break
        height = 4 * low if high == math.inf else (low + high) / 2 if low else high / 4
    return x
