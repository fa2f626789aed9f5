"""Put a QP into units in which its numbers are near one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from karush.problems.arrays import Array
from karush.problems.qp import QP
from karush.problems.scaling import Entries, natural_units
from karush.reference import qp_kernels as kernels
from karush.reference.qp_program import Program, Rows, below_diagonal, row_numbers

_SAMPLED_PER_LINE = 4  # entries of each row and column that suffice to tell its units
_ALWAYS_READ = 20_000  # entries of A


@dataclass(frozen=True)
class Units:
    """The way back from a `Program` to the problem that it came from."""

    variables: Array
    rows: Array
    objective: float
    kept: Array  # the problem's row for each of the program's
    all_rows: int

    def x(self, x: Array) -> Array:
        return self.variables * x

    def y(self, y: Array) -> Array:
        full = np.zeros(self.all_rows)
        full[self.kept] = self.rows * y / self.objective
        return full


def equilibrate(problem: QP) -> tuple[Program, Units]:
    """Drop the free rows, put the bounds last, take out the user's units, and level what is left (Ruiz, 2001)."""
    (m, n), q, curvature = problem.A.shape, problem.q, problem.curvatures
    A = problem.A
    single = (np.bincount(A.indices, minlength=m) if sp.issparse(A) else (A != 0).sum(1, np.int32)) == 1
    bounded = np.isfinite(problem.l) | np.isfinite(problem.u)
    general = np.flatnonzero(bounded & ~single)
    kept = np.concatenate([general, np.flatnonzero(bounded & single)])
    K, l, u = below_diagonal(problem.P, A, kept), problem.l[kept], problem.u[kept]
    hints = _telling_bounds(l, u, needed=not (curvature.any() and q.any()))
    sample = _sample(K, n)
    # A bound with no hint can take any scale, and would only slow the fit.
    telling = (sample.row < len(general)) | np.isfinite(hints)[sample.row]
    sample = Entries(*(part[telling] for part in sample))
    d, e, k = natural_units(curvature, q, sample, hints, np.arange(len(l)), 1e-5)
    factors, most = np.concatenate([d, e]), np.empty(n + len(l))
    d, e = factors[:n], factors[n:]
    for sweep in range(4):
        # Bounds can take any scale, and no entry of a convex P exceeds its diagonal's.
        most[:n] = k * d * d * curvature
        kernels.largest(K, n, len(general), factors, most)
        if sweep == 3 or ((excess := _power_of_two(np.sqrt(most))) == 1).all():
            break
        factors /= excess
    e /= _power_of_two(most[n:])
    kernels.rescale(K, np.concatenate([k * d, e]), d)
    return Program(K, k * d * d * curvature, k * d * q, e * l, e * u), Units(d, e, k, kept, m)


def _telling_bounds(l: Array, u: Array, needed: bool) -> Array:
    """For each row, a bound that hints at the size of x, or inf.

    Huge bounds often stand for infinity and tiny ones for zero. They count only if nothing else does.
    """
    nearer = np.minimum(np.where(l == 0, np.inf, np.abs(l)), np.where(u == 0, np.inf, np.abs(u)))
    plausible = (nearer > 1e-12) & ((nearer < 1e7) | (l > 0) | (u < 0))
    return np.where(plausible, nearer, np.inf) if plausible.any() or not needed else nearer


def _power_of_two(sizes: Array) -> Array:
    return np.exp2(np.rint(np.log2(np.where(sizes > 0, sizes, 1.0))))


def _sample(K: Rows, n: int) -> Entries:
    """A's entries. A large dense matrix is thinned at random, but alike on every call."""
    starts, columns, entries = K[0][n:] - K[0][n], K[1][K[0][n] :].view(np.int32), K[2][K[0][n] :]
    m = len(starts) - 1
    if len(entries) <= max(_ALWAYS_READ, 0.15 * m * n):
        return Entries(row_numbers(starts), columns, entries)
    starts, rng = starts.view(np.int64), np.random.default_rng(0)
    lengths = np.diff(starts)
    in_rows = (starts[:-1] + lengths * rng.random((_SAMPLED_PER_LINE, m))).astype(np.intp)[:, lengths > 0]
    chosen = np.concatenate([in_rows.ravel(), rng.integers(len(entries), size=_SAMPLED_PER_LINE * n)])
    # A column that the draw has all but missed gives every entry.
    if (missed := np.bincount(columns[chosen], minlength=n) < 2).any():
        chosen = np.concatenate([chosen, np.flatnonzero(missed.take(columns))])
    chosen.sort()
    chosen = chosen[np.diff(chosen, prepend=-1) > 0]
    return Entries(np.searchsorted(starts, chosen, "right") - 1, columns[chosen], entries[chosen])
