"""Certify penalised least squares from a subgradient alone, a stack of answers at a time. It never refutes.

Where the objective's curvature is at least H, any subgradient g at x gives ‖x − optimum‖_H ≤ ‖g‖_H⁻¹, and a gap of
at most half that squared. An l2 penalty gives such an H for nothing. Otherwise H is the Gram matrix of the columns
that are in use or nearly so; the rest cannot enter while the fit moves so little.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from karush.problems.arrays import Array
from karush.problems.certificate import KKT, Certificate, Condition
from karush.problems.curvature import Cholesky, can_factor
from karush.problems.penalty import Penalty
from karush.problems.rounding import ROUNDING
from karush.problems.squared_loss import Residuals, SquaredLoss

# As shares of y's spread. Less exact answers are left to Newton's correction, whose estimates are sharp.
_EXACT, _NEAR = 1e-11, 1e-8
_NAMES = (*KKT, "gap", "distance")


class _Errors(NamedTuple):
    """Bounds for each answer."""

    energy: Array  # in the norm of H, which is at least that in the fit
    fit: Array
    coefs: Array  # in any coefficient, times its column's length


def certified_by_curvature(
    data: SquaredLoss, penalty: Penalty, coefs: Array, intercepts: Array, found: Residuals, tol: float
) -> dict[int, Certificate]:
    """The certificates of the rows of `coefs` that pass. The penalty may have a column of lams, one for each."""
    design, norms = data.design, data.design.norms
    if not data.spread or (penalty.positive and coefs.min() < 0):
        return {}
    lengths, magnitudes = np.sqrt(found.squares), data.magnitudes(coefs)
    scales, pull = np.maximum(lengths, data.spread), found.correlations - penalty.l2 * coefs
    is_free = penalty.l2 > 0 and not penalty.positive and not np.any(penalty.lam) and design.is_large
    if is_free:
        chosen = np.arange(design.width)
    else:
        reach = (pull if penalty.positive else np.abs(pull)) + np.multiply.outer(_NEAR * scales, norms)
        chosen = ((coefs != 0) | (reach > penalty.lam)).any(axis=0).nonzero()[0]
    coefs_used, pull = coefs[:, chosen], pull[:, chosen]
    slopes = np.where(coefs_used == 0, penalty.excess(pull), pull - penalty.lam * np.sign(coefs_used))
    # Rounding moves the residual by `drift`, and each correlation by `blur` times its column's length.
    drift = ROUNDING * magnitudes
    blur = drift if found.by_gram else ROUNDING * lengths
    if is_free:
        errors = _by_penalty(data, penalty.l2, slopes, blur, drift)
    elif (by_factor := _by_factor(data, penalty.l2, chosen, slopes, blur, drift, scales)) is None:
        return {}
    else:
        errors = by_factor

    off = data.intercept_error({"coef": coefs, "intercept": intercepts}, data.best_level(coefs))[0]
    level_gaps = 0.5 * design.total * off**2
    objectives = 0.5 * found.squares + level_gaps + penalty.values(coefs_used)
    gaps = 0.5 * errors.energy**2 + level_gaps + found.by_gram * drift * magnitudes
    bounds = objectives - gaps - drift * lengths  # the objective has its rounding too
    sizes = np.maximum(lengths, data.residual_floor)
    *kkt, scale = penalty.residuals(coefs_used, pull, norms[chosen], sizes[:, None])
    stationarity, dual, complementarity = ((each / scale).max(axis=1, initial=0.0) for each in kkt)
    measures = np.array(
        [
            np.zeros(len(coefs)),
            dual,
            np.maximum(stationarity, np.abs(off) * math.sqrt(design.total) / sizes),
            complementarity,
            gaps / objectives,
            np.maximum(errors.fit, errors.coefs) / scales,
        ]
    )
    passes = (measures <= tol).all(axis=0) & (is_free | (errors.fit + blur <= _NEAR * scales))
    return {
        k: Certificate.judge(
            [
                Condition(name, value, 0.0, "")
                for name, value in zip(_NAMES, measures[:, k].tolist(), strict=True)
            ],
            tol,
            objectives[k],
            bounds[k],
        )
        for k in (passes & (data.intercept | (off == 0))).nonzero()[0].tolist()
    }


def _by_penalty(data: SquaredLoss, l2: float, slopes: Array, blur: Array, drift: Array) -> _Errors:
    """H is AᵀA + l2·I, of which only the second term is known."""
    design, root = data.design, math.sqrt(l2)
    slope = np.linalg.norm(slopes, axis=1) + blur * np.linalg.norm(design.raw_norms)
    coefs = design.norms.max() * (slope / l2 + drift / (2 * root))
    return _Errors(slope / root + drift, slope / (2 * root) + drift, coefs)


def _by_factor(
    data: SquaredLoss, l2: float, chosen: Array, slopes: Array, blur: Array, drift: Array, scales: Array
) -> _Errors | None:
    """Through the inverse of H's Cholesky factor, where that costs less than the passes over X that it spares."""
    design, size = data.design, len(chosen)
    norms = design.norms[chosen]
    if not size:
        return _Errors(drift, drift, 0 * drift)
    is_cheap = size <= design.rows and size**3 <= 30 * len(slopes) * design.X.size + 1e5
    is_exact = (np.abs(slopes) <= np.multiply.outer(_EXACT * scales, norms)).all(axis=1)
    if not (is_cheap and is_exact.any() and norms.all() and can_factor(design, size)):
        return None
    try:
        upper = Cholesky(design, chosen, l2).upper()
    except np.linalg.LinAlgError:
        return None
    inverse = lapack.dtrtri(upper)[0]
    softness = np.sqrt(np.vecdot(inverse, inverse))  # the roots of H⁻¹'s diagonal
    if not softness @ norms < 1e6:  # or H's own rounding would count
        return None
    white = slopes @ inverse
    energy = np.sqrt(np.vecdot(white, white)) + blur * (softness @ design.raw_norms[chosen]) + drift
    return _Errors(energy, energy, energy * (softness * norms).max())
