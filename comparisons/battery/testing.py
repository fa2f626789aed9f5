"""The battery and the certificate as pytest items and assertions. There is no plugin to load."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from karush.comparisons.battery.check import TIME_LIMIT, check_solver
from karush.comparisons.battery.instances import Case, Source
from karush.comparisons.battery.trials import trial
from karush.comparisons.battery.worker import Worker
from karush.comparisons.certify import certify
from karush.problems import arrays
from karush.problems.certificate import TOL, Certificate


def assert_optimal(problem: Any, answer: Any = None, tol: float = TOL) -> Certificate:
    """Raise AssertionError, with the reason, unless the answer is certified."""
    __tracebackhide__ = True
    certificate = certify(problem, answer, tol)
    if not certificate.ok:
        raise AssertionError(str(certificate))
    return certificate


def assert_solves(
    solver: Callable[[Any], Any],
    problem: Any,
    tol: float = TOL,
    *,
    time_limit: float | None = TIME_LIMIT,
    float32: bool = False,
) -> None:
    """One trial of a battery, in which a hang, a crash and a changed input fail too."""
    __tracebackhide__ = True
    worker = Worker(solver, time_limit)
    try:
        outcome = trial(worker, Case(problem, "", 0, float32), tol)
    finally:
        worker.close()
    if outcome.kind:
        raise AssertionError(f"{outcome.kind}: {outcome.reason}")


def solver_tests(
    solver: Callable[[Any], Any],
    family: Any,
    features: Iterable[str] | str | None = None,
    tol: float = TOL,
    *,
    xfail: Mapping[str, str] | Iterable[str] = (),
    groups: Iterable[str] | None = None,
    time_limit: float | None = TIME_LIMIT,
    failures: str | PathLike[str] | None = None,
    baseline: str | PathLike[str] | None = None,
    **options: Any,
) -> Callable[..., None]:
    """A test with one item for each group: `test_mine = kr.solver_tests(mine, kr.Lasso)`.

    `xfail` names the groups that are known to fail, with reasons if it is a mapping; one that passes is
    reported. `failures` and `baseline` are folders, with a file for each item, so that xdist workers share
    none. Failing cases go to pytest's cache by default. Other options are `check_solver`'s.
    """
    import pytest

    source, worker = Source.of(family, features, groups), Worker(solver, time_limit)
    known = (
        xfail
        if isinstance(xfail, Mapping)
        else dict.fromkeys([xfail] if isinstance(xfail, str) else xfail, "")
    )
    for name in known:
        arrays.choice("xfail", name, source.generators)
    items = [
        pytest.param(
            name, marks=[pytest.mark.xfail(reason=known[name], strict=True)] if name in known else []
        )
        for name in source.generators
    ]

    @pytest.mark.parametrize("group", items)
    def test(group: str, request: Any) -> None:
        cache = getattr(request.config, "cache", None)
        folder = failures or (cache and cache.mkdir("karush"))
        file = re.sub(
            r"[^\w.-]+", "-", f"{request.node.nodeid}{source.name}{'+'.join(sorted(source.features))}"
        )[-200:]
        report = check_solver(
            worker,
            family,
            source.features,
            tol,
            groups=[group],
            failures=folder and Path(folder, f"{file}.failures.json"),
            baseline=baseline and Path(baseline, f"{file}.baseline.json"),
            **options,
        )
        if not report.tried:
            pytest.skip("the constraints fit no instance of this group")
        if not report.ok:
            pytest.fail(str(report), pytrace=False)

    return test
