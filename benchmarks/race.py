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


def _one_certificate(problem: kr.Problem, answer: Any) -> Iterable[kr.Certificate]:
    return [kr.certify(problem, answer)]


@dataclass(frozen=True)
class Race:
    shape: str
    build: Callable[[], kr.Problem]  # timed, since it validates
    peers: Mapping[str, Callable[[float], Any]]  # peer(tolerance) -> answer
    accurate: Callable[[kr.Certificate], bool] = small_gap
    tolerances: Sequence[float] = TOLERANCES
    solve: Callable[..., Any] = kr.solve
    certificates: Callable[[Any, Any], Iterable[kr.Certificate]] = _one_certificate

    def ours(self, check: bool = False) -> Any:
        return self.solve(self.build(), check=check)

    def accepts(self, answer: Any, strictly: bool) -> bool:
        found = self.certificates(self.build(), answer)
        return all(self.accurate(each) and (each.ok or not strictly) for each in found)

    def loosest(self, peer: str, patience: float, strictly: bool = False) -> float | str:
        """The peer's loosest tolerance that is accurate enough, or why it is out of the race."""
        for tol in self.tolerances:
            work = partial(self.peers[peer], tol)
            taken, answer = timed(work)
            if self.accepts(answer, strictly):
                return tol
            if taken > patience and (taken := timed(work)[0]) > patience:  # at first it may have compiled
                return f"over {_ms(taken)}"
        return "not accurate"


def run(title: str, races: Iterable[Race]) -> None:
    print(f"\n### {title}\n")
    print(
        "| Shape | Ours, ms | Certified, ms | Peak, MB | Peers, ms | Ratio | Certified ratio | Strict ratio |"
    )
    print("|---|---|---|---|---|---|---|---|")
    ratios, strict = zip(*map(_run_one, races), strict=True)
    print(f"\nRatio: {_summary(ratios)}. Strict: {_summary(strict)}.")


def _summary(ratios: Sequence[float]) -> str:
    if not (raced := [ratio for ratio in ratios if np.isfinite(ratio)]):
        return "no peer qualified"
    return f"geometric mean {statistics.geometric_mean(raced):.2f}, worst {min(raced):.2f}"


def _run_one(race: Race) -> tuple[float, float]:
    if not race.accepts(race.ours(), strictly=True):
        raise SystemExit(f"our answer on {race.shape} is not accurate enough")
    patience = max(2.0, 10 * timed(race.ours)[0])
    tolerances = {peer: race.loosest(peer, patience) for peer in race.peers}
    entrants = {
        peer: partial(race.peers[peer], tol) for peer, tol in tolerances.items() if not isinstance(tol, str)
    }
    ours, certified, *theirs = seconds(race.ours, partial(race.ours, check=True), *entrants.values())
    times, fastest = dict(zip(entrants, theirs, strict=True)), min(theirs, default=np.inf)
    ratios = fastest / ours, fastest / certified, _strict_ratio(race, tolerances, times, ours)
    cells = [
        race.shape,
        _ms(ours),
        _ms(certified),
        f"{peak_megabytes(race.ours):.0f}",
        ", ".join(f"{peer} {_ms(times[peer]) if peer in times else tolerances[peer]}" for peer in race.peers),
        *(f"{ratio:.2f}" if np.isfinite(ratio) else "none" for ratio in ratios),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return ratios[0], ratios[2]


def _strict_ratio(
    race: Race, tolerances: Mapping[str, float | str], times: Mapping[str, float], ours: float
) -> float:
    """Against the fastest peer whose answer is certified, as ours is."""
    best = np.inf
    for peer in sorted(times, key=times.__getitem__):
        if times[peer] / ours > best:  # a tighter tolerance will not make it faster
            break
        tol = race.loosest(peer, max(2.0, 5 * times[peer]), strictly=True)
        if tol == tolerances[peer]:
            best = times[peer] / ours
        elif not isinstance(tol, str):
            mine, theirs = seconds(race.ours, partial(race.peers[peer], tol))
            best = min(best, theirs / mine)
    return best


def _ms(duration: float) -> str:
    return f"{1e3 * duration:.{0 if duration > 0.02 else 2}f}"
