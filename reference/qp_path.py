"""Mehrotra's predictor-corrector method (1992), from a start that need not be feasible."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from karush.problems.arrays import Array
from karush.reference import qp_kernels as kernels
from karush.reference.qp_kernels import dot
from karush.reference.qp_kkt import KKT
from karush.reference.qp_polish import nearest_zero, polish
from karush.reference.qp_program import Errors, Point, Program
from karush.reference.run import Run

Step = tuple[Array, Array, Array, float]
_CONVERGED = 1e-12


class Iterate:
    """Each finite side of an inequality reads sign·(Ax)[row] + s = h, with slack s > 0 and multiplier z > 0."""

    def __init__(self, kkt: KKT, boldness: float) -> None:
        self.kkt = kkt
        self.program = program = kkt.program
        l, u = program.l, program.u
        self.equal = l == u
        upper, lower = (np.flatnonzero(np.isfinite(bound) & ~self.equal) for bound in (u, l))
        self.row = np.concatenate([upper, lower])
        self.sign = np.concatenate([np.ones(len(upper)), -np.ones(len(lower))])
        self.h = np.concatenate([u[upper], -l[lower]])
        # Least squares draws each row to its allowed value nearest zero, which a loose bound never is.
        kkt.factor(np.where(self.equal, 1e-6, 1.0))
        right = np.concatenate([-program.q, np.clip(0.0, l, u)])
        step = kkt.approximate(right)
        x, y = step[: kkt.n], step[kkt.n :]
        slack = self.h - self.sign * program.products(x, y)[2][self.row]
        shift = max(-1.5 * slack.min(initial=0.0), np.abs(x).mean(), 1.0)
        self.s = np.maximum(slack, 0.0) + shift
        # Many rows share the force on a variable where A is dense.
        sharing = max(0.1 * program.A.nnz / kkt.n, 1.0) ** 0.5
        force = boldness * max(np.abs(y[self.row]).max(initial=0.0), 1.0) / sharing
        self.z = force * np.minimum(1.0, 10 * shift / self.s)
        self.point = program.point(x, np.where(self.equal, y, self._by_row(self.sign * self.z)))
        self.active = np.zeros(len(self.s), bool)
        self.distance = (np.inf,) * 3  # of the primal and dual residuals and of sᵀz from zero
        self.balance = 1.0
        self._cost = np.abs(program.q).sum()

    def side(self, active: Array) -> Array:
        return self._by_row(self.sign * active)

    def advance(self) -> None:
        program, kkt, point, s, z = self.program, self.kkt, self.point, self.s, self.z
        sides, n, m = (self.row, self.sign, self.h), kkt.n, len(point.y)
        primal, equality, missed, theta = np.empty(len(s)), np.zeros(m), np.zeros(m), np.zeros(m)
        kernels.linearise(sides, s, z, program.l, program.u, point.Ax, primal, equality, missed, theta)
        gap, allowed = dot(s, z), np.empty(n + m)
        mu, (small_x, small_y) = gap / max(len(s), 1), program.floors
        dual, size_x = kernels.allowance(point.stationarity, point.columns, point.x, small_x, mu, allowed[:n])
        violation, size_y = kernels.allowance(missed, point.rows, point.y, small_y, mu, allowed[n:])
        self.distance = violation, dual, gap
        # The size of y over that of x, where it is more than equilibration usually leaves.
        ratio = (size_y + self._cost + small_y) / (size_x + small_x)
        self.balance = ratio / min(max(ratio, 1e-4), 1e4)
        kkt.factor(theta, self.balance)

        def newton(excess: Array, allowed: Array, refinements: int) -> Step:
            """The step that removes the residuals, and `excess` from the products s·z, and its reach."""
            pull, ds, dz = np.zeros(m), np.empty(len(s)), np.empty(len(s))
            kernels.eliminate_sides(sides, s, z, primal, excess, pull)
            right = -np.concatenate([point.stationarity, equality + theta * pull])
            step = kkt.solve(right, allowed, refinements)
            reach = kernels.recover_sides(sides, s, z, primal, excess, pull, theta, step[n:], ds, dz)
            return step, ds, dz, reach

        # The predictor only sets the centring, until the last steps make its second-order term matter.
        close = max(point.errors.residual, point.errors.gap) < 1e-6
        step, ds, dz, reach = newton(s * z, 100 * allowed, 10 if close else 0)
        length = min(1.0, reach)
        if gap > 0:
            centring = min(dot(s + length * ds, z + length * dz) / gap, 1.0) ** 3
            second_order = ds * dz * min(1.0, 10 * length)
            step, ds, dz, reach = newton(s * z + second_order - centring * mu, allowed, 20 if close else 10)
            length = min(1.0, (1 - min(max(centring, 1e-3), 1e-2)) * reach)
            # An active row's slack shrinks faster than its multiplier, whatever their units (Tapia).
            self.active = ds * z < dz * s
        self.s, self.z = s + length * ds, z + length * dz
        y = np.where(self.equal, point.y + length * step[n:], self._by_row(self.sign * self.z))
        self.point = program.point(point.x + length * step[:n], y)

    def _by_row(self, values: Array) -> Array:
        return np.bincount(self.row, values, len(self.equal))


def follow_path(
    program: Program, run: Run, careful: bool = False, watch: Callable[[Array, Errors], None] | None = None
) -> Point:
    """The best point met before convergence, a stall or a limit."""
    kkt = KKT(program, careful)
    # Multipliers shrink easily but grow slowly, so a second attempt starts with large ones.
    iterate = Iterate(kkt, boldness=1e6 if careful else 1.0)
    patience = 40 if careful else 12  # iterations without progress
    best = program.point(np.zeros(kkt.n), np.zeros(len(program.l)))
    active, balance, costless = iterate.active, 1.0, not program.q.any()
    records, idle, polish_below = [np.inf] * 4, 0, 1e-4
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
        if best.error < _CONVERGED or idle > (patience if best.error > 1e-9 else 2):
            break
        if max(errors.residual, errors.gap) < polish_below:
            polish_below = 1e-3 * max(errors.residual, errors.gap)
            trial = polish(kkt, point, iterate.side(iterate.active), iterate.balance, 3)
            if trial.error < _CONVERGED:
                return nearest_zero(kkt, trial)
            best = min(best, trial, key=lambda point: point.error)
    return best if run.stopped_by else nearest_zero(kkt, polish(kkt, best, iterate.side(active), balance, 8))
