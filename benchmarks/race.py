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


def seconds(*works: Callable[[], Any]) -> list[float]:
    """Each one's median time over three rounds, so that a machine that drifts slows all alike.

    Work that takes over 2 s is timed once.
    """
    rounds: list[list[float]] = [[] for _ in works]
    for _ in range(3):
        for work, medians in zip(works, rounds, strict=True):
            if not medians or medians[0] <= 2:
                medians.append(_one_round(work))
    return [statistics.median(medians) for medians in rounds]


def _one_round(work: Callable[[], Any]) -> float:
    time.sleep(0.15)  # the last contestant's threads spin for a while after it returns
    work()
    times = [timed(work)[0]]
    while sum(times) < 0.2:
        times.append(timed(work)[0])
    return statistics.median(times)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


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
    if raced := {shape: ratio for shape, ratio in ratios.items() if np.isfinite(ratio)}:
        worst = min(raced, key=raced.__getitem__)
        print(
            f"\nGeometric mean {statistics.geometric_mean(raced.values()):.2f}×; worst {raced[worst]:.2f}× ({worst})."
        )


def _run_one(race: Race) -> float:
    def uncertified() -> Any:
        return race.solve(race.build(), check=False)

    problem = race.build()
    if not race.accepts(problem, uncertified()):
        raise SystemExit(f"our answer on {race.shape} is not accurate enough")
    patience = max(2.0, 10 * timed(uncertified)[0])
    entries = {name: _entry(race, problem, peer, patience) for name, peer in race.peers.items()}
    entered = {name: entry for name, entry in entries.items() if not isinstance(entry, str)}
    ours, certified, *theirs = seconds(uncertified, lambda: race.solve(race.build()), *entered.values())
    results = entries | dict(zip(entered, map(_ms, theirs), strict=True))
    fastest = min(theirs, default=np.inf)
    cells = [
        race.shape,
        _ms(ours),
        _ms(certified),
        f"{peak_megabytes(uncertified):.0f}",
        ", ".join(f"{name} {text}" for name, text in results.items()),
        f"{fastest / ours:.2f}",
        f"{fastest / certified:.2f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return fastest / ours


def _entry(
    race: Race, problem: kr.Problem, peer: Callable[[float], Any], patience: float
) -> Callable[[], Any] | str:
    """The peer at the loosest tolerance that is accurate enough, or why it is out of the race."""
    for tol in race.tolerances:
        work = partial(peer, tol)
        taken, answer = timed(work)
        if race.accepts(problem, answer):
            return work
        if taken > patience and (taken := timed(work)[0]) > patience:  # the first time, it may have compiled
            return f"over {_ms(taken)}"
    return "not accurate"


def _ms(duration: float) -> str:
    return f"{1e3 * duration:.{0 if duration > 0.02 else 2}f}"
