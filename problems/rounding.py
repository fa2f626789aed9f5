"""Arithmetic for telling an error in an answer from an error in measuring it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from karush.problems.arrays import Array, Matrix
from karush.problems.threads import blocks, in_slices

EPS = float(np.finfo(np.float64).eps)
# What a short, stable computation may lose, relative to the summed magnitudes of its terms.
ROUNDING = 16 * EPS
_BLOCK_ENTRIES = 1 << 16


def length(vector: Array) -> float:
    """The Euclidean norm, without the dispatch that is most of its cost on a short vector."""
    return math.sqrt(np.dot(vector, vector))


def across(basis: Array, vector: Array) -> Array:
    """The part of a vector that is orthogonal to these orthonormal rows. Once more removes the rounding."""
    for _ in range(2):
        vector = vector - basis @ vector @ basis
    return vector


def ratio(residual: Any, scale: Any) -> Array:
    """residual / scale, where nothing over nothing is zero and something over nothing is infinite."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(np.equal(residual, 0), 0.0, np.divide(residual, scale))


def accurate_product(A: Matrix, x: Array, *addends: Any) -> Array:
    """A @ x + sum(addends), as if computed in twice the precision and then rounded.

    Each product is split into its double and its exact error (Dekker, 1971). Each row's terms are then
    cut at a common power of two, so that their leading parts add exactly (Rump, Ogita and Oishi, 2008).
    """
    rows = A.shape[0]
    extra = np.empty((rows, len(addends)))
    for k, addend in enumerate(addends):
        extra[:, k] = addend
    if sp.issparse(A):
        A = A.tocoo()
        terms, errors = _exact_products(A.data, x[A.col])
        terms = np.concatenate([terms, extra.ravel()])
        row = np.concatenate([A.row, np.repeat(np.arange(rows), len(addends))])
        high = _leading_parts(terms, np.bincount(row, np.abs(terms), rows)[row])
        low = np.bincount(row, terms - high, rows) + np.bincount(A.row, errors, rows)
        return np.bincount(row, high, rows) + low
    total, height = np.empty(rows), max(1, _BLOCK_ENTRIES // max(1, A.shape[1]))

    def fill(part: slice) -> None:
        for block in blocks(part, height):
            terms, errors = _exact_products(A[block], x)
            terms = np.hstack([terms, extra[block]]) if addends else terms
            high = _leading_parts(terms, np.abs(terms).sum(axis=1, keepdims=True))
            terms -= high
            total[block] = high.sum(axis=1) + (terms.sum(axis=1) + errors.sum(axis=1))

    in_slices(fill, rows, 4 * A.size)
    return total


def _exact_products(a: Array, b: Array) -> tuple[Array, Array]:
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    error = a_high * b_high
    error -= product
    error += a_low * b_high
    a_high *= b_low
    error += a_high
    a_low *= b_low
    error += a_low
    return product, error


def _halves(a: Array) -> tuple[Array, Array]:
    high = a * (2.0**27 + 1)
    high -= high - a
    return high, a - high


def _leading_parts(terms: Array, magnitude: Array) -> Array:
    pivot = np.ldexp(4.0, np.frexp(magnitude)[1])
    high = terms + pivot
    high -= pivot
    return high
