"""Time karush beside its peers, from arrays in to answer out, at an accuracy that the certificate judges."""

from __future__ import annotations

import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import karush as kr

TOLERANCES = tuple(10.0**-k for k in range(2, 15))
RNG = np.random.default_rng()  # fresh data on every run, so that nothing is tuned to it


def seconds(work: Callable[[], Any], budget: float = 1.0) -> float:
    """The median of 3 to 200 runs, after a warm-up."""
    time.sleep(0.2)  # the last contestant's threads spin for a while after it returns
    work()
    times: list[float] = []
    while len(times) < 3 or (sum(times) < budget and len(times) < 200):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def peak_megabytes(work: Callable[[], Any]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def small_gap(certificate: kr.Certificate) -> bool:
    return certificate.gap <= 1e-8


@dataclass(frozen=True)
class Race:
    shape: str
    build: Callable[[], kr.Problem]  # timed, since it validates
    peers: Mapping[str, Callable[[float], Any]]  # peer(tolerance) -> answer
    accurate: Callable[[kr.Certificate], bool] = small_gap
    tolerances: Sequence[float] = TOLERANCES


def run(title: str, races: Iterable[Race]) -> None:
    print(
        f"\n### {title}\n\n| Shape | Ours, ms | Certified, ms | Peak, MB | Peers, ms | Ratio | Certified ratio |"
    )
    print("|---|---|---|---|---|---|---|")
    ratios = {race.shape: _run_one(race) for race in races}
    timed = {shape: ratio for shape, ratio in ratios.items() if np.isfinite(ratio)}
    if timed:
        worst = min(timed, key=timed.__getitem__)
        print(
            f"\nGeometric mean {statistics.geometric_mean(timed.values()):.2f}×; worst {timed[worst]:.2f}× ({worst})."
        )


def _run_one(race: Race) -> float:
    problem = race.build()
    if not race.accurate(certificate := kr.certify(problem, kr.solve(problem, check=False))):
        raise SystemExit(f"our answer on {race.shape} is not accurate enough: {certificate}")
    ours, certified = (
        seconds(lambda: kr.solve(race.build(), check=False)),
        seconds(lambda: kr.solve(race.build())),
    )
    peak = peak_megabytes(lambda: kr.solve(race.build(), check=False))
    theirs = {}
    for name, peer in race.peers.items():
        loosest = next(
            (tol for tol in race.tolerances if race.accurate(kr.certify(problem, peer(tol)))), None
        )
        theirs[name] = np.inf if loosest is None else seconds(partial(peer, loosest))
    fastest = min(theirs.values())
    peers = ", ".join(f"{name} {_ms(t) if np.isfinite(t) else 'not accurate'}" for name, t in theirs.items())
    cells = [
        race.shape,
        _ms(ours),
        _ms(certified),
        f"{peak:.0f}",
        peers,
        f"{fastest / ours:.2f}",
        f"{fastest / certified:.2f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return fastest / ours


def _ms(duration: float) -> str:
    return f"{1e3 * duration:.{0 if duration > 0.02 else 2}f}"
