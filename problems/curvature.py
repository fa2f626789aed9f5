"""Solve with AᵀA + l2·I on some columns of a design, however singular or large it is."""

from __future__ import annotations

import contextlib
import math

import numpy as np
import scipy.linalg as la
from scipy.sparse.linalg import LinearOperator, cg

from karush.problems.arrays import Array
from karush.problems.design import Design
from karush.problems.rounding import EPS, ROUNDING, length
from karush.problems.svd import svd
from karush.problems.threads import factor_threads, threads_in

_DENSE_ENTRIES = 30_000_000


class Curvature:
    """Works on columns scaled to unit length, so that their units do not count as ill-conditioning."""

    scale: Array
    condition: float = 1.0  # 1 / the least singular value that is not rounding
    singular: bool = False
    noise: Array | float = 0.0  # in the gradient, below which an iteration need not go

    @property
    def is_factored(self) -> bool:
        """Whether `solve` is cheap, and applies a true inverse with digits to spare."""
        return not self.singular and self.condition < 1e5

    def solve(self, gradient: Array) -> Array:
        raise NotImplementedError

    def row_space(self) -> Array:
        """Of one that is singular: orthonormal rows, in scaled coordinates."""
        raise NotImplementedError


def curvature(design: Design, chosen: Array, l2: float) -> Curvature:
    """The cheapest factorisation that is accurate here."""
    size = len(chosen)
    if not can_factor(design, size):
        return Iterative(design, chosen, l2)
    with contextlib.suppress(la.LinAlgError):
        if size <= design.rows or (l2 > 0 and size <= max(200, 1.5 * design.rows)):
            return Cholesky(design, chosen, l2)
        if l2 > 0:
            return Woodbury(design, chosen, l2)
        if size > 1.5 * design.rows > 75:
            return Underdetermined(design, chosen)
    return Spectrum(design, chosen, l2, design.reduced(chosen, np.zeros(design.rows))[0])


def quick_solve(design: Design, chosen: Array, l2: float, gradient: Array, noise: Array) -> Array | None:
    """On sparse columns, by conjugate gradients if they get there in half the time that factoring would take."""
    if not (design.sparse and can_factor(design, size := len(chosen))):
        return None
    entries = float(np.diff(design.stored.indptr)[chosen].sum())
    # In nanoseconds, roughly. Only their ratio counts.
    factoring = size**3 / 70 + 8 * size**2 + 12 * entries**2 / design.rows + 10 * entries
    steps = int(factoring / 2 / (1.5 * entries + 2 * design.rows + 5e4))
    if steps < 15:
        return None
    system = Iterative(design, chosen, l2)
    system.noise = noise
    step, unfinished = system.iterate(gradient / system.scale, np.zeros(size), steps)
    # A long step shows a weak direction, and only a factorisation can tell how weak.
    is_sound = not unfinished and length(step) <= 1e3 * length(gradient / system.scale)
    return step / system.scale if is_sound else None


def can_factor(design: Design, size: int) -> bool:
    """Whether dense factors for this many columns are small, or no larger than the data."""
    return not design.sparse or (
        min(size, design.rows) <= 1500 and size * min(size, design.rows) <= _DENSE_ENTRIES
    )


def _cholesky(symmetric: Array) -> Array:
    """In place, with the factor in the lower triangle."""
    with factor_threads(len(symmetric) ** 3 / 3):
        factor, failed = la.lapack.dpotrf(symmetric.T, lower=True, clean=False, overwrite_a=True)
    if failed:
        raise la.LinAlgError("the matrix is not positive definite")
    return factor


class ScaledCholesky(Curvature):
    """Factors `gram` in place, with scale² for its diagonal."""

    def __init__(self, gram: Array, scale: Array) -> None:
        self.scale = scale
        gram /= self.scale
        gram /= self.scale[:, None]
        gram.flat[:: len(gram) + 1] = 1.0
        self._factor = _cholesky(gram)
        least_eigenvalue = la.lapack.dpocon(self._factor, 1.0, uplo="L")[0]
        if not least_eigenvalue > 1e-9:
            raise la.LinAlgError("the Gram matrix has lost too many digits")
        self.condition = least_eigenvalue**-0.5

    def solve(self, gradient: Array) -> Array:
        return la.lapack.dpotrs(self._factor, gradient / self.scale, lower=True)[0] / self.scale

    def upper(self) -> Array:
        """R, with RᵀR the matrix."""
        return np.triu(self._factor.T) * self.scale


class Cholesky(ScaledCholesky):
    def __init__(self, design: Design, chosen: Array, l2: float) -> None:
        super().__init__(design.gram(chosen), np.sqrt(design.norms[chosen] ** 2 + l2))


class Woodbury(Curvature):
    """For more columns than rows: factor AAᵀ + l2·I, and refine."""

    def __init__(self, design: Design, chosen: Array, l2: float) -> None:
        self.scale = np.sqrt(design.norms[chosen] ** 2 + l2)
        self.condition = self.scale.max() / math.sqrt(l2)
        if self.scale @ self.scale > 1e9 * l2:
            raise la.LinAlgError("dividing by l2 would lose too many digits")
        self._block, self._l2 = design.columns(chosen), l2
        with threads_in("numpy"):
            products = self._block @ self._block.T
        self._factor = _cholesky(products + l2 * np.eye(design.rows))

    def solve(self, gradient: Array) -> Array:
        block, step = self._block, np.zeros(len(gradient))
        for repeat in range(3):
            left = gradient - block @ step @ block - self._l2 * step if repeat else gradient
            step += (left - la.lapack.dpotrs(self._factor, block @ left, lower=True)[0] @ block) / self._l2
        return step


