"""Prices against exact answers and one-sided finite differences."""

import json

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import karush as kr

INF = np.inf
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(20, 4)), RNG.normal(size=20)
TARGET = np.array([3.0, 1.0, -2.0])


def ends(price):
    return np.array([price.low, price.high])


def lasso(x):
    return cp.sum_squares(X[:, :3] @ x - Y) / 2 + 30 * cp.norm1(x)


# Each is (objective to minimise, constraints), and moves the first constraint's right-hand side by h.
MODELS = {
    "vertex": lambda x, h: (-cp.sum(x), [x[0] + 2 * x[1] <= 3 + h, x <= 1]),
    "qp": lambda x, h: (cp.sum_squares(x - TARGET), [cp.sum(x) == 1 + h, x >= 0]),
    "repeated": lambda x, h: (cp.sum_squares(x - TARGET), [x[2] >= h, 2 * x[2] >= 0]),
    "pinched": lambda x, h: (cp.sum_squares(x - TARGET), [x[0] <= 1 + h, x[0] >= 1]),
    "lasso kink": lambda x, h: (lasso(x), [cp.sum(x) == h]),
    "lasso sign": lambda x, h: (lasso(x), [x[0] >= h]),
    "ball": lambda x, h: (TARGET @ x, [cp.norm(x) <= 2 + h, x[0] >= -1]),
    "two balls": lambda x, h: (TARGET @ x, [cp.norm(x) <= 2 + h, cp.sum_squares(x) <= 4]),
    "apex": lambda x, h: (5 * cp.norm(x) + TARGET @ x, [cp.sum(x) == h]),
    "cone": lambda x, h: (TARGET @ x, [cp.SOC(cp.Constant(2 + h), x)]),
    "entropy": lambda x, h: (-cp.sum(cp.entr(x)), [TARGET @ x >= 1.5 + h, cp.sum(x) == 1]),
    "power": lambda x, h: (cp.sum(cp.power(x, 1.7, approx=False)), [TARGET @ x >= 1 + h, x >= 0.1]),
    "eigenvalue": lambda x, h: (cp.lambda_max(cp.diag(x)), [x[0] == 1 + h, x[1] == 1, x[2] == 0]),
    "slack": lambda x, h: (cp.norm(x - TARGET) + cp.sum_squares(x), [cp.norm(x) <= 9 + h]),
}


def optimum(name, h):
    objective, constraints = MODELS[name](cp.Variable(3), h)
    problem = cp.Problem(cp.Minimize(objective), constraints)
    return problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("name", MODELS)
def test_prices_are_the_one_sided_differences_in_any_units(name):
    middle = optimum(name, 0.0)
    expected = np.array([(optimum(name, h) - middle) / h for h in (-1e-4, 1e-4)])
    for scale in (1.0, 1e-7, -1e7):
        objective, constraints = MODELS[name](cp.Variable(3), 0.0)
        sense = cp.Minimize if scale > 0 else cp.Maximize
        found = kr.prices(cp.Problem(sense(scale * objective), constraints))
        assert found.ok
        assert np.sort(ends(found[0]) / scale) == pytest.approx(expected, rel=1e-3, abs=1e-4), scale
        assert found[0].low <= found[0].value <= found[0].high
        assert found[0].binding == (name != "slack")


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10_000))
def test_degenerate_linear_programs_with_scaled_rows(seed):
    rng = np.random.default_rng(seed)
    A = rng.integers(-2, 3, (6, 3)).astype(float)
    A[~A.any(axis=1), 0] = 1.0
    slack = rng.random(6) < 0.3
    b, c = A @ rng.integers(-2, 3, 3) + slack, -(rng.integers(0, 3, 6) * ~slack) @ A

    def least(rhs):
        found = linprog(c, A, rhs, bounds=(None, None))
        return found.fun if found.status == 0 else INF

    expected = [[(least(b + h * row) - least(b)) / h for row in np.eye(6)] for h in (-1e-3, 1e-3)]
    x, rows, unit = cp.Variable(3), 10.0 ** rng.integers(-6, 7, 6), 10.0 ** rng.integers(-7, 8)
    found = kr.prices(cp.Problem(cp.Minimize(unit * c @ x), [(rows[:, None] * A) @ x <= rows * b]))
    assert found.ok
    assert ends(found[0]) * rows / unit == pytest.approx(np.array(expected), abs=1e-6)


