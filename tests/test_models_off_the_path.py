"""CVXPY models and variants with offsets, raw data and derived parts."""

import cvxpy as cp
import numpy as np
import pytest

import karush as kr

rng = np.random.default_rng(5)
COST, SAMPLE, A, B = rng.normal(size=5), rng.normal(size=21), rng.normal(size=(20, 5)), rng.normal(size=20)
SHIFTED = {
    "ball": lambda x, h: (-COST @ x, [cp.norm(x - h) <= 1], COST / np.linalg.norm(COST)),
    "box": lambda x, h: (-COST @ x, [x <= h + 1, x >= h - 1], np.sign(COST)),
    "squares": lambda x, h: (cp.sum_squares(A @ x - (B + h * A.sum(axis=1))), [], np.linalg.lstsq(A, B)[0]),
    "medians": lambda x, h: (sum(cp.norm1(x - (z + h)) for z in SAMPLE), [], np.full(5, np.median(SAMPLE))),
    "entropy": lambda x, h: (
        -cp.sum(cp.entr(x - h)) - COST @ x,
        [cp.sum(x) == 1 + 5 * h],
        np.exp(COST) / np.exp(COST).sum(),
    ),
}


@pytest.mark.parametrize("offset", [0, 1e4, 1e6])
@pytest.mark.parametrize("name", SHIFTED)
def test_an_offset_does_not_hide_an_error(name, offset):
    x = cp.Variable(5)
    objective, constraints, optimum = SHIFTED[name](x, offset)
    problem = cp.Problem(cp.Minimize(objective), constraints)
    assert kr.certify(problem, {x: offset + optimum}).ok
    for factor in (0.99, 1.01):
        assert kr.certify(problem, {x: offset + factor * optimum}).verdict == "refuted"


def test_prices_of_a_variant_whose_answer_has_derived_parts():
    # Both capped levels pull up, by 3 − 2.5 and 4 − 2.5.
    base = kr.Isotonic([0, 1, 2, 3], [1, 2, 3, 4])
    prices = kr.prices(kr.constrain(base, cap=lambda v: v.fitted[3] <= 2.5))
    assert prices.ok
    assert prices["cap"].low == pytest.approx(-2)


def test_a_bounded_logistic_fit_on_raw_data_is_certified():
    base = kr.LogisticLasso(**kr.dataset("breast_cancer"), lam=1)
    assert kr.solve(kr.constrain(base, box=lambda v: cp.abs(v.coef) <= 0.5)).status == "optimal"


def test_a_small_error_in_a_variant_on_curved_cones_is_refuted():
    base = kr.LogisticLasso(A, np.sign(B), 0.5)
    optimum = kr.solve(base)["coef"]
    variant = kr.constrain(base, idle=lambda v: v.coef <= 100)
    assert kr.certify(variant, optimum).ok
    assert kr.certify(variant, 1.001 * optimum).verdict == "refuted"


WEIGHTS = np.linspace(0.5, 1.5, 5)
RESCALED = {
    "squares": lambda x, s: (-COST @ x, cp.sum_squares(x) <= s**2, COST / np.linalg.norm(COST)),
    "inverses": lambda x, s: (WEIGHTS @ cp.inv_pos(x), cp.sum(x) <= s, WEIGHTS**0.5 / np.sum(WEIGHTS**0.5)),
    "roots": lambda x, s: (-WEIGHTS @ cp.sqrt(x), cp.sum(x) <= s, WEIGHTS**2 / np.sum(WEIGHTS**2)),
    "entropy": lambda x, s: (-cp.sum(cp.entr(x)), cp.sum(x) == s, np.full(5, 0.2)),
}


@pytest.mark.parametrize("unit", [1e-8, 1e-4, 1e4, 1e6, 1e8])
@pytest.mark.parametrize("name", RESCALED)
def test_the_units_of_a_variable_in_a_curved_cone_do_not_change_a_verdict(name, unit):
    x = cp.Variable(5)
    objective, constraint, optimum = RESCALED[name](x, unit)
    problem = cp.Problem(cp.Minimize(objective), [constraint])
    assert kr.certify(problem, {x: unit * optimum}).ok
    for factor in (0.999, 1.001):
        assert kr.certify(problem, {x: factor * unit * optimum}).verdict == "refuted"


@pytest.mark.parametrize("radius", [1e-5, 1e4])
def test_the_price_of_a_squared_radius(radius):
    x = cp.Variable(5)
    price = kr.prices(cp.Problem(cp.Maximize(COST @ x), [cp.sum_squares(x) <= radius**2]))[0]
    assert [price.low, price.high] == pytest.approx([np.linalg.norm(COST) / 2 / radius] * 2, rel=1e-5)
