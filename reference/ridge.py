"""Ridge regression by orthogonal factorisations. The plain normal equations would square the condition number."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
import scipy.linalg as la
from numpy.linalg import norm

from karush.problems.arrays import Array
from karush.problems.curvature import Cholesky, ScaledCholesky, Spectrum, can_factor
from karush.problems.errors import NotApplicable
from karush.problems.gram import gram_of
from karush.problems.ridge import Ridge
from karush.problems.rounding import EPS
from karush.problems.solution import Solution
from karush.problems.threads import factor_threads, threads_in
from karush.reference.lsqr import lsqr
from karush.reference.run import Run

# Past this condition number the SVD takes over: it finds the rank, and its answer is refined.
_WELL_CONDITIONED = 1e4
_FEWEST_PASSES = 40  # that LSQR needs, even on well-conditioned data


@threads_in("slices")
def qr(problem: Ridge, run: Run) -> Solution:
    """One QR factorisation and one triangular solve. Large, well-conditioned problems have cheaper ways to R."""
    design = problem.design
    if not can_factor(design, design.width):
        return lsqr(problem, run)
    if design.is_large and design.norms.any():
        # LSQR may take the passes that factoring would cost. With lam = 0 it need not give the shortest solution.
        passes = min(design.rows, design.width) // (2 if design.sparse else 20)
        brief = replace(run, max_iter=2 * passes if run.max_iter is None else min(2 * passes, run.max_iter))
        if problem.lam > 0 and passes >= _FEWEST_PASSES and (trial := lsqr(problem, brief, passes)).ok:
            return trial
        with suppress(la.LinAlgError):
            by_gram = _by_rows if np.count_nonzero(design.norms) > design.rows else _by_columns
            return run.finish(problem, problem.with_best_intercept(by_gram(problem)))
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


def _by_columns(problem: Ridge) -> Array:
    """R from the Gram matrix, and a step on the true residual (Björck's corrected seminormal equations, 1987).

    The step shrinks the error by ε·condition², so this is as accurate as QR while that is small.
    """
    design = problem.design
    used, coef = np.flatnonzero(design.norms), np.zeros(design.width)
    factor = Cholesky(design, used, problem.lam)
    _require_digits(problem, factor.condition)
    coef[used] = factor.solve(problem.correlations[used])
    pull = design.correlations(problem.target - design.times(coef)) - problem.lam * coef
    coef[used] += factor.solve(pull[used])
    return coef


def _by_rows(problem: Ridge) -> Array:
    """The same for wide data, where coef = Aᵀu with (AAᵀ + lam·I)u = target."""
    design, root = problem.design, problem.design.root
    products = gram_of(design.stored.T, None, np.arange(design.rows), np.zeros(design.rows))
    if design.intercept:
        # Centring leaves `root` a null direction, in which the target has no part. It gets a typical eigenvalue.
        typical = design.norms @ design.norms / (design.rows * design.total)
        means = design.stored @ design.shift - (design.shift @ design.shift + typical) / 2
        products -= np.add.outer(means, means)
    if design.weighted:
        products *= np.outer(root, root)
    squares = products.diagonal() + problem.lam
    counted = np.sort(squares[design.weights > 0])
    # A row that dwarfs the rest would not show in the condition number, which is that of rows of one length.
    if not squares.min() > 0 or counted[-1] > 1e4 * counted[(len(counted) - 1) // 2]:
        raise la.LinAlgError("the rows are too uneven")
    factor = ScaledCholesky(products, np.sqrt(squares))
    _require_digits(problem, factor.condition)
    dual = factor.solve(problem.target)
    coef = design.correlations(dual)
    step = design.correlations(factor.solve(problem.target - design.times(coef) - problem.lam * dual))
    if norm(design.norms * step) > 1e-9 * norm(design.norms * coef):
        raise la.LinAlgError("one step cannot mend so large an error")
    return np.where(design.norms > 0, coef + step, 0.0)


def _require_digits(problem: Ridge, condition: float) -> None:
    if condition > min(_WELL_CONDITIONED / 10, 1e10 / problem.design.offset_ratios.max()):
        raise la.LinAlgError("the Gram matrix has lost too many digits")


def _ridge_triangle(block: Array, target: Array | None, lam: float) -> Array:
    """R of the QR factorisation of [√lam·I, 0; block, target]."""
    stacked = block if target is None else np.column_stack([block, target])
    top = np.diag(math.sqrt(lam) * (np.arange(stacked.shape[1]) < block.shape[1]))
    with factor_threads(stacked.size * len(top)):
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
