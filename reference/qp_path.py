"""Mehrotra's predictor-corrector method (1992), from a start that need not be feasible."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from karush.problems.arrays import Array
from karush.reference import qp_kernels as kernels
from karush.reference.qp_kernels import dot
from karush.reference.qp_kkt import KKT
from karush.reference.qp_polish import SOLVED, nearest_zero, polish
from karush.reference.qp_program import Errors, Point, Program
from karush.reference.run import Run

Step = tuple[Array, Array, Array, tuple[float, float]]


class Iterate:
    """Each finite side of an inequality reads sign·(Ax)[row] + s = h, with slack s > 0 and multiplier z > 0."""

    def __init__(self, kkt: KKT, careful: bool) -> None:
        self.kkt, self.careful = kkt, careful
        self.program = program = kkt.program
        l, u = program.l, program.u
        self.equal = l == u
        upper, lower = (np.flatnonzero(np.isfinite(bound) & ~self.equal) for bound in (u, l))
        self.row = np.concatenate([upper, lower])
        self.sign = np.concatenate([np.ones(len(upper)), -np.ones(len(lower))])
        self.h = np.concatenate([u[upper], -l[lower]])
        self._sides = self.row.astype(np.uint64), self.sign, self.h
        # Least squares draws each row to its allowed value nearest zero, which a loose bound never is.
        kkt.factor(np.where(self.equal, 1e-6, 1.0))
        step = kkt.approximate(np.concatenate([-program.q, np.minimum(np.maximum(l, 0.0), u)]))
        x, y = step[: kkt.n], step[kkt.n :]
        slack = self._slacks(program.point(x, y))
        shift = max(-1.5 * slack.min(initial=0.0), np.abs(x).sum() / kkt.n, 1.0)
        self.s = np.maximum(slack, 0.0) + shift
        # Many rows share the force on a variable where A is dense.
        sharing = max(0.1 * (len(program.K[2]) - program.couplings) / kkt.n, 1.0) ** 0.5
        # Multipliers shrink easily but grow slowly, so a second attempt starts with large ones.
        force = (1e6 if careful else 1.0) * max(np.abs(y[self.row]).max(initial=0.0), 1.0) / sharing
        self.z = force * np.minimum(1.0, 10 * shift / self.s)
        self._move_to(x, y)
        self.active = np.zeros(len(self.s), bool)
        self.changes = 0  # to `active`, in the last step
        self.held_back = 0  # steps in a row that small multipliers have kept short
        self.distance = (np.inf,) * 3  # of the primal and dual residuals and of sᵀz from zero
        self.balance = 1.0
        self._cost = np.abs(program.q).sum()  # not a Python float, which could not be divided by zero

    def side(self, active: Array) -> Array:
        return np.bincount(self.row, self.sign * active, len(self.equal))

    def advance(self) -> None:
        program, kkt, point, s, z = self.program, self.kkt, self.point, self.s, self.z
        sides, n, m = self._sides, kkt.n, len(point.y)
        primal, equality, missed, theta = np.empty(len(s)), np.empty(m), np.empty(m), np.empty(m)
        worth = kernels.linearise(
            sides, s, z, program.l, program.u, point.Ax, primal, equality, missed, theta
        )
        gap, allowed, share = dot(s, z), np.empty(n + m), 1e-3 if kkt.pivoted else 3e-2
        mu, (small_x, small_y) = gap / max(len(s), 1), program.floors
        dual, size_x = kernels.allowance(
            point.stationarity, point.columns, point.x, small_x, mu, share, allowed[:n]
        )
        violation, size_y = kernels.allowance(missed, point.rows, point.y, small_y, mu, share, allowed[n:])
        self.distance = violation, dual, gap
        # The size of y over that of x, where it is more than equilibration usually leaves.
        ratio = (size_y + self._cost + small_y) / (size_x + small_x)
        self.balance = ratio / min(max(ratio, 1e-4), 1e4)
        kkt.factor(theta, self.balance)

        def newton(excess: Array, allowed: Array, refinements: int) -> Step:
            """The step that removes the residuals, and `excess` from the products s·z, and its reach."""
            right, ds, dz = np.empty(n + m), np.empty(len(s)), np.empty(len(s))
            kernels.eliminate_sides(sides, s, z, primal, excess, theta, point.stationarity, equality, right)
            step = kkt.solve(right, allowed, refinements)
            reach = kernels.recover_sides(sides, s, z, primal, excess, theta, right[n:], step[n:], ds, dz)
            return step, ds, dz, reach

        # The predictor only sets the centring, until the last steps make its second-order term matter.
        close, products = max(point.errors.residual, point.errors.gap) < 1e-6, s * z
        step, ds, dz, reach = newton(products, 100 * allowed, 10 if close else 0)
        for_x, for_y = self._lengths(reach, 1.0)
        if gap > 0:
            centring = min(max(dot(s + for_x * ds, z + for_y * dz) / gap, 0.0), 1.0) ** 3
            second_order = ds * dz * min(1.0, 10 * for_x, 10 * for_y)
            step, ds, dz, reach = newton(
                products + second_order - centring * mu, allowed, 20 if close else 10
            )
            for_x, for_y = self._lengths(reach, 1 - min(max(centring, 1e-3), 1e-2))
            # An active row's slack shrinks faster than its multiplier, whatever their units (Tapia).
            before, self.active = self.active, ds * z < dz * s
            self.changes = int(np.count_nonzero(self.active != before))
            # Violations that are worth as much as the gap show that the multipliers are still growing.
            self.held_back = self.held_back + 1 if min(for_x, for_y) < 0.5 and worth > 0.8 * gap else 0
        self.s, self.z = s + for_x * ds, z + for_y * dz
        self._move_to(point.x + for_x * step[:n], point.y + for_y * step[n:])

    def embolden(self) -> None:
        """Go on from the same x with far larger multipliers, and slacks that cover the violations."""
        self.z = self.z + 1e3 * self.z.max() * np.minimum(1.0, 10 * np.median(self.s) / self.s)
        self.s = self.s + np.abs(self.s - self._slacks(self.point)).max()
        self._move_to(self.point.x, self.point.y)

    def _lengths(self, reach: tuple[float, float], fraction: float) -> tuple[float, float]:
        """Of the primal and the dual step. Only equal ones surely lower Px + q + Aᵀy, but unequal ones go further."""
        for_x, for_y = min(1.0, fraction * reach[0]), min(1.0, fraction * reach[1])
        return (min(for_x, for_y),) * 2 if self.careful else (for_x, for_y)

    def _slacks(self, point: Point) -> Array:
        return self.h - self.sign * point.Ax[self.row]

    def _move_to(self, x: Array, y: Array) -> None:
        """Only the equalities take their multipliers from y."""
        self.point = self.program.point(x, np.where(self.equal, y, self.side(self.z)))


def follow_path(
    program: Program, run: Run, careful: bool = False, watch: Callable[[Array, Errors], None] | None = None
) -> Point:
    """The best point met before convergence, a stall or a limit."""
    kkt = KKT(program, careful)
    iterate = Iterate(kkt, careful)
    patience = 40 if careful else 12  # iterations without progress
    best = program.point(np.zeros(kkt.n), np.zeros(len(program.l)))
    active, balance, costless, is_bold = iterate.active, 1.0, not program.q.any(), careful
    records, idle, polish_below, polished = [np.inf] * 4, 0, 1e-3, np.inf
    for _ in run.steps(300):
        iterate.advance()
        point, errors = iterate.point, iterate.point.errors
        if point.error == np.inf:
            break
        if watch:
            watch(point.x, errors)
        if point.error < best.error:
            best, active, balance = point, iterate.active, iterate.balance
        if costless:  # a search for any feasible point needs no multipliers
            best = min(best, program.point(point.x, np.zeros(len(point.y))), key=lambda point: point.error)
        progress = list(zip((*iterate.distance, point.error), records, strict=True))
        improved = [new < 0.9 * record for new, record in progress]
        records = [new if new < 0.9 * record else record for new, record in progress]
        idle = 0 if improved[3] or (any(improved) and errors.gap > 1e-14 and best.error > 1e-8) else idle + 1
        if best.error < SOLVED or idle > (patience if best.error > 1e-9 else 2):
            break
        near = max(errors.residual, errors.gap)
        is_settled = iterate.changes <= 3 + 0.005 * len(iterate.s)  # or a polish would be wasted
        if iterate.held_back >= 3 and errors.residual > 1e-8 and not is_bold:
            iterate.embolden()
            is_bold, records, idle = True, [np.inf] * 4, 0
        elif near < polish_below and (is_settled or near < 1e-8):
            polish_below = 1e-2 * near
            trial = polish(kkt, point, iterate.side(iterate.active), iterate.balance, 5)
            best = min(best, trial, key=lambda point: point.error)
            # Two polishes that end alike have both met the limit that rounding sets.
            is_final = trial is not point and polished < min(3 * trial.error, 1e-10)
            if trial.error < SOLVED or is_final:
                return nearest_zero(kkt, best)
            polished = trial.error
    return best if run.stopped_by else nearest_zero(kkt, polish(kkt, best, iterate.side(active), balance, 8))