def test_the_sign_does_not_depend_on_how_it_was_typed():
    x, one = cp.Variable(), cp.Parameter(value=1.0)
    below = [
        x <= 1,
        cp.Constant(1) >= x,
        x == 1,
        cp.Constant(1) == x,
        one == x,
        cp.Zero(x - 1),
        2 * x <= x + 1,
    ]
    for centre, constraints in ((3, below), (-1, [x >= 1, one <= x, cp.NonNeg(x - 1)])):
        for constraint in constraints:
            price = kr.prices(cp.Problem(cp.Minimize((x - centre) ** 2), [constraint]))[constraint]
            assert isinstance(price.low, float)
            assert ends(price) == pytest.approx([2 * (1 - centre)] * 2)
            assert x.value is None
            assert constraint.dual_value is None


def test_matrices_and_attributes():
    target = np.array([[-1.0, 0.5, 4.0], [2.0, -3.0, 0.25]])
    x, y = cp.Variable((2, 3), name="x", nonneg=True), cp.Variable((2, 3), name="y", bounds=[-2, 1])
    found = kr.prices(
        cp.Problem(cp.Minimize(cp.sum_squares(x - target) + cp.sum_squares(y - target)), [x <= 1])
    )
    for name, gap in (("x.nonneg", -target), ("y.lower", -2 - target)):
        assert ends(found[name]) == pytest.approx(np.array([2 * np.maximum(gap, 0)] * 2))
    for key in (0, "y.upper"):
        assert found[key].value == pytest.approx(2 * np.minimum(1 - target, 0))
        assert np.array_equal(found[key].binding, target > 1)
    assert json.loads(found.to_json())["prices"]["x.nonneg"]["binding"][0] == [True, False, False]
    assert "y.lower[1, 1]" in repr(found)


def test_semidefinite_bounds():
    C, S = np.array([[2.0, 1.0], [1.0, 3.0]]), cp.Variable((2, 2), symmetric=True)
    for sense, bound in ((cp.Minimize, S >> np.eye(2)), (cp.Maximize, S << np.eye(2))):
        assert ends(kr.prices(cp.Problem(sense(cp.trace(C @ S)), [bound]))[0]) == pytest.approx(
            np.array([C, C])
        )


def test_hundreds_of_repeated_rows():
    x, target = cp.Variable(400), np.linspace(-1, 1, 400)
    found = kr.prices(cp.Problem(cp.Minimize(cp.sum_squares(x - target)), [x >= 0, x >= 0]))
    assert ends(found[1]) == pytest.approx(np.array([0 * target, np.maximum(-2 * target, 0)]), abs=1e-7)


def test_variants_and_families():
    def variant(h):
        return kr.constrain(
            kr.Lasso(X, Y, 0.5), sign=lambda v: v.coef >= 0, budget=lambda v: cp.sum(v.coef) == 1.5 + h
        )

    slope = (kr.solve(variant(1e-3)).objective - kr.solve(variant(-1e-3)).objective) / 2e-3
    found = kr.prices(variant(0.0))
    assert ends(found["budget"]) == pytest.approx([slope, slope], rel=1e-5)
    assert found["sign"].low.shape == (4,)
    family = kr.prices(kr.QP([[2.0]], [0.0], [[1.0]], [3.0], [INF]))
    assert max(np.max(family[name].high, initial=0.0) for name in family) == pytest.approx(6.0)


def test_refusals():
    x = cp.Variable()
    for constraints in ([x >= 1, x <= 0], [x <= 0]):
        with pytest.raises(kr.InputError, match=r"no prices.*kr\.conflict"):
            kr.prices(cp.Problem(cp.Minimize(x), constraints))
    found = kr.prices(cp.Problem(cp.Minimize(x), [cp.ExpCone(cp.Constant(1), cp.Constant(1), x)]))
    with pytest.raises(kr.InputError, match="no real right-hand side"):
        found[0]
    with pytest.raises(KeyError, match="not one of the constraints"):
        found["budget"]
