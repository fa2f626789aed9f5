"""Run a solver on cases, and judge each answer by its certificate."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence

from karush.comparisons.battery.instances import Case
from karush.comparisons.battery.report import Group, Trial
from karush.comparisons.battery.worker import Worker
from karush.comparisons.certify import certify, read_answer
from karush.problems.errors import InputError
from karush.problems.solution import NO_OPTIMUM


def trial(worker: Worker, case: Case, tol: float) -> Trial:
    call = worker(case.problem, case.single)
    if call.fault:
        return Trial(case, call.fault, call.detail)
    try:
        if call.answer is None:
            raise InputError("the solver returned None")
        status = read_answer(case.problem, call.answer)[0]
        certificate = certify(case.problem, call.answer, tol)
    except InputError as error:
        return Trial(case, "wrong shape", str(error), call.answer)
    kind = "" if certificate.ok else "false status" if status in NO_OPTIMUM else certificate.verdict
    return Trial(case, kind, certificate.reason, call.answer, certificate, call.seconds, call.iterations)


def run_cases(worker: Worker, cases: Iterable[Case], tol: float) -> list[Trial]:
    """A hang or a crash ends the group, since each costs a new process."""
    trials = []
    for case in cases:
        trials.append(trial(worker, case, tol))
        if trials[-1].kind in ("hang", "crash"):
            break
    return trials


def summary(name: str, trials: Sequence[Trial]) -> Group:
    passes = [each for each in trials if not each.kind]
    error = max((each.certificate.error for each in passes if each.certificate is not None), default=0.0)
    counts = [int(each.iterations) for each in passes if each.iterations is not None]
    seconds = statistics.median([each.seconds for each in passes] or [0.0])
    return Group(
        name, len(trials), len(trials) - len(passes), error, sum(counts) if counts else None, seconds
    )
