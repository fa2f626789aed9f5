"""Constrained variants, against the families' own solvers and closed forms."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import karush as kr

DIABETES = kr.dataset("diabetes", standardised=True)
LASSO = kr.Lasso(**DIABETES, lam=100)


def signed(problem):
    return kr.constrain(problem, sign=lambda v: v.coef >= 0)


@pytest.mark.parametrize("features", [False, True])
@pytest.mark.parametrize("family", [f for f in kr.families() if f.models], ids=lambda f: f.name)
def test_a_slack_constraint_changes_nothing(family, features):
    generate = next(iter(family.generators.values()))
    problem = generate(np.random.default_rng(1), frozenset(family.features if features else ()))
    truth, main = kr.solve(problem), next(iter(kr.constrain(problem).answer_shapes()))
    variant = kr.constrain(problem, far=lambda v: v[main] <= 10 * np.abs(truth[main]).max() + 1)
    solution = kr.solve(variant)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(truth.objective, rel=1e-6)
    assert kr.certify(variant, truth).ok
    assert kr.certify(variant, solution[main]).ok
    assert kr.certify(variant, 1.05 * truth[main] + 0.01).verdict == "refuted"
    assert kr.changes(variant).binding == []


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_verdicts_match_the_positive_lasso(unit, offset):
    problem = LASSO.replace(y=unit * (LASSO.y + offset), lam=unit * 1000)
    variant, truth = signed(problem), kr.solve(problem.replace(positive=True))
    assert kr.certify(variant, truth).ok
    assert kr.certify(variant, truth["coef"]).ok
    assert kr.solve(variant).predict(LASSO.X) == pytest.approx(truth.predict(LASSO.X))
    wrong = [
        kr.solve(problem.replace(positive=True, lam=1.001 * problem.lam))["coef"],
        kr.solve(problem),
        {"coef": truth["coef"], "intercept": truth["intercept"] + 0.01 * unit},
    ]
    assert [kr.certify(variant, answer).verdict for answer in wrong] == ["refuted"] * 3


def test_another_optimum_gets_its_own_intercept():
    column = LASSO.X[:, 2]
    variant = signed(kr.Lasso(np.column_stack([column, column + 50]), LASSO.y, lam=100))
    total = kr.solve(variant)["coef"].sum()
    assert kr.certify(variant, [total, 0]).ok
    assert kr.certify(variant, [0, total]).ok


def test_every_supplied_part_is_checked():
    rng = np.random.default_rng(0)
    covariance = kr.Covariance("exponential", 1.0, 0.5)
    kriging = kr.Kriging(rng.random((12, 2)), rng.normal(size=12), rng.random((3, 2)), covariance)
    variant = kr.constrain(kriging, sign=lambda v: v.weights >= 0)
    answer = dict(kr.solve(variant))
    assert kr.certify(variant, answer).ok
    for name in ("estimate", "variance", "weights"):
        assert kr.certify(variant, answer | {name: 1.001 * answer[name]}).verdict == "refuted"


def test_a_kernel_svm_predicts():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 2))
    svm = kr.SVM(X, np.sign(np.hypot(*X.T) - 1), kernel="rbf")
    solution = kr.solve(kr.constrain(svm, flip=lambda v: svm.y[0] * v.scores[0] <= -0.5))
    assert solution.status == "optimal"
    assert svm.y[0] * svm.decision(solution.values, X)[0] == pytest.approx(-0.5)
    assert solution.predict(X)[0] == -svm.y[0]


def test_any_expansion_of_a_low_rank_kernel_is_accepted():
    X = np.random.default_rng(0).normal(size=(30, 2))
    svm = kr.SVM(X, np.sign(np.hypot(*X.T) - 1), kernel="poly", degree=2, coef0=1.0)
    variant, alpha = kr.constrain(svm, far=lambda v: v.scores <= 1e3), kr.solve(svm)["alpha"]
    assert kr.certify(variant, alpha).ok
    assert kr.certify(variant, 1.001 * alpha).verdict == "refuted"


@pytest.mark.parametrize(
    "ball",
    [
        lambda x, r: cp.norm2(x) <= r,
        lambda x, r: cp.sum_squares(x) / 2 <= r**2 / 2,
        lambda x, r: r**2 >= cp.quad_form(x, np.eye(10)),
        lambda x, r: cp.sum(cp.square(x)) <= r**2,
    ],
)
def test_the_barrier_finds_ridge_in_a_ball(ball):
    ridge = kr.solve(kr.Ridge(**DIABETES, lam=200))["coef"]
    variant = kr.constrain(kr.Ridge(**DIABETES, lam=0), ball=lambda v: ball(v.coef, np.linalg.norm(ridge)))
    comparison = kr.compare(variant)
    assert comparison.ok
    assert comparison["barrier"].certified
    assert comparison.solution["coef"] == pytest.approx(ridge, rel=1e-6)


def test_the_barrier_takes_a_lasso():
    assert kr.solve(kr.constrain(LASSO, ball=lambda v: cp.norm2(v.coef) <= 20), "barrier").status == "optimal"


def test_two_external_solves_stand_in_for_a_reference():
    comparison = kr.compare(kr.constrain(LASSO, soft=lambda v: cp.log_sum_exp(v.coef) <= 10))
    ran = [row.method for row in comparison.rows if row.verdict != "skipped"]
    assert comparison.ok
    assert ran == ["model/clarabel", "model/scs"]
    assert "two external solves" in repr(comparison)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_chained_constraints_give_the_simplex(seed):
    point, x = np.random.default_rng(seed).normal(size=4), cp.Variable(4, name="x")
    first = kr.constrain(
        cp.Problem(cp.Minimize(cp.sum_squares(x - point))), sign=lambda v: [e >= 0 for e in v.x]
    )
    both = kr.constrain(first, total=lambda v: cp.sum(x) == 1)
    assert kr.solve(both)["x"] == pytest.approx(kr.project(point, kr.sets.Simplex()), abs=1e-8)
    assert list(first.groups) == ["sign"]
    assert len(both.groups["sign"]) == 4
    assert x.value is None


def test_changes_name_what_moved_and_binds():
    variant = kr.constrain(signed(LASSO), far=lambda v: cp.sum(v.coef) <= 1e4)
    before, after = kr.solve(LASSO), kr.solve(LASSO.replace(positive=True))
    changes = kr.changes(variant)
    assert changes.cost == pytest.approx(after.objective - before.objective)
    assert changes.moved[0].name == f"coef[{LASSO.names[np.abs(after['coef'] - before['coef']).argmax()]}]"
    assert changes.constraints == {"sign": (np.sum(after["coef"] == 0), 10), "far": (0, 1)}
    assert "binding: sign" in repr(kr.solve(variant))
    assert changes.to_dict()["ok"]
    assert variant.X is LASSO.X


@pytest.mark.parametrize(
    ("added", "message"),
    [
        ({"a": lambda v: v.coefs >= 0}, "did you mean v.coef"),
        ({"sign": lambda v: v.coef <= 1}, "already"),
        ({"a": lambda v: v.coef}, "must give a CVXPY constraint"),
        ({"a": 3}, "must be a function"),
        ({"a": lambda v: 0 <= v.coef <= 1}, "a: "),
        ({"a": lambda v: cp.norm2(v.coef) >= 1}, "a does not follow the DCP"),
        ({"a": lambda v: v.coef <= cp.Variable(10, boolean=True)}, "integer"),
    ],
)
def test_bad_constraints_are_named(added, message):
    with pytest.raises(kr.InputError, match=message):
        kr.constrain(signed(LASSO), **added)
