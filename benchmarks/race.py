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


def seconds(work: Callable[[], Any], budget: float = 0.6) -> float:
    """The median of 3 to 200 runs, after a warm-up. Work that takes over 2 s is timed once."""
    time.sleep(0.2)  # the last contestant's threads spin for a while after it returns
    times: list[float] = []
    while len(times) < 4 or (sum(times[1:]) < budget and len(times) <= 200):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
        if len(times) == 2 and times[1] > 2:
            break
    return statistics.median(times[1:])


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
    solve: Callable[..., Any] = kr.solve
    judge: Callable[[Any, Any], bool] | None = (
        None  # of a problem and an answer, where one certificate is not enough
    )

    def accepts(self, problem: kr.Problem, answer: Any) -> bool:
        return self.judge(problem, answer) if self.judge else self.accurate(kr.certify(problem, answer))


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
    if not race.accepts(problem, race.solve(problem, check=False)):
        raise SystemExit(f"our answer on {race.shape} is not accurate enough")
    ours = seconds(lambda: race.solve(race.build(), check=False))
    certified = seconds(lambda: race.solve(race.build()))
    peak = peak_megabytes(lambda: race.solve(race.build(), check=False))
    theirs = {name: _time_of(race, problem, peer, ours) for name, peer in race.peers.items()}
    fastest = min(duration for duration, _ in theirs.values())
    peers = ", ".join(f"{name} {text}" for name, (_, text) in theirs.items())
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


def _time_of(race: Race, problem: kr.Problem, peer: Callable[[float], Any], ours: float) -> tuple[float, str]:
    """At the loosest tolerance that is accurate enough. A peer that is far behind before then is not waited for."""
    for attempt, tol in enumerate(race.tolerances):
        began = time.perf_counter()
        answer = peer(tol)
        taken = time.perf_counter() - began
        if race.accepts(problem, answer):
            duration = seconds(partial(peer, tol))
            return duration, _ms(duration)
        if attempt and taken > max(2.0, 10 * ours):  # the first may have compiled
            return taken, f"over {_ms(taken)}"
    return np.inf, "not accurate"


def _ms(duration: float) -> str:
    return f"{1e3 * duration:.{0 if duration > 0.02 else 2}f}"