class Underdetermined(Curvature):
    """For more columns than rows and no l2. If the rows are far from dependent, AAᵀ gives the shortest step."""

    singular = True

    def __init__(self, design: Design, chosen: Array) -> None:
        self.scale, self._rank = design.norms[chosen], design.rows - design.intercept
        self._block = design.columns(chosen) / self.scale
        with threads_in("numpy"):
            products = self._block @ self._block.T
        if design.intercept:  # centring took this one direction away
            products += np.outer(design.root, design.root / design.total)
        largest = np.abs(products).sum(axis=0).max()
        self._factor = _cholesky(products)
        least_eigenvalue = la.lapack.dpocon(self._factor, 1.0, uplo="L")[0]
        if not least_eigenvalue > 1e-4 * largest or design.offset_ratios[chosen].max() > 1e6:
            raise la.LinAlgError("the rows are too nearly dependent")
        self.condition = max(least_eigenvalue**-0.5, 1.0)

    def solve(self, gradient: Array) -> Array:
        along = self._block @ (gradient / self.scale)
        for _ in range(2):
            along = la.lapack.dpotrs(self._factor, along, lower=True)[0]
        return along @ self._block / self.scale

    def row_space(self) -> Array:
        spanning = self._block[: self._rank]  # the last row of centred data is a combination of the others
        return la.qr(spanning.T, mode="economic", check_finite=False)[0].T


class Spectrum(Curvature):
    """The SVD of `block`: the chosen columns, or any matrix with the same inner products."""

    def __init__(self, design: Design, chosen: Array, l2: float, block: Array) -> None:
        rows, size = block.shape
        # Stacking √l2·I under a very wide block would cost size³. Its effect on the spectrum is known
        # instead, provided that the columns keep their units.
        self._ridge = l2 if size > max(rows, 500) else 0.0
        self.scale = np.ones(size) if self._ridge else np.sqrt(design.norms[chosen] ** 2 + l2)
        if l2 > 0 and not self._ridge:
            block = np.vstack([block, math.sqrt(l2) * np.eye(size)])
        left, values, right = _thin_svd(block / self.scale)
        # A direction is null if rounding the data, offsets included, could account for its length.
        noise = EPS * (4 * np.abs(right) @ (design.raw_norms[chosen] / self.scale) + 8 * values[0])
        kept = values > noise
        self._left, self._values, self.basis = left[:rows, kept], values[kept], right[kept].T
        self.singular = not self._ridge and kept.sum() < size
        least = math.sqrt(l2) / design.norms[chosen].max() if self._ridge else self._values.min(initial=1.0)
        self.condition = 1 / min(least, 1.0)

    def solve(self, gradient: Array) -> Array:
        scaled = gradient / self.scale
        along = self.basis.T @ scaled
        step = self.basis @ (along / (self._values**2 + self._ridge))
        if self._ridge:
            across = scaled - self.basis @ along
            step += (across - self.basis @ (self.basis.T @ across)) / self._ridge
        return step / self.scale

    def least_squares(self, target: Array) -> Array:
        """The minimiser of ‖block·coef − target‖² + l2‖coef‖²."""
        gains = self._values / (self._values**2 + self._ridge)
        return self.basis @ (gains * (target @ self._left)) / self.scale

    def row_space(self) -> Array:
        return self.basis.T


def _thin_svd(matrix: Array) -> tuple[Array, Array, Array]:
    """LAPACK's sums along long rows lose enough digits to hide a dependent row, so a wide matrix is transposed.

    What they still lose is a share of the longest row. Once the rows are rotated to be orthogonal, a second SVD
    charges a short one only a share of itself.
    """
    if len(matrix) >= matrix.shape[1]:
        return svd(matrix)
    right, values, left = _thin_svd(matrix.T)
    if np.any((8 * EPS * values[0] < values) & (values < 1e-11 * values[0])):
        right, values, turn = _thin_svd(matrix.T @ left.T)
        left = turn @ left
    return left.T, values, right.T


class Iterative(Curvature):
    """Conjugate gradients, for sparse designs whose factors would not be sparse."""

    is_factored = False

    def __init__(self, design: Design, chosen: Array, l2: float) -> None:
        self.scale = np.sqrt(design.norms[chosen] ** 2 + l2)
        self._part, self._l2 = Design(design.X[:, chosen], design.weights, design.intercept), l2

    def _times(self, scaled: Array) -> Array:
        step = scaled / self.scale
        return (self._part.correlations(self._part.times(step)) + self._l2 * step) / self.scale

    @np.errstate(all="ignore")
    def iterate(self, scaled: Array, start: Array, limit: int) -> tuple[Array, int]:
        """The step in scaled coordinates, and zero if it converged."""
        operator = LinearOperator((len(scaled),) * 2, self._times, dtype=float)
        floor = length(self.noise / self.scale)
        return cg(operator, scaled, start, rtol=ROUNDING, atol=floor, maxiter=limit)

    def solve(self, gradient: Array) -> Array:
        scaled = gradient / self.scale
        best, least = np.zeros(len(scaled)), np.linalg.norm(scaled)
        # On dependent columns the iterates first converge and then blow up, so keep the best of several.
        for limit in (50, 400, 3000):
            step, unfinished = self.iterate(scaled, best, limit)
            with np.errstate(all="ignore"):
                error = np.linalg.norm(scaled - self._times(step))
            if error < least:
                best, least = step, error
            if not unfinished:
                break
        return best / self.scale
