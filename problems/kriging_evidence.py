"""What the kriging equations imply at each target, and how far rounding leaves that in doubt.

With K = [[C, F], [Fᵀ, 0]], a target's weights and multipliers solve Kx = (c, f), and the dual vector solves
Ka = (z, 0). An approximate inverse M is trusted only as far as its residual KM − I allows. Errors δ in the
entries move the estimate by xᵀδa and the variance by xᵀδx, which is how their rounding is charged.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cached_property

import numpy as np

from karush.problems.arrays import Array
from karush.problems.kriging_samples import Samples, inverses
from karush.problems.threads import in_slices
from karush.problems.triangular import times_lower

# By name, one row for each target. "estimate" is less the base, "variance" is in units of C(0), "weights"
# are on the sites in "near", and each has its "..._doubt".
Evidence = dict[str, Array]
_CONTRACTION = 0.25  # beyond this, first-order error estimates mean nothing


def _norm(array: Array) -> Array:
    return np.sqrt(np.einsum("...k,...k->...", array, array))


class Equations:
    """The equations of a stack of neighbourhoods, each a row of `near`."""

    def __init__(self, samples: Samples, near: Array) -> None:
        self.samples, self.near, self.sites = samples, near, samples.sites[near]
        self.K = K = samples.matrices(self.sites)
        self.M = M = inverses(K)
        defect, size = np.empty_like(K), K.shape[1]
        is_alone = len(K) == 1  # a stack has a thread to itself already
        in_slices(lambda rows: np.matmul(K[:, rows], M, out=defect[:, rows]), size, is_alone * size**3 // 8)
        np.einsum("sii->si", defect)[:] -= 1.0
        self.defect = _norm(defect.reshape(len(K), 1, -1))
        self.rows = _norm(M)
        self.unsound = ~(self.defect + samples.noise * _norm(self.rows)[:, None] < _CONTRACTION)
        z = np.pad(samples.residuals[near], ((0, 0), (0, samples.terms)))[:, None]
        self.z, (self.dual, self.dual_residual) = z, self._solve(z)

    def _solve(self, sides: Array) -> tuple[Array, Array]:
        x = sides @ self.M.mT
        x += (sides - x @ self.K) @ self.M.mT
        return x, sides - x @ self.K

    def careful(self, targets: Array) -> Evidence:
        """From each target's own weights, in forms whose error is of second order in the residual."""
        noise, k = self.samples.noise, self.samples.size
        sides = self.samples.right_sides(self.sites, targets)
        x, residual = self._solve(sides)
        step, reach = residual @ self.M.mT, 1 + _norm(x)
        found = {
            "estimate": np.vecdot(x, self.z) + np.vecdot(residual, self.dual),
            "estimate_doubt": noise * reach * _norm(self.dual) + 2 * _norm(step) * _norm(self.dual_residual),
            "variance": 1 - np.vecdot(x, sides + residual),
            "variance_doubt": noise * reach**2 + 2 * _norm(step) * _norm(residual),
            "weights": x[..., :k],
            "weights_doubt": noise * reach * self.rows[:, :k].max(axis=1, keepdims=True)
            + 2 * np.abs(step[..., :k]).max(axis=-1),
            "near": np.broadcast_to(self.near[:, None], x[..., :k].shape),
        }
        for name in ("estimate", "variance", "weights"):
            found[name] = np.where(self.unsound.reshape(-1, *[1] * (found[name].ndim - 1)), 0.0, found[name])
            found[f"{name}_doubt"] = np.where(self.unsound, np.inf, found[f"{name}_doubt"])
        return {name: part.reshape(-1, *part.shape[2:]) for name, part in found.items()}

    @cached_property
    def _triangle(self) -> Array:
        """Its lower triangle T has sᵀTs = sᵀMs, at half the cost."""
        T = np.add(self.M[0], self.M[0].T, order="F")
        np.fill_diagonal(T, self.M[0].diagonal())
        return T

    @cached_property
    def _softness(self) -> float:
        """At least the length of any change in the weights that keeps them unbiased and has unit variance."""
        k = self.samples.size
        return float(np.sqrt(np.abs(self.M[0, :k, :k]).sum(axis=1).max()))

    def quick(self, targets: Array, variances: bool) -> Evidence:
        """For one shared neighbourhood, from the dual form and a bound on the weights, which are not formed."""
        noise, k = self.samples.noise, self.samples.size
        sides = self.samples.right_sides(self.sites[0], targets)
        products = sides @ np.vstack([self.dual[0], self.M[0, k:]]).T
        reach = (1 + _norm(sides[:, k:])) * (2 + self._softness) + _norm(products[:, 1:])
        found = {
            "estimate": products[:, 0],
            "estimate_doubt": reach * (noise * _norm(self.dual) + _norm(self.dual_residual)).item(),
        }
        if variances:
            found["variance"] = 1 - np.vecdot(times_lower(self._triangle, sides.copy().T).T, sides)
            typical = self.defect.item() / np.sqrt(k)
            found["variance_doubt"] = reach * (noise * reach + typical * _norm(sides))
        return found


def gather(
    samples: Samples, targets: Array, names: Collection[str], accuracy: float
) -> Iterator[tuple[slice, Evidence]]:
    """Evidence on the named parts, block by block, by the quick way wherever that reaches `accuracy`."""
    shared = None if samples.local else Equations(samples, samples.nearest(targets[:1]))

    def work(places: Array) -> Evidence:
        if shared is None:
            return Equations(samples, samples.nearest(places)).careful(places[:, None])
        if "weights" in names or shared.unsound.any():
            return shared.careful(places[None])
        found = shared.quick(places, "variance" in names)
        clear = found["estimate_doubt"] <= accuracy * samples.spread
        if "variance" in names:
            clear &= found["variance_doubt"] <= accuracy * found["variance"]
        if not clear.all():
            better = shared.careful(places[None, ~clear])
            for name, part in found.items():
                part[~clear] = better[name]
        return found

    for block in samples.blocks(len(targets), len(samples.site_of) * ("weights" in names)):
        shares = samples.side_by_side(work, targets[block])
        yield block, {name: np.concatenate([share[name] for share in shares]) for name in shares[0]}
