"""What must hold for every family, driven by its record."""

import json
import pickle

import numpy as np
import pytest

import karush as kr

FAMILIES = {family.name: family for family in kr.families()}
GROUPS = [(name, group) for name, family in FAMILIES.items() for group in family.generators]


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
