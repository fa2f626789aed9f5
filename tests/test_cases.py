"""Small problems with exact answers, on which released solvers go wrong."""

import json
from pathlib import Path

import numpy as np
import pytest

import karush as kr

CASES = {
    path.stem: json.loads(path.read_text())
    for path in sorted(Path(__file__).with_name("cases").glob("*.json"))
}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def build(case):
    return getattr(kr, case["family"])(**case["arguments"])


def out_of_reach(case):
    # Our regression certificates measure in doubled precision, and so must decide every case.
    return case["beyond_double_precision"] and case["family"] not in ("Lasso", "Ridge")


@each_case
def test_the_exact_answer_is_certified(case):
    certificate = kr.certify(build(case), case["right"])
    assert certificate.verdict in (("certified", "inconclusive") if out_of_reach(case) else ("certified",))
    if certificate.ok:
        assert certificate.objective == pytest.approx(case["objective"], rel=1e-9, abs=0)


@each_case
def test_wrong_answers_are_refuted(case):
    for wrong in case["wrong"]:
        verdict = kr.certify(build(case), wrong["answer"]).verdict
        assert verdict in (("refuted", "inconclusive") if out_of_reach(case) else ("refuted",)), wrong["by"]


@each_case
def test_the_default_solver_is_right_and_no_method_makes_a_false_claim(case):
    problem = build(case)
    comparison = kr.compare(problem)
    assert comparison.ok or out_of_reach(case), comparison
    assert not [row for row in comparison.rows if row.verdict == "crashed"]
    family = kr.family_of(problem)
    truth = family.unique(problem, problem.complete({name: np.array(v) for name, v in case["right"].items()}))
    for solution in (row.solution for row in comparison.rows if row.solution is not None):
        assert solution.status in ("optimal", "inaccurate"), solution.method
        if solution.ok:
            found = family.unique(problem, solution.values)
            for name, (value, scale) in truth.items():
                assert np.all(np.abs(found[name].value - value) <= 2e-6 * scale), solution.method
