"""Exact steps over the faces of the SVM dual's box, which finish a solve and correct an answer."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.linalg as la

from karush.problems.arrays import Array, dense
from karush.problems.kernels import Kernel
from karush.problems.rounding import EPS, ROUNDING, across
from karush.problems.threads import factor_threads

if TYPE_CHECKING:
    from karush.problems.svm import SVM

LARGEST_FACE = 6000


class Face:
    """A dual-feasible point, as signed = t·alpha, and the rows that are free to move.

    A linear problem's coef is carried beside the multipliers, whose terms may cancel to no digits at all.
    """

    def __init__(
        self,
        problem: SVM,
        alpha: Array,
        space: Kernel | None = None,
        known: tuple[Array, Array] | None = None,
    ) -> None:
        """`known` is a solver's nearby point and its scores."""
        self.problem, self.space, signs, upper = problem, space or problem.space, problem.signs, problem.upper
        self.low, self.high = np.minimum(signs * upper, 0.0), np.maximum(signs * upper, 0.0)
        near = 1e-8 * np.minimum(upper, max(alpha.max(), 0.0))
        self.signed = signs * np.where(alpha <= near, 0.0, np.where(alpha >= upper - near, upper, alpha))
        self._balance()
        self.free = np.flatnonzero(self._inside())
        if not len(self.free):
            self.free = problem.counted[:1]
        self.coef = self.space.coef(self.signed) if problem.is_linear else None
        if self.coef is not None:
            self.scores = self.space.rows @ self.coef
        elif known is None:
            self.scores = self.space.times(self.signed)
        else:
            self.scores = known[1] + self.space.times(self.signed - known[0], self.space.lifted)
        self.ray: Array | None = None

    def values(self) -> dict[str, Any]:
        return {"alpha": np.abs(self.signed)} | ({} if self.coef is None else {"coef": self.coef})

    def _inside(self) -> Array:
        return (self.low < self.signed) & (self.signed < self.high)

    def _balance(self) -> None:
        excess = self.signed.sum()
        if abs(excess) > 1e-13 * np.abs(self.signed).sum():
            order = np.argsort(~self._inside(), kind="stable")
            room = np.maximum(np.sign(excess) * self.signed[order], 0.0)
            self.signed[order] -= np.sign(excess) * np.clip(abs(excess) - (np.cumsum(room) - room), 0.0, room)

    def pulls(self) -> Array:
        """The dual's slope as each row rises and the first free row falls. Tiny scores keep their digits."""
        signs, first = self.problem.signs, self.free[0]
        return (signs - signs[first]) - (self.scores - self.scores[first])

    def noise(self) -> Array:
        rounding = self.problem.score_rounding(self.values())
        reach = min(1.0, self.space.terms(self.signed).max())
        return rounding + rounding[self.free].max() + 4 * ROUNDING * reach

    def violations(self) -> Array:
        """How far each row's margin is from what its multiplier demands."""
        pulls = self.pulls()
        return np.maximum(pulls * (self.signed < self.high), -pulls * (self.signed > self.low))

    def descend(self, steps: Iterable[Any]) -> bool:
        """The active-set method (Scheinberg, 2006). True if it ends at the optimum or finds a ray."""
        for _ in steps:
            if len(self.free) > LARGEST_FACE:
                break
            if self._step():
                return True
        return False

    def _step(self) -> bool:
        """Go to the optimum of the face, or to the bounds on the way. There, free the worst rows."""
        order, R, Q = self._factor()
        rank, rest = len(R), self.free[1:][order]
        basis, triangle = rest[:rank], np.asfortranarray(R[:, :rank])
        if self._newton(basis, triangle, Q):
            return False
        pulls, noise = self.pulls(), self.noise()
        if self.problem.is_hard and self.coef is None and noise[self.free].max() > 0.01:
            self.ray = np.abs(self.signed)  # the multipliers have grown until only their direction is left
            return True
        if np.any(np.abs(pulls[basis]) > noise[basis]):
            return False  # refine
        if np.any(unmet := np.abs(pulls[rest[rank:]]) > 4 * noise[rest[rank:]]):
            # This row depends on the basis, so the dual is linear along their combination.
            k = rank + int(np.argmax(np.abs(pulls[rest[rank:]]) * unmet))
            change = np.append(-_solve(triangle, R[:, k]), 1.0)
            self._slide(np.append(basis, rest[k]), np.sign(pulls[rest[k]]) * change)
            return self.ray is not None
        excess = self.violations() - 4 * noise
        if excess.max() <= 0:
            return True
        # Rows that were freed in vain are cheap to hold again, except in the QR factors.
        count = 1 + rank // 8 * (Q is None)
        worst = np.argsort(-excess, kind="stable")[:count] if count > 1 else excess.argmax(keepdims=True)
        excess[self.free] = 0.0
        self.free = np.append(self.free, worst[excess[worst] > 0])
        return False

    def _factor(self) -> tuple[Array, Array, Array | None]:
        """RᵀR is the Gram matrix of φ(row) − φ(first free row), pivoted and cut at its rank."""
        if len(self.free) == 1:
            return np.empty(0, int), np.empty((0, 0)), None
        if self.coef is None or (entries := len(self.free) * len(self.coef)) > 1e7:
            return self._by_gram()
        if entries > 20_000 and len(self.free) < len(self.coef):
            order, R, _ = self._by_gram()
            if len(R) == len(order) and R[-1, -1] > 1e-2 * R[0, 0]:  # it has lost few digits
                return order, R, None
        return self._by_rows()

    def _by_rows(self) -> tuple[Array, Array, Array]:
        rows = dense(self.space.rows[self.free])
        differences = (rows[1:] - rows[0]).T
        sizes = np.abs(differences).max(axis=1)
        by_size = np.argsort(-sizes)  # so that small features keep their digits
        with factor_threads(differences.size * min(differences.shape)):
            Q, R, order = la.qr(differences[by_size], mode="economic", pivoting=True, check_finite=False)
        Q = Q[np.argsort(by_size)]
        rank = int(np.cumprod(np.abs(R.diagonal()) > 1e-13 * (sizes @ np.abs(Q))).sum())
        return order, R[:rank], Q[:, :rank]

    def _by_gram(self) -> tuple[Array, Array, None]:
        gram = self.space.gram(self.free[1:])
        edge = self.space.gram(self.free, self.free[:1])[0]
        gram -= edge[1:]
        gram -= edge[1:, None] - edge[0]
        floor = 8 * EPS * self.space.diagonal[self.free].max()
        is_null = gram.diagonal().max() <= floor
        with factor_threads(len(gram) ** 3 / 3):
            R, order, rank, _ = la.lapack.dpstrf(gram.T, tol=floor, overwrite_a=True)
        return order - 1, R[: 0 if is_null else rank], None

    def _newton(self, basis: Array, triangle: Array, Q: Array | None) -> bool:
        """Move the basis against the first free row, holding each row that meets a bound. True if any did.

        In half = triangle @ change the dual is round, so holding a row only projects what is left of the step.
        """
        rows, move = np.append(basis, self.free[0]), np.zeros(len(basis) + 1)
        half, gone = _solve(triangle, self.pulls()[basis], transposed=True), np.zeros(len(basis))
        normals, held = np.empty((len(basis) // 2, len(basis))), np.zeros(len(rows), bool)
        for count in range(len(normals) + 1):
            change = np.where(held[:-1], 0.0, _solve(triangle, half))
            change = np.append(change, -change.sum())
            first, length = self._advance(rows, change, 1.0)
            move, gone = move + length * change, gone + length * half
            # The first free row balances the others, so the step ends with it.
            if first is None or first == len(basis) or count == len(normals) or Q is not None:
                break
            held[first] = True
            normal = _solve(triangle, np.eye(1, len(basis), first)[0], transposed=True)
            normal = across(normals[:count], normal)
            normals[count] = normal / np.linalg.norm(normal)
            half = (1 - length) * (half - normals[count] @ half * normals[count])
        self._rescore(rows, move, None if Q is None else Q @ gone)
        return first is not None or count > 0

    def _slide(self, rows: Array, change: Array) -> None:
        """Move these rows against the first free one until a bound stops them. If none does, that is a ray."""
        rows, change = np.append(rows, self.free[0]), np.append(change, -change.sum())
        change[np.abs(change) < 1e-13 * np.abs(change).max()] = 0.0
        first, length = self._advance(rows, change, np.inf)
        if first is None:
            self.ray = np.bincount(rows, np.abs(change), len(self.signed))
        elif self.coef is None:
            self._rescore(rows, length * change, None)

    def _advance(self, rows: Array, change: Array, longest: float) -> tuple[int | None, float]:
        """Which of the rows meets a bound first and is bound there, if any does; and the length gone."""
        signed, bounds = self.signed[rows], np.where(change > 0, self.high[rows], self.low[rows])
        room = np.divide(bounds - signed, change, out=np.full(len(rows), np.inf), where=change != 0)
        first = int(room.argmin())
        if (length := min(longest, room[first])) < np.inf:
            self.signed[rows] = (signed + length * change).clip(self.low[rows], self.high[rows])
        if not room[first] < longest:
            return None, length
        self.signed[rows[first]] = bounds[first]
        self.free = self.free[self.free != rows[first]]
        return first, length

    def _rescore(self, rows: Array, change: Array, coef_change: Array | None) -> None:
        move = np.bincount(rows, change, len(self.signed))
        if self.coef is None:
            self.scores = self.scores + self.space.times(move, self.space.lifted)
        else:
            self.coef = self.coef + (self.space.coef(move) if coef_change is None else coef_change)
            self.scores = self.space.rows @ self.coef


def _solve(upper: Array, side: Array, transposed: bool = False) -> Array:
    """A triangular solve. SciPy's wrapper costs more than the arithmetic on a small face."""
    return la.lapack.dtrtrs(upper, side, trans=transposed)[0] if len(side) else side
