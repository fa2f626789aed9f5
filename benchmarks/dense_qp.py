"""Dense QPs with inequalities and a box, beside PIQP's dense solver."""

from __future__ import annotations

import numpy as np

import karush as kr
from benchmarks import race
from karush.problems.arrays import Array

SHAPES = [(300, 600), (500, 250), (500, 1000), (1000, 1000)]  # variables, inequalities


def _race(n: int, m: int) -> race.Race:
    root, G, q = race.RNG.normal(size=(n, n)), race.RNG.normal(size=(m, n)), race.RNG.normal(size=n)
    P = root.T @ root / n + 0.01 * np.eye(n)
    h = G @ race.RNG.uniform(-0.5, 0.5, n) + race.RNG.random(m)
    none, box = np.full(m, -np.inf), np.ones(n)
    A, l, u = np.vstack([G, np.eye(n)]), np.concatenate([none, -box]), np.concatenate([h, box])
    by_columns = np.asfortranarray(P), np.asfortranarray(G)

    def with_piqp(tolerance: float) -> dict[str, Array]:
        import piqp

        solver = piqp.DenseSolver()
        settings = solver.settings
        settings.eps_abs = settings.eps_duality_gap_abs = tolerance
        settings.eps_rel = settings.eps_duality_gap_rel = tolerance
        solver.setup(by_columns[0], q, None, None, by_columns[1], none, h, -box, box)
        solver.solve()
        found = solver.result
        return {"x": np.array(found.x), "y": np.concatenate([found.z_u - found.z_l, found.z_bu - found.z_bl])}

    return race.Race(
        f"{n} × {m}",
        lambda: kr.QP(P, q, A, l, u),
        {"PIQP": with_piqp},
        accurate=lambda certificate: certificate.ok and race.small_gap(certificate),
        tolerances=race.TOLERANCES[5:],
    )


def main() -> None:
    race.run("Dense QP, variables × inequalities", (_race(*shape) for shape in SHAPES))
