"""Ridge regression by QR of the Golub-Kahan bidiagonalisation (Paige and Saunders, 1982).

It solves min ‖B·x − (target, 0)‖ with B = [A; √lam·I] / scale, and only multiplies by X.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg.blas import daxpy

from karush.problems.arrays import Array
from karush.problems.design import Design
from karush.problems.ridge import Ridge
from karush.problems.rounding import EPS, ROUNDING, length
from karush.problems.solution import Solution
from karush.problems.threads import in_slices, threads_in
from karush.reference.column_kernels import bidiagonal_step, columns_of, read_only
from karush.reference.run import Run

_SINGLE_DIGITS = 3e6
_BEYOND_CACHE = 2_000_000  # entries


@threads_in("slices")
def lsqr(problem: Ridge, run: Run, patience: float = math.inf) -> Solution:
    """It gives up once its rate so far says that more than `patience` steps remain."""
    design = problem.design
    basis = _Bidiagonalisation(design, problem.lam, problem.target)
    x, direction, diagonal, residual_norm = np.zeros(design.width), basis.v.copy(), basis.alpha, basis.beta
    gradients, negligible, message = [basis.alpha * basis.beta], EPS * basis.beta, ""
    # The error in x is at most the gradient over BᵀB's least eigenvalue, and the penalty keeps that from zero.
    least_eigenvalue = min(problem.lam * basis.inverse_scale.min() ** 2, 0.1)
    size = least_eigenvalue * min(basis.beta, problem.spread)
    for _ in run.steps(20 * min(design.rows, design.width) + 100):
        run.record(objective=0.5 * residual_norm**2, residual=gradients[-1])
        goal = max(ROUNDING * residual_norm, 0.1 * run.tol * min(size, residual_norm))
        if gradients[-1] <= goal or residual_norm <= negligible:
            break
        if (left := _steps_left(gradients, goal)) > patience:
            message = "it converges too slowly"
            break
        # A product's error counts in proportion to what is left to do (Simoncini and Szyld, 2003). Slow
        # convergence shows a large condition number, which would magnify it.
        if gradients[-1] < _SINGLE_DIGITS * goal and 8 < left < 40:
            basis.coarsen()
        basis.advance()
        pivot = math.hypot(diagonal, basis.beta)
        cosine, sine = diagonal / pivot, basis.beta / pivot
        x = daxpy(direction, x, a=cosine * residual_norm / pivot)
        direction *= -sine * basis.alpha / pivot
        direction += basis.v
        diagonal, residual_norm = -cosine * basis.alpha, sine * residual_norm
        gradients.append(residual_norm * abs(diagonal))
    values = problem.with_best_intercept(x * basis.inverse_scale)
    return run.finish(problem, values, "inaccurate" if message else "optimal", message)


def _steps_left(gradients: list[float], goal: float) -> float:
    """At the rate of the later half of the steps. The first few say too little."""
    if (half := len(gradients) // 2) < 4:
        return 0.0
    fall = math.log(gradients[-1 - half] / gradients[-1]) / half
    return math.log(gradients[-1] / goal) / fall if fall > 0 else math.inf


def _scales(design: Design, lam: float) -> Array:
    """Equal column lengths speed it up. On wide data they would hide the low rank, so only outliers are shortened."""
    lengths = np.sqrt(design.norms**2 + lam)
    if design.rows >= design.width:
        return lengths
    longest, rank = lengths.max(), 9 * design.width // 10
    # A penalty lost in rounding cannot pick the shortest of the exact fits. One scale for all keeps to it unaided.
    is_felt = lam > 1e-7 * longest**2
    return np.maximum(lengths, min(2 * np.partition(lengths, rank)[rank], longest) if is_felt else longest)


class _Bidiagonalisation:
    """Unit vectors with beta·u ← B·v − alpha·u and alpha·v ← Bᵀu − beta·v. u is split as B's rows are."""

    def __init__(self, design: Design, lam: float, target: Array) -> None:
        self._design, self._columns, self._root = design, columns_of(design.stored), math.sqrt(lam)
        lengths = _scales(design, lam)
        self.inverse_scale = 1 / np.where(lengths > 0, lengths, 1.0)
        self._ridge = self._root * self.inverse_scale  # the diagonal of B's lower block
        self._work = self._columns[0] + np.arange(design.width + 1, dtype=np.uint64)  # before each column
        self.v, self._lower = np.zeros((2, design.width))
        self._finish_step(target)

    def coarsen(self) -> None:
        """Go on with X in single precision, where a pass over it waits for memory."""
        design, (starts, rows, entries) = self._design, self._columns
        if entries.dtype != np.float64 or design.sparse or design.weighted or len(entries) < _BEYOND_CACHE:
            return
        if (lengths := design.norms[design.norms > 0]).min() > 1e-20 and lengths.max() < 1e20:
            single = np.empty(len(entries), np.float32)
            in_slices(lambda part: np.copyto(single[part], entries[part]), len(entries), len(entries))
            self._columns = starts, rows, read_only(single)

    def advance(self) -> None:
        self._lower *= -self.alpha
        self._lower += self._ridge * self.v
        self._finish_step(self._product - self.alpha * self._upper)

    def _finish_step(self, upper: Array) -> None:
        design = self._design
        self.beta = math.hypot(length(upper), length(self._lower))
        self._upper = upper * (1 / (self.beta or 1.0))
        self._lower *= 1 / (self.beta or 1.0)
        weighted = design.root * self._upper
        terms = design.shift, self.inverse_scale, self._root, weighted, weighted.sum(), self._lower, self.beta

        def step(part: slice) -> tuple[float, float, Array]:
            product = np.zeros(design.rows)
            begin, end = self._work.searchsorted(np.array([part.start, part.stop], np.uint64))
            squared, shifted = bidiagonal_step(self._columns, begin, end, *terms, self.v, product)
            return squared, shifted, product

        squared, shifted, product = map(
            sum, zip(*in_slices(step, int(self._work[-1]), design.stored.size), strict=True)
        )
        self.alpha: float = math.sqrt(squared)
        self.v *= 1 / (self.alpha or 1.0)
        self._product: Array = design.root * (product - shifted) / (self.alpha or 1.0)
