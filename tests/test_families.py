"""What must hold for every family, driven by its record."""

import json
import pickle

import numpy as np
import pytest

import karush as kr

FAMILIES = {family.name: family for family in kr.families()}
GROUPS = [(name, group) for name, family in FAMILIES.items() for group in family.generators]

# Each is small enough to solve on paper.
KNOWN_ANSWERS = {
    "lasso": (kr.Lasso(np.eye(2), [3, 0.5], 1, intercept=False), [2, 0]),
    "ridge": (kr.Ridge(np.eye(2), [3, 1], 1, intercept=False), [1.5, 0.5]),
    "logistic_lasso": (kr.LogisticLasso([[1], [-1]], [1, -1], 0.5), [np.log(3)]),
    "lars_path": (kr.LarsPath(np.eye(2), [3, 1], intercept=False), [[0, 0], [2, 0], [3, 1]]),
    "qp": (kr.QP(np.eye(2), [-1, -3], [[1, 1]], u=[3]), [0.5, 2.5]),
    "qcqp": (kr.QCQP(None, [-3, -4], [(np.eye(2), [0, 0], -0.5)]), [0.6, 0.8]),
    "smooth_program": (kr.analytic_centre([[1], [1], [-1]], [3, 3, 0]), [1]),
    "projection": (kr.Projection([1, 0.5, -1], kr.sets.Simplex()), [0.75, 0.25, 0]),
    "constrained_least_squares": (
        kr.ConstrainedLeastSquares(2 * np.eye(2), [3, 4], kr.sets.Ball()),
        [0.6, 0.8],
    ),
    "isotonic": (kr.Isotonic([1, 2, 3], [3, 1, 4]), [2, 2, 4]),
    "svm": (kr.SVM([[-1], [1], [3]], [-1, 1, 1], C=10), [0.5, 0.5, 0]),
    "kriging": (kr.Kriging([[0], [2]], [1, 3], [[1]], kr.Covariance("exponential", 1, 1)), [2]),
}


def instance(name, group, seed):
    family = FAMILIES[name]
    return family.generators[group](np.random.default_rng(seed), frozenset(family.features))


@pytest.mark.parametrize(("name", "group"), GROUPS)
def test_the_default_solver_is_certified_on_its_own(name, group):
    for seed in range(8):
        problem = instance(name, group, seed)
        solution = kr.solve(problem, check=False)
        assert solution.ok, (seed, solution)
        assert kr.certify(problem, solution).ok, seed


@pytest.mark.parametrize(("name", "group"), GROUPS)
def test_models_and_solvers_agree(name, group):
    comparison = kr.compare(instance(name, group, seed=100))
    assert comparison.ok, comparison
    assert not [row for row in comparison.rows if row.verdict == "crashed"]


@pytest.mark.parametrize("name", FAMILIES)
def test_problems_are_immutable_and_can_be_rebuilt(name):
    problem = next(iter(FAMILIES[name].examples().values()))
    argument = next(iter(problem.arguments()))
    with pytest.raises(AttributeError, match="immutable"):
        setattr(problem, argument, None)
    solution = kr.solve(problem)
    for copy in (problem.replace(), pickle.loads(pickle.dumps(problem))):
        assert kr.certify(copy, solution).ok
    assert json.loads(solution.to_json())["objective"] == solution.objective
    assert repr(solution).startswith("optimal")


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("poison", [np.nan, np.inf, 1e300])
def test_an_answer_that_is_no_number_is_refuted(name, poison):
    problem = next(iter(FAMILIES[name].examples().values()))
    values = dict(kr.solve(problem).values)
    main = next(iter(problem.answer_shapes()))
    values[main] = np.array(values[main])
    values[main].flat[-1] = poison
    assert kr.certify(problem, values).verdict == "refuted"


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("status", ["infeasible", "unbounded"])
def test_a_false_status_is_never_certified(name, status):
    problem = next(iter(FAMILIES[name].examples().values()))
    assert not kr.certify(problem, {**kr.solve(problem).values, "status": status}).ok
    assert not kr.certify(problem, {"status": status}).ok


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_has_a_model_a_solver_a_known_answer_and_a_refuted_error(name):
    problem, known = KNOWN_ANSWERS[name]
    comparison = kr.compare(problem)
    assert {row.is_model for row in comparison.rows if row.certified} == {True, False}
    main = next(iter(problem.answer_shapes()))
    np.testing.assert_allclose(comparison.solution[main], known, atol=1e-9)
    assert kr.certify(problem, known).verdict == "certified"
    assert kr.certify(problem, 1.001 * np.array(known)).verdict == "refuted"
