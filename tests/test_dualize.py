"""Duals against the primal's own solve, and dual functions against their closed forms."""

import math

import cvxpy as cp
import numpy as np
import pytest
from cvxpy_models import MODELS, A, M, S, b, c
from hypothesis import given, settings
from hypothesis import strategies as st

import karush as kr


def built(name):
    sense, objective, constraints = (MODELS | CONES)[name]()
    return cp.Problem(sense(objective), constraints)


def rotated():
    x = cp.Variable(4, name="x")
    return cp.Minimize, cp.sum_squares(x - c), [cp.constraints.RSOC(x[0], x[2], x[[1, 3]])]


def hermitian():
    X = cp.Variable((3, 3), name="X", hermitian=True)
    return cp.Minimize, cp.sum_squares(X - (M + 1j * M.T**2)), [X >> 0, X[0, 1] == 0.1 + 0.2j]


def by_rows():
    X = cp.Variable((3, 3), name="X")
    cones = [cp.SOC(X[:, 0], X[:, 1:], axis=1), cp.NonNeg(X[:2] + 0.1), cp.Zero(cp.sum(X) - 1)]
    return cp.Minimize, cp.sum_squares(X - M), cones


def singular():
    x = cp.Variable(4, name="x")
    return cp.Maximize, c @ x - cp.quad_form(x, cp.psd_wrap(A[:2].T @ A[:2])) + 7, [x <= 2, x >= -1]


CONES = {"rotated": rotated, "hermitian": hermitian, "by_rows": by_rows, "singular": singular}


@pytest.mark.parametrize("name", MODELS | CONES)
def test_strong_duality(name):
    primal = built(name)
    dual = kr.dualize(primal)
    assert dual.is_dcp()
    assert dual.status is None
    assert type(dual.objective) is not type(primal.objective)
    solution = kr.solve(dual)
    assert all(variable.value is None for variable in primal.variables())
    optimum = pytest.approx(primal.solve(cp.CLARABEL), rel=1e-6, abs=1e-7)
    assert solution.status == "optimal"
    assert solution.objective == optimum
    assert dual.solve(cp.CLARABEL) == optimum
    assert kr.lagrangian(primal, None, dual.var_dict) == optimum
    assert kr.dual_function(primal, dual.var_dict) == optimum


@pytest.mark.parametrize(
    "name",
    ["lp", "lp_maximize", "qp", "ball", "soc", "entropy", "exp_cone", "power_cone", "power_cone_nd",
     "max_cut", "nearest_psd", "complex", *CONES],
)  # fmt: skip
def test_multipliers_are_cvxpys(name):
    primal = built(name)
    primal.solve(cp.CLARABEL)
    (dual := kr.dualize(primal)).solve(cp.CLARABEL)
    for k, constraint in enumerate(primal.constraints):
        several = isinstance(constraint.dual_value, list)
        for j, expected in enumerate(constraint.dual_value if several else [constraint.dual_value]):
            y = dual.var_dict[f"constraints[{k}]" + f"[{j}]" * several]
            assert y.shape == (constraint.args[j] if several else constraint).shape
            assert np.squeeze(y.value) == pytest.approx(np.squeeze(expected), abs=1e-3)


@pytest.mark.parametrize("family", [kr.Lasso, kr.SVM, kr.QP])
def test_check_dual_accepts_it(family):
    finding = kr.check_dual(kr.model, lambda p: kr.dualize(kr.model(p)), over=family, instances=6)
    assert finding.ok, finding


def test_a_variant_keeps_its_names():
    variant = kr.constrain(kr.Ridge(A, b, 1.0), budget=lambda v: cp.sum(v.coef) <= -3)
    solution = kr.solve(kr.dualize(variant))
    assert solution.objective == pytest.approx(kr.solve(variant).objective, rel=1e-6)
    assert solution["budget"] == pytest.approx(-kr.prices(variant)["budget"].low, rel=1e-4)
    assert kr.dual_function(variant, solution) == pytest.approx(solution.objective, rel=1e-6)


def test_infeasible_and_unbounded_swap():
    x = cp.Variable(name="x")
    assert kr.solve(kr.dualize(cp.Problem(cp.Minimize(x), [x >= 1, x <= 0]))).status == "unbounded"
    assert kr.solve(kr.dualize(cp.Problem(cp.Minimize(x)))).status == "infeasible"


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(-8, 8))
def test_a_quadratic_dual_function(seed, power):
    x, y, unit = cp.Variable(4), np.random.default_rng(seed).uniform(size=12), 10.0**power
    problem = cp.Problem(cp.Minimize(unit * (cp.quad_form(x, S) / 2 + c @ x + 3)), [A @ x <= b])
    slope = c + y @ A
    expected = 3 - b @ y - slope @ np.linalg.solve(S, slope) / 2
    assert kr.dual_function(problem, [unit * y]) / unit == pytest.approx(expected, rel=1e-7)
    at_c = c @ S @ c / 2 + slope @ c + 3 - b @ y
    assert kr.lagrangian(problem, {x: c}, [unit * y]) / unit == pytest.approx(at_c)


