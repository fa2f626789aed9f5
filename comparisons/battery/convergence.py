"""Tell a solver that stops too early from one with a small, systematic error."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from karush.comparisons.battery.diagnosis import Diagnosis, is_telling
from karush.comparisons.battery.instances import Source
from karush.comparisons.battery.parts import children, leaves
from karush.comparisons.battery.report import Trial
from karush.comparisons.battery.trials import trial
from karush.comparisons.battery.worker import Worker
from karush.comparisons.certify import certify, read_answer
from karush.problems.arrays import dense

NEARLY_RIGHT = 0.1
_PROBES = 100


def not_converged(worker: Worker, origin: Source, tol: float) -> Diagnosis | None:
    """An iteration that stops early is accurate on easy instances, and worse by degrees on harder ones.

    A wrong formula errs on the easy ones too, and a wrong branch errs by much or not at all. Only data of
    ordinary size is used, since an absolute slip also varies with the scale.
    """
    source = Source.of(origin.origin, origin.features - {"float32"})
    count = -(-_PROBES // len(source.generators))
    errors: list[tuple[float, Trial]] = []
    for case in (case for group in source.generators for case in source.cases(group, 0, count)):
        if not _is_ordinary(case.problem):
            continue
        each = trial(worker, case, tol)
        if each.kind in ("hang", "crash"):
            return None
        if (
            each.certificate is not None
            and each.certificate.conditions
            and is_telling(case.problem, each.answer)
        ):
            errors.append((each.certificate.error, each))
    wrong = [(error, each) for error, each in errors if each.kind]
    if len(wrong) < max(5, len(errors) / 10) or _is_rounded(each for _, each in wrong):
        return None
    typical = float(np.median([error for error, _ in wrong]))
    options = {_options(each.case.problem) for _, each in wrong}
    easy = [
        error for error, each in errors if error < 1e-4 * typical and _options(each.case.problem) in options
    ]
    decades = {int(np.log10(error)) for error, _ in errors if 1e-12 < error < NEARLY_RIGHT}
    nearly_there = [error for error, _ in errors if 1e-12 < error < typical / 100]
    if not typical < NEARLY_RIGHT / 5 or len(easy) < 2 or len(nearly_there) < 2 or len(decades) < 4:
        return None
    text = f"not converged: accurate on easy instances, and typically off by {typical:.0e} on harder ones"
    return Diagnosis(text, lambda problem, answer: certify(problem, answer, NEARLY_RIGHT).ok)


def _is_ordinary(problem: Any) -> bool:
    sizes = (np.abs(dense(leaf)) for leaf in leaves(problem).values())
    largest = [size[np.isfinite(size)].max(initial=0.0) for size in map(np.atleast_1d, sizes)]
    return all(size == 0 or 0.02 < size < 200 for size in largest)


def _options(problem: Any) -> tuple[Any, ...]:
    """Which branches of a solver the instance may take."""
    parts = (children(problem) or {}).values()
    return tuple(part if isinstance(part, bool | str) else type(part) for part in parts)


def _is_rounded(trials: Iterable[Trial]) -> bool:
    """Answers cut to a few decimals or to float32 are exact on round data, as if it were easy."""
    answers = [read_answer(each.case.problem, each.answer)[1].values() for each in trials]
    return all(
        any(
            np.any(part)
            and (np.array_equal(part, np.round(part, 8)) or np.array_equal(part, np.float32(part)))
            for part in answer
        )
        for answer in answers
    )
