"""The second-order cone and the monotone cone: their constraints and their normal cones."""

from __future__ import annotations

import math

import numpy as np
from numpy.linalg import norm

from karush.problems.arrays import Array
from karush.problems.convex_set import NOISE, ConvexSet, Face, Split, Violation, blocked, interior, multiplier
from karush.problems.rounding import EPS


class SecondOrderCone(ConvexSet):
    """‖x[1:]‖₂ ≤ x[0]."""

    def violation(self, x: Array) -> Violation:
        excess = norm(x[1:]) - x[0]
        return Violation(excess, NOISE * abs(x[0]), np.max, f"‖x[1:]‖ exceeds x[0] by {excess:.3g}")

    def split(self, z: Array, pull: Array, lengths: Array, noise: Array) -> Split:
        if not z.any():  # at the apex the normal cone is minus the cone itself
            leftover = np.zeros(len(z))
            leftover[0] = max(pull[0] + norm(pull[1:]), 0.0)
            if leftover[0] > NOISE * norm(pull):
                return interior(pull)
            return blocked(pull)._replace(leftover=leftover, terms=norm(pull))
        excess, rounding, *_ = self.violation(z)
        outward = np.append(-z[0], z[1:])
        weight = multiplier(pull, outward, lengths)
        if excess < -rounding or weight <= 0:
            return interior(pull)

        def face() -> Face:
            ray = np.append(0.0, z[1:] / norm(z[1:]))
            across = (np.eye(len(z)) - np.outer(ray, ray))[1:]
            return Face(np.zeros(len(z), bool), outward[None], math.sqrt(weight) * across)

        return Split(pull - weight * outward, weight * np.abs(outward), 2 * weight * abs(z[0] * excess), face)


class MonotoneCone(ConvexSet):
    """x[0] ≤ x[1] ≤ …"""

    def violation(self, x: Array) -> Violation:
        drop = np.maximum.accumulate(x) - x  # many small falls add up
        return Violation(
            drop, EPS * np.abs(x), np.asarray, lambda j: f"x[{j}] is {drop[j]:.3g} below an earlier entry"
        )

    def split(self, z: Array, pull: Array, lengths: Array, noise: Array) -> Split:
        tied = z[1:] <= z[:-1]
        starts = np.flatnonzero(np.append(True, ~tied))
        counts = np.diff(starts, append=len(z))
        shares = np.add.reduceat(pull, starts) / np.add.reduceat(lengths, starts)
        unbalanced = lengths * np.repeat(shares, counts)
        # Within a pool, the multiplier of x[j] ≤ x[j + 1] is the pull on the entries up to j.
        running = np.cumsum(pull - unbalanced)
        multipliers = (running - np.repeat(np.append(0.0, running)[starts], counts))[:-1] * tied
        leftover = unbalanced + np.diff(np.minimum(multipliers, 0.0), prepend=0.0, append=0.0)
        return Split(
            leftover,
            np.repeat(np.maximum.reduceat(np.abs(pull), starts), counts),
            0.0,
            lambda: Face(np.zeros(len(z), bool), np.diff(np.eye(len(z)), axis=0)[multipliers > 0]),
        )

    def without_offset(self, x: Array) -> Array:
        return x - x[0] - np.mean(x - x[0])
