"""Each planted bug is caught, shrunk, diagnosed truly or not at all, and printed as a test that works."""

import numpy as np
import pytest
from planted_bugs import BUGS

import karush as kr
from karush.comparisons.battery import failures
from karush.comparisons.battery.parts import leaves, row_count
from karush.comparisons.family import BUILT_IN
from karush.problems.arrays import dense


def run_pasted(test, solver):
    """The test calls the solver by the name that it has in the title."""
    names = {test.split("assert_optimal(problem, ")[1].split("(")[0]: solver}
    exec(test, names)
    names[test.removeprefix("def ").split("(")[0]]()


def check(bug, **options):
    report = kr.check_solver(bug.solver, bug.family, bug.features, **options)
    assert not report.ok
    first = report.failures[0]
    assert row_count(first.problem) <= 6
    cells = [cell for leaf in leaves(first.problem).values() for cell in np.ravel(dense(leaf))]
    assert all(float(f"{cell:.3g}") == cell for cell in cells), first.test

    diagnoses = [failure.diagnosis for failure in report.failures if failure.diagnosis != failure.reason]
    if bug.diagnosis is None:
        assert not diagnoses
    else:
        assert bug.diagnosis in first.diagnosis
        assert all(bug.diagnosis in text for text in diagnoses)

    with pytest.raises(AssertionError):
        run_pasted(first.test, bug.solver)
    run_pasted(first.test, kr.solve)
    return report


@pytest.mark.parametrize("name", BUGS)
def test_bug_is_caught_shrunk_and_explained(name, monkeypatch):
    monkeypatch.setattr(failures, "_SHOWN", 1)  # shrinking is most of the time
    check(BUGS[name], time_limit=None, instances=3)


def test_every_family_has_bugs():
    assert len(BUGS) >= 40
    assert {bug.family for bug in BUGS.values()} == set(BUILT_IN)
