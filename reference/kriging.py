"""Kriging by one Cholesky factor, or by one small system for each target (Cressie, 1993, section 3.4)."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from numba import njit
from scipy.linalg import lapack

from karush.problems.arrays import Array
from karush.problems.covariance import Arithmetic
from karush.problems.kriging import Kriging
from karush.problems.kriging_certificate import ILL_CONDITIONED
from karush.problems.kriging_samples import Samples
from karush.problems.rounding import EPS
from karush.problems.solution import Solution
from karush.problems.threads import factor_threads, threads_in
from karush.problems.triangular import times_lower
from karush.reference.kernel_exp import fast_exp
from karush.reference.run import Run

Kriger = Callable[[Array], tuple[Array, Array]]  # targets -> estimates less the base, variances over C(0)


@njit(cache=True, nogil=True)
def _fill_distances(a: Array, b_by_axis: Array, out: Array) -> None:
    for stack in range(len(a)):
        for i in range(a.shape[1]):
            row = out[stack, i]
            for j in range(len(row)):
                row[j] = 0.0
            for axis in range(a.shape[2]):
                here, there = a[stack, i, axis], b_by_axis[stack, axis]
                for j in range(len(row)):
                    row[j] += (here - there[j]) * (here - there[j])
            for j in range(len(row)):
                row[j] = np.sqrt(row[j])


# Copies, so that one compiled version serves read-only and strided arrays too.
_COMPILED = Arithmetic(lambda a, b, out: _fill_distances(a.copy(), b.mT.copy(), out), fast_exp)


def factored(problem: Kriging, run: Run) -> Solution:
    """Stream the targets in blocks, each of which counts as an iteration."""
    samples, targets = problem.samples, problem.targets
    krige, sound = (partial(_nearest, samples), True) if samples.local else _shared(samples)
    pending = list(samples.blocks(len(targets)))
    estimate, variance = samples.base(targets).copy(), np.ones(len(targets))
    for block, _ in zip(pending, run.steps(len(pending)), strict=False):
        centred, variance[block] = np.concatenate(samples.side_by_side(krige, targets[block]), axis=1)
        estimate[block] += centred
    values = {"estimate": estimate, "variance": samples.covariance.total * np.maximum(variance, 0.0)}
    return (
        run.finish(problem, values) if sound else run.finish(problem, values, "inaccurate", ILL_CONDITIONED)
    )


def whitener(samples: Samples) -> tuple[Array, bool]:
    """L⁻¹, where C = LLᵀ, and whether C is safely positive definite. If need be C gets a tiny nugget."""
    count, nugget = len(samples.sites), 0.0
    while True:
        C = samples.covariance.correlations(samples.sites, samples.sites, _COMPILED)
        C.flat[:: count + 1] += nugget
        with factor_threads(count**3 / 3):
            L, failed = lapack.dpotrf(C.T, lower=1, overwrite_a=1)
            if not failed:
                T = lapack.dtrtri(L, lower=1, overwrite_c=1)[0]
                return T, not nugget and EPS * np.einsum("ij,ij->", T, T) < 1e-3
        nugget = 100 * nugget or count * EPS


@threads_in("slices")
def _shared(samples: Samples) -> tuple[Kriger, bool]:
    """After whitening, simple kriging is a dot product and the unknown mean is a least-squares fit."""
    sites = samples.sites
    T, sound = whitener(samples)
    z, (Q, R) = T @ samples.residuals, np.linalg.qr(T @ samples.drift(sites, sites))
    trend, directions, R_inverse = z @ Q, np.column_stack([z, Q]), np.linalg.inv(R)

    def krige(targets: Array) -> tuple[Array, Array]:
        white = times_lower(T, samples.covariance.correlations(sites, targets, _COMPILED))
        products, explained = (directions.T @ white).T, np.einsum("ij,ij->j", white, white)
        # What simple kriging's weights leave of the mean's terms, which costs variance to make up.
        unmet = samples.drift(sites, targets) @ R_inverse - products[:, 1:]
        return products[:, 0] + unmet @ trend, 1 - explained + np.vecdot(unmet, unmet)

    return krige, sound


def _nearest(samples: Samples, targets: Array) -> tuple[Array, Array]:
    near = samples.nearest(targets)
    sites = samples.sites[near]
    K, sides = samples.matrices(sites, _COMPILED), samples.right_sides(sites, targets[:, None], _COMPILED).mT
    try:
        x = np.linalg.solve(K, sides)
    except np.linalg.LinAlgError:
        x = np.linalg.pinv(K, hermitian=True) @ sides
    weights = x[:, : samples.size, 0]
    return np.vecdot(weights, samples.residuals[near]), 1 - np.vecdot(x[..., 0], sides[..., 0])
