"""Ridge regression by orthogonal factorisations. The normal equations would square the condition number."""

from __future__ import annotations

import math

import numpy as np
import scipy.linalg as la
from numpy.linalg import norm

from karush.problems.arrays import Array
from karush.problems.curvature import Spectrum, can_factor
from karush.problems.design import Design
from karush.problems.errors import NotApplicable
from karush.problems.ridge import Ridge
from karush.problems.rounding import EPS
from karush.problems.solution import Solution
from karush.reference.run import Run

# Past this condition number the SVD takes over: it finds the rank, and its answer is refined.
_WELL_CONDITIONED = 1e4
_LARGE = 2_000_000


def qr(problem: Ridge, run: Run) -> Solution:
    """One QR factorisation and one triangular solve. Large penalised problems try `lsqr` first."""
    design = problem.design
    if not can_factor(design, design.width):
        return lsqr(problem, run)
    # Well conditioned, it converges for less than a factorisation costs. With lam = 0 it need not give
    # the shortest solution.
    if design.X.size > _LARGE and problem.lam > 0:
        trial = lsqr(
            problem, Run(max_iter=min(design.rows, design.width, 240) // 2, time_limit=run.seconds_left)
        )
        if trial.ok:
            return trial
    used = np.flatnonzero(design.norms)
    block, target = design.reduced(used, problem.target)
    wide = len(used) > len(target)
    # Wide data: coef = Aᵀu with (AAᵀ + lam·I)u = y, and a QR of Aᵀ factors that matrix without forming it.
    triangle = _ridge_triangle(block.T if wide else block, None if wide else target, problem.lam)
    size = len(triangle) - (not wide)
    factor = triangle[:size, :size]
    lengths = norm(factor, axis=0)
    limit = min(_WELL_CONDITIONED, 1e10 / design.offset_ratios.max(initial=1.0))
    if not (size and lengths.all() and la.lapack.dtrcon(factor / lengths)[0] * size * limit > 1):
        return _by_svd(problem, run, used, block, target)
    coef = np.zeros(design.width)
    if wide:
        coef[used] = block.T @ la.cho_solve((factor, False), target, check_finite=False)
    else:
        coef[used] = la.solve_triangular(factor, triangle[:size, -1], check_finite=False)
    return run.finish(problem, problem.with_best_intercept(coef))


def _ridge_triangle(block: Array, target: Array | None, lam: float) -> Array:
    """R of the QR factorisation of [√lam·I, 0; block, target]."""
    stacked = block if target is None else np.column_stack([block, target])
    top = np.diag(math.sqrt(lam) * (np.arange(stacked.shape[1]) < block.shape[1]))
    return la.lapack.dtpqrt(0, min(len(top), 64), top, stacked)[0]


def svd(problem: Ridge, run: Run) -> Solution:
    """Shrink each singular direction. Where least squares has many solutions, this gives the shortest."""
    design = problem.design
    if not can_factor(design, design.width):
        raise NotApplicable("the SVD of this sparse X would be dense and too large")
    used = np.flatnonzero(design.norms)
    return _by_svd(problem, run, used, *design.reduced(used, problem.target))


def _by_svd(problem: Ridge, run: Run, used: Array, block: Array, target: Array) -> Solution:
    design = problem.design
    coef = np.zeros(design.width)
    if used.size:
        spectrum = Spectrum(design, used, problem.lam, block)
        coef[used] = spectrum.least_squares(target)
        if spectrum.singular:
            coef[used] = _shortest(coef[used], spectrum)
        for _ in range(2 if spectrum.condition > 100 else 0):  # iterative refinement
            pull = design.accurate_residual(problem.y, coef)[1] - problem.lam * coef
            coef[used] += spectrum.solve(pull[used])
    return run.finish(problem, problem.with_best_intercept(coef))


def _shortest(coef: Array, spectrum: Spectrum) -> Array:
    """Project on the row space, unless the columns' units are so mixed that this would spoil the fit."""
    rows = la.qr(spectrum.basis * spectrum.scale[:, None], mode="economic")[0]
    shortest = rows @ (coef @ rows)
    spoiled = norm((shortest - coef) * spectrum.scale @ spectrum.basis)
    return shortest if spoiled <= 1e3 * EPS * norm(coef * spectrum.scale) else coef


def lsqr(problem: Ridge, run: Run) -> Solution:
    """QR of the Golub-Kahan bidiagonalisation (Paige and Saunders, 1982), which only multiplies by X."""
    design, root = problem.design, math.sqrt(problem.lam)
    # Equal column lengths speed it up, except on wide data, where they would hide the low rank.
    lengths = np.sqrt(design.norms**2 + problem.lam)
    scale = (
        np.where(lengths > 0, lengths, 1.0)
        if design.rows >= design.width
        else np.full(design.width, lengths.max() or 1.0)
    )
    operator = _Stacked(design, root, scale)
    u, beta = _unit(np.concatenate([problem.target, np.zeros(design.width)]))
    v, alpha = _unit(operator.transposed_times(u))
    x, direction, diagonal, residual_norm = np.zeros(design.width), v, alpha, beta
    gradient_norm, negligible = alpha * beta, EPS * beta
    for _ in run.steps(20 * min(design.rows, design.width) + 100):
        run.record(objective=0.5 * residual_norm**2, residual=gradient_norm)
        if gradient_norm <= EPS * residual_norm or residual_norm <= negligible:
            break
        u, beta = _unit(operator.times(v) - alpha * u)
        v, alpha = _unit(operator.transposed_times(u) - beta * v)
        pivot = math.hypot(diagonal, beta)
        cosine, sine = diagonal / pivot, beta / pivot
        x = x + cosine * residual_norm / pivot * direction
        direction = v - sine * alpha / pivot * direction
        diagonal, residual_norm = -cosine * alpha, sine * residual_norm
        gradient_norm = residual_norm * abs(diagonal) / 16
    return run.finish(problem, problem.with_best_intercept(x / scale))


class _Stacked:
    """[A; root·I], with its columns divided by `scale`."""

    def __init__(self, design: Design, root: float, scale: Array) -> None:
        self.design, self.root, self.scale = design, root, scale

    def times(self, x: Array) -> Array:
        return np.concatenate([self.design.times(x / self.scale), self.root * x / self.scale])

    def transposed_times(self, u: Array) -> Array:
        rows = self.design.rows
        return (self.design.correlations(u[:rows]) + self.root * u[rows:]) / self.scale


def _unit(vector: Array) -> tuple[Array, float]:
    length = float(norm(vector))
    return vector / (length or 1.0), length
