"""Mehrotra's predictor-corrector method (1992), from a start that need not be feasible."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from karush.problems.arrays import Array
from karush.problems.rounding import EPS
from karush.reference.qp_kkt import KKT
from karush.reference.qp_polish import polish
from karush.reference.qp_program import Errors, Point, Program, times
from karush.reference.run import Run

Step = tuple[Array, Array, Array, Array]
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
        self.x, y = np.split(kkt.solve(right, np.full(len(right), np.inf)), [kkt.n])
        slack = self.h - self.sign * (times(program.A, self.x))[self.row]
        shift = max(-1.5 * slack.min(initial=0.0), np.abs(self.x).mean(), 1.0)
        self.s = np.maximum(slack, 0.0) + shift
        force = boldness * max(np.abs(y[self.row]).max(initial=0.0), 1.0)
        self.z = force * np.minimum(1.0, 10 * shift / self.s)
        self.y = np.where(self.equal, y, self._by_row(self.sign * self.z))
        self.side = np.zeros(len(l))
        self.distance = np.full(3, np.inf)  # of the primal and dual residuals and of sᵀz from zero

    @property
    def balance(self) -> float:
        """The size of y over that of x, where it is more than equilibration usually leaves."""
        primal, dual = self.program.floors
        ratio = (np.abs(self.y).sum() + np.abs(self.program.q).sum() + dual) / (np.abs(self.x).sum() + primal)
        return float(ratio / np.clip(ratio, 1e-4, 1e4))

    def advance(self) -> None:
        program, kkt, row, sign, s, z = self.program, self.kkt, self.row, self.sign, self.s, self.z
        Ax = times(program.A, self.x)
        dual = times(program.P, self.x) + program.q + times(program.At, self.y)
        equality = np.where(self.equal, Ax - program.l, 0.0)
        primal = sign * Ax[row] + s - self.h
        theta = np.where(self.equal, 0.0, 1 / self._by_row(z / s))
        kkt.factor(theta, self.balance)
        columns, rows = program.terms(self.x, self.y)
        allowed = self._allowed(dual, np.abs(equality) + self._by_row(np.abs(primal)), columns, rows)
        self.distance = np.array([np.abs(equality).sum() + np.abs(primal).sum(), np.abs(dual).sum(), s @ z])

        def newton(excess: Array, allowed: Array) -> Step:
            """The step that removes the residuals, and `excess` from the products s·z."""
            pull = self._by_row(sign * (z * primal - excess) / s)
            step = kkt.solve(np.concatenate([-dual, -equality - theta * pull]), allowed)
            dx, dy = step[: kkt.n], step[kkt.n :]
            # Taking A·dx from dy keeps the tiny slacks of active rows accurate.
            ds = -primal - sign * (theta * (dy - pull))[row]
            return dx, dy, ds, -(excess + z * ds) / s

        dx, dy, ds, dz = newton(s * z, 100 * allowed)
        length = 1.0
        if len(s):
            length = min(1.0, _reach(s, ds), _reach(z, dz))
            centring = ((s + length * ds) @ (z + length * dz) / (s @ z)) ** 3
            second_order = ds * dz * min(1.0, 10 * length)
            target = min(centring, 1.0) * (s @ z) / len(s)
            dx, dy, ds, dz = newton(s * z + second_order - target, allowed)
            length = min(1.0, (1 - np.clip(centring, 1e-3, 1e-2)) * min(_reach(s, ds), _reach(z, dz)))
            # An active row's slack shrinks faster than its multiplier, whatever their units (Tapia).
            self.side = self._by_row(sign * (ds / s < dz / z))
        self.x, self.s, self.z = self.x + length * dx, s + length * ds, z + length * dz
        self.y = np.where(self.equal, self.y + length * dy, self._by_row(sign * self.z))

    def _allowed(self, dual: Array, primal: Array, columns: Array, rows: Array) -> Array:
        """How far a step may miss each equation: little beside what it is about to remove."""
        mu = self.s @ self.z / max(len(self.s), 1)
        harmless_dual = mu / (np.abs(self.x) + np.abs(self.x).mean() + self.program.floors[0])
        harmless_primal = mu / (
            np.abs(self.y) + np.abs(self.y).sum() / max(len(rows), 1) + self.program.floors[1]
        )
        return np.concatenate(
            [
                1e-3 * np.maximum(np.abs(dual), np.minimum(harmless_dual, columns)) + 4 * EPS * columns,
                1e-3 * np.maximum(primal, np.minimum(harmless_primal, rows)) + 4 * EPS * rows,
            ]
        )

    def _by_row(self, values: Array) -> Array:
        return np.bincount(self.row, values, len(self.equal))


def _reach(values: Array, change: Array) -> float:
    """The step at which the first of these positive values falls to zero."""
    return float(1 / np.max(-change / values, initial=1e-300))


def follow_path(
    program: Program, run: Run, careful: bool = False, watch: Callable[[Array, Errors], None] | None = None
) -> Point:
    """The best point met before convergence, a stall or a limit."""
    kkt = KKT(program, careful)
    # Multipliers shrink easily but grow slowly, so a second attempt starts with large ones.
    iterate = Iterate(kkt, boldness=1e6 if careful else 1.0)
    patience = 40 if careful else 12  # iterations without progress
    best = program.point(np.zeros(kkt.n), np.zeros(len(program.l)))
    side, balance = iterate.side, 1.0
    records, idle, polish_below = np.full(4, np.inf), 0, 1e-4
    for _ in run.steps(300):
        iterate.advance()
        errors = program.errors(iterate.x, iterate.y)
        if not np.isfinite(errors.worst):
            break
        if watch:
            watch(iterate.x, errors)
        if errors.worst < best.error:
            best, side, balance = Point(iterate.x, iterate.y, errors.worst), iterate.side, iterate.balance
        if not program.q.any():  # a search for any feasible point needs no multipliers
            best = min(
                best, program.point(iterate.x, np.zeros(len(iterate.y))), key=lambda point: point.error
            )
        progress = np.append(iterate.distance, errors.worst)
        improved = progress < 0.9 * records
        records = np.where(improved, progress, records)
        idle = 0 if improved[3] or (improved.any() and errors.gap > 1e-14 and best.error > 1e-8) else idle + 1
        if best.error < _CONVERGED or idle > (patience if best.error > 1e-9 else 2):
            break
        if max(errors.residual, errors.gap) < polish_below:
            polish_below = 1e-3 * max(errors.residual, errors.gap)
            trial = polish(kkt, Point(iterate.x, iterate.y, errors.worst), iterate.side, iterate.balance, 3)
            if trial.error < _CONVERGED:
                return trial
            best = min(best, trial, key=lambda point: point.error)
    return best if run.stopped_by else polish(kkt, best, side, balance, 8)
