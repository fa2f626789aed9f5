"""The linear SVM by the method of multipliers, with semismooth Newton steps (Yan and Li, 2020).

With more rows than features the dual is flat in most directions, and SMO crawls. Newton's method in
(coef, level) does not mind that, nor bad scaling.
"""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from karush.problems.arrays import Array, Matrix, dense
from karush.problems.svm_faces import LARGEST_FACE, Face
from karush.problems.threads import factor_threads
from karush.reference.run import Run

_ROUNDS, _STEPS = 30, 50
_DAMPING = 1e-13  # of each column's squared length
_GROWTH = 5  # of σ in each round
_ENOUGH = 1e-8  # a violation of the margins from which the exact finish takes a step or two


@np.errstate(all="ignore")  # the line search may divide by a slope of zero
def newton_multipliers(start: Face, run: Run) -> Array:
    """Approximate alpha, with nearly every row on the right bound.

    Each round takes signed to clip(signed + σ·pulls) at the coef and level that these multipliers reproduce.
    """
    rows, signs, signed = start.space.rows, start.problem.signs, start.signed
    coef, level = np.zeros(rows.shape[1]), 0.0
    sigma = min(start.problem.upper.max(), 1e3 / (start.space.diagonal[start.problem.counted].mean() or 1.0))
    # Where C is huge the gradient is partly rounding, which a step along a flat direction would magnify.
    damping = _DAMPING * (rows * rows).sum(axis=0)
    for _ in range(_ROUNDS):
        units = 1 / np.sqrt(1 / sigma + damping)
        for _ in range(_STEPS):
            aim = signed + sigma * (signs - rows @ coef - level)
            trial, is_free = aim.clip(start.low, start.high), (start.low < aim) & (aim < start.high)
            pull, imbalance = (trial @ rows - coef) / sigma, trial.sum() / sigma
            step = _direction(rows[is_free] * units, pull * units, imbalance)
            if step is None or not np.isfinite(step[1]) or run.seconds_left <= 0:
                return np.abs(signed)
            change, rise = units * step[0], step[1]
            fall = sigma * (rows @ change + rise)
            length = _best_length(start, aim, fall, sigma * coef @ change, sigma * change @ change)
            coef, level = coef + length * change, level + length * rise
            progress = max(np.abs(trial - signed).max(), sigma * _ENOUGH)
            if np.abs(fall).max() * min(length, 1) <= 0.1 * progress:
                break
        trial = (aim - length * fall).clip(start.low, start.high)
        signed, violation = trial, np.abs(trial - signed).max() / sigma
        if violation <= _ENOUGH:
            break
        sigma *= _GROWTH
    return np.abs(signed)


def _direction(free: Matrix, pull: Array, imbalance: float) -> tuple[Array, float] | None:
    """Solve (diag(I, 0) + ZᵀZ)·step = (pull, imbalance), with Z = [free, 1], by the smaller Gram matrix."""
    count, width = free.shape
    if not count:
        return pull, imbalance
    if min(count, width) > LARGEST_FACE:
        return None
    if sp.issparse(free):
        free = sp.csr_array(free)  # one row in COO form, times a vector, would give a scalar
    # The level is eliminated by centring the rows.
    mean = free.mean(axis=0)
    pull = pull - imbalance * mean
    if count >= width:
        gram = dense(free.T @ free) - count * np.outer(mean, mean)
    else:
        gram = dense(free @ free.T)
        gram -= gram.mean(axis=0)
        gram -= gram.mean(axis=1, keepdims=True)
    gram.flat[:: len(gram) + 1] += 1
    with factor_threads(len(gram) ** 3 / 3):
        *_, step, failed = lapack.dposv(gram, pull if count >= width else free @ pull - mean @ pull)
    if count < width:  # Woodbury's identity
        step = pull - (step @ free - step.sum() * mean)
    return None if failed else (step, imbalance / count - mean @ step)


def _best_length(box: Face, aim: Array, fall: Array, slope: float, curvature: float) -> float:
    """Where the derivative along the step, which is piecewise linear and rising, is zero: by Newton's method
    within a bracket."""
    short, long, length = 0.0, np.inf, 1.0
    for _ in range(40):
        moved = aim - length * fall
        trial = moved.clip(box.low, box.high)
        derivative = slope + length * curvature - trial @ fall
        short, long = (length, long) if derivative < 0 else (short, length)
        guess = length - derivative / (curvature + fall @ (fall * (trial == moved)))
        if abs(guess - length) <= 1e-3 * length:
            break
        length = guess if short < guess < min(long, 4 * length) else min((short + long) / 2, 4 * length)
    return length
