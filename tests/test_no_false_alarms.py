"""Correct solvers pass the battery: the reference ones, and ones written apart from them."""

import numpy as np
import pytest
from independent_solvers import SOLVERS

import karush as kr
from karush.comparisons.battery.instances import Source
from karush.comparisons.family import BUILT_IN
from karush.problems.errors import NotApplicable

OTHER_METHODS = [
    ("lasso", "lars"),
    ("ridge", "svd"),
    ("ridge", "lsqr"),
    ("isotonic", "active_set"),
    ("isotonic", "interior_point"),
    ("qp", "barrier"),
    ("svm", "active_set"),
]
PLAIN = {
    "lasso": {"intercept": False, "weights": None, "positive": False, "l2": 0},
    "ridge": {"intercept": False, "weights": None},
    "logistic_lasso": {"intercept": False, "weights": None},
    "lars_path": {"intercept": False, "lasso": True, "positive": False},
    "isotonic": {"weights": None, "increasing": True, "knots": None},
    "kriging": {"mean": "constant", "neighbors": None},
    "svm": {"kernel": "linear", "weights": None},
}


def check(solver, family, features=None):
    report = kr.check_solver(solver, family, features, instances=2, time_limit=None, shrink=False)
    assert report.ok, str(report)


def plain_instances(family):
    source = Source.of(family)
    return [case.problem for group in source.generators for case in source.cases(group, 0, 3)]


@pytest.mark.parametrize(("family", "method"), [(name, None) for name in BUILT_IN] + OTHER_METHODS)
def test_reference_solvers_pass_with_all_features(family, method):
    def solver(problem):
        try:
            return kr.solve(problem, method, check=False)
        except NotApplicable:
            return kr.solve(problem, check=False)

    check(solver, family, "all")


@pytest.mark.parametrize("solver", SOLVERS)
def test_independent_solvers_pass(solver):
    check(solver, SOLVERS[solver])


def test_every_family_has_an_independent_solver():
    assert set(SOLVERS.values()) == set(BUILT_IN)


@pytest.mark.parametrize("family", BUILT_IN)
def test_without_features_instances_are_plain(family):
    for problem in plain_instances(family):
        arguments = problem.arguments()
        assert PLAIN.get(family, {}).items() <= arguments.items()
        for value in arguments.values():
            if getattr(value, "ndim", 0):
                assert isinstance(value, np.ndarray)
                assert value.dtype == np.float64


@pytest.mark.parametrize("family", ["svm", "logistic_lasso"])
def test_plain_labels_are_signs_and_c_is_finite(family):
    for problem in plain_instances(family):
        assert set(problem.y) <= {-1, 1}
        assert np.isfinite(getattr(problem, "C", 0))
