"""Kriging with variances beside PyKrige and GSTools."""

from __future__ import annotations

from typing import Any

import numpy as np

import karush as kr
from benchmarks.race import RNG, Race, run

COVARIANCE = kr.Covariance("exponential", sill=1.0, range=20.0, nugget=0.05)


def field(samples: int, targets: int) -> tuple[Any, Any, Any]:
    points = RNG.uniform(0, 100, (samples, 2))
    values = np.sin(points[:, 0] / 10) + np.cos(points[:, 1] / 15) + RNG.normal(0, 0.2, samples)
    return points, values, RNG.uniform(0, 100, (targets, 2))


def race(samples: int, count: int, neighbors: int | None = None) -> Race:
    import gstools
    from pykrige import OrdinaryKriging

    points, values, targets = field(samples, count)
    sill, reach, nugget = COVARIANCE.sill, COVARIANCE.range, COVARIANCE.nugget

    def by_pykrige(_: float) -> dict[str, Any]:
        parameters = {"psill": sill, "range": 3 * reach, "nugget": nugget}
        kriger = OrdinaryKriging(*points.T, values, "exponential", parameters)
        options = {"backend": "C", "n_closest_points": neighbors} if neighbors else {}
        estimate, variance = kriger.execute("points", *targets.T, **options)
        return {"estimate": np.asarray(estimate), "variance": np.asarray(variance)}

    def by_gstools(_: float) -> dict[str, Any]:
        model = gstools.Exponential(dim=2, var=sill, len_scale=reach, nugget=nugget)
        estimate, variance = gstools.krige.Ordinary(model, points.T, values, exact=True)(targets.T)
        return {"estimate": estimate, "variance": variance}

    return Race(
        f"{samples:,} samples, {count:,} targets" + (f", {neighbors} nearest" if neighbors else ""),
        lambda: kr.Kriging(points, values, targets, COVARIANCE, neighbors=neighbors),
        {"PyKrige": by_pykrige}
        | ({} if samples > 500 else {"GSTools": by_gstools}),  # it takes over 20 s there
        accurate=lambda certificate: certificate.ok,
        tolerances=(0.0,),  # all are direct methods
    )


def main() -> None:
    run("Kriging", (race(*shape) for shape in [(150, 3000), (1000, 10_000), (2000, 10_000, 16)]))
