"""Run a battery."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import joblib

from karush.comparisons.battery import memory
from karush.comparisons.battery.failures import explain
from karush.comparisons.battery.instances import Source
from karush.comparisons.battery.report import Report, Trial
from karush.comparisons.battery.trials import run_cases, summary
from karush.comparisons.battery.worker import Worker
from karush.comparisons.certify import checked_tol
from karush.comparisons.family import Family, register, registered
from karush.problems import arrays
from karush.problems.certificate import TOL
from karush.problems.errors import InputError

TIME_LIMIT = 10.0
_BATTERY_SIZE, _COSTLY_SIZE = 300, 100
_MOST_HANGS = 2


def check_solver(
    solver: Callable[[Any], Any] | Worker,
    family: Any,
    features: Iterable[str] | str | None = None,
    tol: float = TOL,
    *,
    seed: int = 0,
    groups: Iterable[str] | None = None,
    instances: int | None = None,
    time_limit: float | None = TIME_LIMIT,
    shrink: bool = True,
    failures: str | PathLike[str] | None = None,
    baseline: str | PathLike[str] | None = None,
    update_baseline: bool = False,
    n_jobs: int | None = None,
    track: Callable[[Sequence[Any]], Iterable[Any]] = iter,
) -> Report:
    """Try `solver(problem) -> answer` on hundreds of small seeded instances, with the certificate as judge.

    `family` is a problem class, a family's name or a variant. `features` opts into its options, or is "all".
    `instances` is the number in each group. `failures` is a file in which failing cases are kept and from
    which they are replayed first. `baseline` is a file of accuracy, iterations and time to compare with; a
    passing run writes it if it is absent.
    """
    source, tol, seed = (
        Source.of(family, features, groups),
        checked_tol(tol),
        arrays.count("seed", seed, minimum=0),
    )
    if source.family is None and not source.is_costly:
        raise InputError("family must be a problem class such as kr.Lasso, a family's name, or a variant")
    size = (_COSTLY_SIZE if source.is_costly else _BATTERY_SIZE) / len(Source.of(family).generators)
    count = max(int(size + 0.999), 5) if instances is None else arrays.count("instances", instances)
    if time_limit is not None:
        time_limit = arrays.number("time_limit", time_limit, minimum=0, above=True)
    settings = memory.settings_of(source, seed, count)
    before = None
    if baseline is not None and Path(baseline).exists():
        before = memory.saved_baseline(Path(baseline), source, None if update_baseline else settings)
    saved = [] if failures is None else memory.saved_cases(Path(failures), source)

    worker = solver if isinstance(solver, Worker) else Worker(solver, time_limit)
    name = getattr(worker.solver, "__name__", type(worker.solver).__name__)
    try:
        trials = {"saved": run_cases(worker, saved, tol)} if saved else {}
        trials |= _run_groups(worker, source, seed, count, tol, n_jobs, track)
        failed = [each for group in trials.values() for each in group if each.kind]
        found = explain(failed, worker, source, tol, name, shrink) if failed else []
    finally:
        if worker is not solver:
            worker.close()

    notes = ("Some groups were not run, because the solver kept hanging.",) * (worker.hangs >= _MOST_HANGS)
    summaries = tuple(summary(*group) for group in trials.items())
    report = Report(
        name,
        source.name,
        tuple(sorted(source.features)),
        source.left_out,
        seed,
        tol,
        summaries,
        found,
        [],
        notes,
    )
    if failures is not None:
        memory.save_cases(Path(failures), source, [failure.trial.case for failure in found])
    if before is not None and not update_baseline:
        return replace(
            report, regressions=memory.regressions(before, (g for g in summaries if g.name != "saved"))
        )
    if baseline is not None and report.ok:
        memory.save_baseline(Path(baseline), source, settings, report)
        return replace(report, notes=(f"This run is now the baseline in {baseline}.",))
    return report


def _run_groups(
    worker: Worker, source: Source, seed: int, count: int, tol: float, n_jobs: int | None, track: Any
) -> dict[str, list[Trial]]:
    names = list(source.generators)
    jobs = min(joblib.effective_n_jobs(n_jobs), len(names))
    if jobs == 1:
        return _run(worker, source, track(names), seed, count, tol)
    task = joblib.delayed(_run_elsewhere)
    work = [
        task(worker.solver, worker.time_limit, registered(), source, names[k::jobs], seed, count, tol)
        for k in range(jobs)
    ]
    results = {name: trials for part in joblib.Parallel(n_jobs)(work) for name, trials in part.items()}
    return {name: results[name] for name in names}


def _run(
    worker: Worker, source: Source, names: Iterable[str], seed: int, count: int, tol: float
) -> dict[str, list[Trial]]:
    limit = worker.hangs + _MOST_HANGS
    return {
        name: run_cases(worker, source.cases(name, seed, count), tol) if worker.hangs < limit else []
        for name in names
    }


def _run_elsewhere(
    solver: Any, time_limit: float | None, families: list[Family], *work: Any
) -> dict[str, list[Trial]]:
    for family in families:
        register(family)
    worker = Worker(solver, time_limit)
    try:
        return _run(worker, *work)
    finally:
        worker.close()
