"""Turn failed trials into a few small, explained failures, each with a test to paste."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from karush.comparisons.battery.convergence import NEARLY_RIGHT, not_converged
from karush.comparisons.battery.diagnosis import Diagnosis, Wrong, diagnose, is_telling
from karush.comparisons.battery.instances import Source
from karush.comparisons.battery.parts import NotData, encoded, leaves, row_count, source
from karush.comparisons.battery.report import Failure, Trial
from karush.comparisons.battery.shrink import shrink
from karush.comparisons.battery.trials import trial
from karush.comparisons.battery.worker import Worker
from karush.comparisons.certify import certify
from karush.comparisons.solve import solve
from karush.problems.certificate import TOL
from karush.problems.errors import InputError

_SHOWN, _EVIDENCE = 3, 12
_FEW_ROWS = 6
_SLOW_TRIES = {"hang": 0, "crash": 12}  # each costs a time limit or a new process


def explain(
    failed: Sequence[Trial], worker: Worker, origin: Source, tol: float, name: str, shrinks: bool
) -> list[Failure]:
    refuted = [
        t for t in failed if t.kind == "refuted" and t.certificate is not None and t.certificate.conditions
    ]
    # The largest instances tell slips apart best: with two rows, a factor 2 is also the mean loss.
    telling = [t for t in refuted if is_telling(t.case.problem, t.answer)] or refuted
    spread = sorted(
        telling[:: max(1, len(telling) // (2 * _EVIDENCE))], key=lambda t: -min(row_count(t.case.problem), 7)
    )
    wrongs = [Wrong(t.case.problem, t.answer) for t in spread[:_EVIDENCE]]
    diagnosis = diagnose(wrongs, lambda problem: worker(problem).answer, tol)
    if diagnosis is None and any(
        t.certificate is not None and t.certificate.error < NEARLY_RIGHT for t in refuted
    ):
        diagnosis = not_converged(worker, origin, tol)

    def is_explained(each: Trial) -> bool:
        return (
            diagnosis is not None
            and each.kind == "refuted"
            and diagnosis.explains(each.case.problem, each.answer)
        )

    failures: list[Failure] = []
    candidates = _varied(failed)
    if diagnosis is not None and not any(map(is_explained, candidates[:_SHOWN])):
        candidates = [*filter(is_explained, spread[:_EVIDENCE])][:1] + candidates
    for first in candidates[: 3 * _SHOWN]:
        explained = diagnosis if is_explained(first) else None
        small = _shrunk(first, worker, tol, explained) if shrinks else first
        text = small.reason if explained is None else explained.text
        failures.append(Failure(small, first.case.problem, text, _test(small, origin, name, tol)))
        if len(failures) >= _SHOWN and any(row_count(f.problem) <= _FEW_ROWS for f in failures):
            break
    small_enough = [failure for failure in failures if row_count(failure.problem) <= _FEW_ROWS]
    ranked = sorted(
        small_enough or failures,
        key=lambda f: (f.diagnosis == f.reason, f.kind == "inconclusive", _size(f.problem)),
    )
    return list({failure.test.split("\n", 1)[1]: failure for failure in reversed(ranked)}.values())[::-1][
        :_SHOWN
    ]


def _size(problem: Any) -> int:
    return sum(int(np.prod(np.shape(leaf))) for leaf in leaves(problem).values())


def _varied(failed: Sequence[Trial]) -> list[Trial]:
    """The smallest of each kind first, and then of each group."""
    ordered = sorted(failed, key=lambda each: _size(each.case.problem))
    groups = list(dict.fromkeys(each.case.group for each in failed))
    by_group = [next(each for each in ordered if each.case.group == group) for group in groups]
    by_kind = [
        next(each for each in [*by_group, *ordered] if each.kind == kind)
        for kind in dict.fromkeys(t.kind for t in failed)
    ]
    return list({id(each): each for each in [*by_kind, *by_group, *ordered]}.values())


def _signature(each: Trial) -> tuple[str, str, bool]:
    """What must stay the same while shrinking, so that it does not slide to another bug."""
    is_number = each.certificate is not None and bool(each.certificate.conditions)
    return each.kind, each.reason.split(":")[0] if each.kind == "exception" else "", is_number


def _shrunk(first: Trial, worker: Worker, tol: float, diagnosis: Diagnosis | None) -> Trial:
    best = first
    try:
        encoded(getattr(first.case.problem, "base", first.case.problem))
    except NotData:
        return first

    def still_fails(problem: Any) -> bool:
        nonlocal best
        if worker.hangs > hangs + 1:
            return False
        again = trial(
            worker,
            first.case._replace(problem=problem, single=first.case.single and _is_single(problem)),
            tol,
        )
        if _signature(again) != _signature(first) or _fair_status(problem) not in statuses:
            return False
        if diagnosis is not None and not diagnosis.explains(problem, again.answer):
            return False
        best = again
        return True

    hangs = worker.hangs
    # A feasible instance must stay feasible: a solver may rightly know nothing of the others.
    statuses = {"optimal", _fair_status(first.case.problem) or "optimal"}
    shrink(first.case.problem, still_fails, _SLOW_TRIES.get(first.kind, 600))
    return best


def _is_single(problem: Any) -> bool:
    floats = [leaf for leaf in leaves(problem).values() if np.ndim(leaf) and leaf.dtype == np.float64]
    return not any((leaf != leaf.astype(np.float32)).sum() for leaf in floats)


def _fair_status(problem: Any) -> str | None:
    """None unless our own solver passes with room to spare, also after a rounding error in its answer."""
    try:
        solution = solve(problem, tol=1e-8)
    except InputError:
        return None
    if solution.status != "optimal":
        return solution.status if solution.ok else None
    main = next(iter(problem.answer_shapes()))
    values = {name: value for name, value in solution.values.items() if name in problem.answer_shapes()}
    nudged = values[main] + 1e-13 * (np.abs(values[main]).max(initial=0.0) or 1e-100)
    return "optimal" if certify(problem, values | {main: nudged}).ok else None


def _test(failed: Trial, origin: Source, solver: str, tol: float) -> str:
    case = failed.case
    try:
        built = source(getattr(case.problem, "base", case.problem))
        if origin.is_costly:
            built = f"kr.constrain({built}, **variant.added)"
    except NotData:
        family = "variant" if origin.is_costly else repr(origin.name)
        built = f"kr.instance({family}, {case.group!r}, seed={case.seed}, features={sorted(origin.features)})"
    options = (f", tol={tol:g}" if tol != TOL else "") + ", float32=True" * case.single
    name = solver if solver.isidentifier() else "solver"
    imports = {
        "import karush as kr": True,
        "import numpy as np": "np." in built,
        "import scipy.sparse as sp": "sp." in built,
    }
    is_plain = failed.kind not in ("hang", "crash", "changed input") and not case.single
    check = (
        f"kr.assert_optimal(problem, {name}(problem){options})"
        if is_plain
        else f"kr.assert_solves({name}, problem{options})"
    )
    title = re.sub(r"\W", "_", f"test_{name}_{case.group}")
    lines = [f"def {title}():", *(f"    {line}" for line, needed in imports.items() if needed), ""]
    return "\n".join([*lines, f"    problem = {built}", f"    {check}"])