@pytest.mark.parametrize("unit", [1e-8, 1.0, 1e8])
@pytest.mark.parametrize("order", [1, 2, np.inf])
def test_a_norms_dual_function_ends_at_the_dual_ball(order, unit):
    x = cp.Variable(4)
    problem = cp.Problem(cp.Minimize(unit * cp.norm(x, order)), [(fit := x == c)])
    y = -unit * c / np.linalg.norm(c, {1: np.inf, 2: 2, np.inf: 1}[order])
    for share in (0.5, 1, 1 + 1e-9):
        assert kr.dual_function(problem, {fit: share * y}) == pytest.approx(-share * y @ c, rel=1e-6)
    assert kr.dual_function(problem, {fit: 1.0001 * y}) == -math.inf


@pytest.mark.parametrize("name", ["lp", "lp_maximize", "singular"])
def test_a_solvers_multipliers_are_finite_and_wrong_ones_are_not(name):
    problem = built(name)
    optimum = problem.solve(cp.CLARABEL)
    ys = [constraint.dual_value for constraint in problem.constraints]
    assert kr.dual_function(problem, ys) == pytest.approx(optimum, rel=1e-6)
    worst = math.copysign(math.inf, -1 if name == "lp" else 1)
    assert kr.dual_function(problem, [0.9999 * y for y in ys]) == worst


def test_a_fall_along_no_ray_is_not_called_finite():
    x = cp.Variable()
    with pytest.raises(kr.NotApplicable, match="checked ray"):
        kr.dual_function(cp.Problem(cp.Minimize(-cp.log(x)), [x <= 1]), [0])
    assert kr.dual_function(cp.Problem(cp.Minimize(cp.exp(x)), [x >= 1]), [0]) == pytest.approx(0, abs=1e-6)


def test_domains_stay():
    x = cp.Variable(3, name="x")
    entropy = cp.Problem(cp.Maximize(cp.sum(cp.entr(x))), [(cp.sum(x) == 1).set_label("total")])
    assert kr.dual_function(entropy, {"total": 0.5}) == pytest.approx(0.5 + 3 * math.exp(-1.5))
    assert kr.lagrangian(entropy, {"x": [-1, 1, 1]}, [0.5]) == -math.inf
    roots = cp.Problem(cp.Minimize(cp.sum(x)), [cp.sqrt(x) >= 1])
    assert kr.dual_function(roots, [0]) == pytest.approx(0, abs=1e-9)
    assert kr.lagrangian(roots, {x: [-1, 1, 1]}, [0]) == math.inf
    u = cp.Variable(bounds=[-1, 2])
    boxed = cp.Problem(cp.Minimize(u), [u >= 0, u <= np.inf])
    assert kr.dual_function(boxed, [3, 0]) == pytest.approx(-4)
    assert kr.dual_function(boxed, [3, 1]) == -math.inf
    assert kr.lagrangian(boxed, {u: 3}, [3, 0]) == math.inf


@pytest.mark.parametrize(
    ("name", "multipliers", "complaint"),
    [
        ("qp", [1, [1, -1e-3, 0, 0]], r"constraints\[1\] is -0.001 at \[1\]"),
        ("qp", [1], "there are 2 constraints"),
        ("qp", {"constraints[0]": 1}, r"constraints\[1\] is missing"),
        ("qp", {"constraints[0]": 1, "constraints[1]": 0, "other": 1}, "not one of the constraints"),
        ("qp", [1, [1, 2]], "shape"),
        ("qp", [np.nan, 0], "finite"),
        ("nearest_psd", [np.diag([1, -1, 1])], "positive semidefinite"),
        ("soc", [[1, np.ones(12)]], "dual cone"),
        ("exp_cone", [[1, 1, 1], 0, 0], "dual cone"),
    ],
)
def test_bad_multipliers(name, multipliers, complaint):
    with pytest.raises(kr.InputError, match=complaint):
        kr.dual_function(built(name), multipliers)


def test_integer_and_nonconvex_models_are_refused():
    with pytest.raises(kr.InputError, match="integer"):
        kr.dualize(cp.Problem(cp.Minimize(cp.Variable(integer=True))))
    with pytest.raises(kr.InputError, match="DCP"):
        kr.dualize(cp.Problem(cp.Maximize(cp.square(cp.Variable()))))
