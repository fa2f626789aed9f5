"""Verdicts on regressions do not depend on units, offsets or row order, and planted errors are refuted."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import karush as kr

seeds = st.integers(0, 10**6)
powers = st.integers(-8, 8)
kinds = st.sampled_from(["lasso", "net", "positive", "ridge", "least_squares", "logistic"])


def data(seed, kind):
    rng = np.random.default_rng(seed)
    n, p = (8, 15) if seed % 3 == 0 and kind != "least_squares" else (30, 5)
    X = np.round(rng.normal(size=(n, p)) * 1024) / 1024  # so that shifts are exact
    y = np.round((X[:, :3] @ [2.0, -1.0, 1.5] + rng.normal(size=n)) * 1024) / 1024
    weights = rng.choice([0.5, 1, 3], n) if seed % 2 else np.ones(n)
    return X, (np.sign(y - np.median(y) + 1e-9) if kind == "logistic" else y), weights


def build(kind, X, y, weights, a=1.0, b=1.0):
    """The problem in units where X is a times larger and y is b times larger."""
    if kind == "logistic":
        return kr.LogisticLasso(a * X, y, 0.3 * a, weights=weights)
    if kind in ("ridge", "least_squares"):
        return kr.Ridge(a * X, b * y, 2.0 * a * a * (kind == "ridge"), weights=weights)
    l2 = a * a * (kind == "net")
    return kr.Lasso(a * X, b * y, 1.5 * a * b, weights=weights, l2=l2, positive=kind == "positive")


def answers(solution):
    """(coef, intercept, verdict)"""
    coef, intercept = solution["coef"], solution["intercept"]
    nudged = coef.copy()
    nudged[np.argmin(np.abs(coef))] += 1e-4 * np.abs(coef).max()
    return [
        (coef, intercept, "certified"),
        (coef * (1 + 1e-10), intercept, "certified"),
        (coef * 0.9, intercept, "refuted"),
        (coef * 1.0001, intercept, "refuted"),
        (nudged, intercept, "refuted"),
        (coef, intercept + 1e-3, "refuted"),
    ]


@given(seeds, kinds, powers, powers)
def test_units_never_change_a_verdict(seed, kind, x_power, y_power):
    X, y, weights = data(seed, kind)
    a, b = 10.0**x_power, 1.0 if kind == "logistic" else 10.0**y_power
    scaled = build(kind, X, y, weights, a, b)
    for coef, intercept, verdict in answers(kr.solve(build(kind, X, y, weights))):
        assert kr.certify(scaled, {"coef": coef * b / a, "intercept": intercept * b}).verdict == verdict
    assert kr.solve(scaled).status == "optimal"


@given(seeds, kinds, st.integers(0, 8), st.booleans())
def test_offsets_never_change_a_verdict(seed, kind, power, sparse):
    X, y, weights = data(seed, kind)
    shift = np.random.default_rng(seed).integers(-3, 4, X.shape[1]) * 10.0**power
    lift = 0.0 if kind == "logistic" else 10.0**power
    shifted = build(kind, sp.csr_array(X + shift) if sparse else X + shift, y + lift, weights)
    original = kr.solve(build(kind, X, y, weights))
    for coef, intercept, verdict in answers(original):
        assert (
            kr.certify(shifted, {"coef": coef, "intercept": intercept + lift - shift @ coef}).verdict
            == verdict
        )
    solution = kr.solve(shifted)
    assert solution.status == "optimal"
    np.testing.assert_allclose(solution["coef"], original["coef"], atol=1e-9)


@given(seeds, kinds)
def test_row_order_never_changes_a_verdict(seed, kind):
    X, y, weights = data(seed, kind)
    order = np.random.default_rng(seed).permutation(len(y))
    shuffled = build(kind, X[order], y[order], weights[order])
    for coef, intercept, verdict in answers(kr.solve(build(kind, X, y, weights))):
        assert kr.certify(shuffled, {"coef": coef, "intercept": intercept}).verdict == verdict


@given(seeds, kinds, st.sampled_from([1e-6, 1e-3, 0.1, 10]))
def test_the_dual_bound_is_below_the_optimum_at_any_point(seed, kind, noise):
    problem = build(kind, *data(seed, kind))
    solution = kr.solve(problem)
    coef = solution["coef"] + noise * np.random.default_rng(seed).random(len(solution["coef"]))
    certificate = kr.certify(problem, coef)
    assert certificate.bound <= solution.objective + 1e-12 * certificate.objective
    assert certificate.objective >= solution.objective * (1 - 1e-12)


@given(seeds, st.sampled_from(["lasso", "net", "positive", "ridge", "logistic"]))
def test_the_answer_to_a_slightly_different_problem_is_refuted(seed, kind):
    problem = build(kind, *data(seed, kind))
    slips = [
        {"lam": problem.lam * 1.001},
        {"intercept": False},
        {"weights": problem.weights + np.arange(len(problem.y))},
    ]
    for slip in slips:
        assert kr.certify(problem, kr.solve(problem.replace(**slip)).values).verdict == "refuted", slip


@given(seeds, powers, powers, st.booleans())
def test_a_path_keeps_its_verdict_in_any_units(seed, x_power, y_power, lasso):
    X, y, _ = data(seed, "lasso")
    a, b = 10.0**x_power, 10.0**y_power
    path = kr.solve(kr.LarsPath(X, y, lasso=lasso))
    scaled = kr.LarsPath(a * (X + 1000), b * y, lasso=lasso)
    lams, coefs = path["lams"] * a * b, path["coefs"] * b / a
    assert kr.certify(scaled, {"lams": lams, "coefs": coefs}).ok
    assert kr.solve(scaled).status == "optimal"
    wrong = [
        (lams * 1.001, coefs),
        (lams, coefs * 0.999),
        (lams[:-1], coefs[:-1]),
        (lams[1:], coefs[1:]),
        (lams[[0, -1]], coefs[[0, -1]]),  # right at both knots, wrong between
    ]
    for bad_lams, bad_coefs in wrong:
        assert kr.certify(scaled, {"lams": bad_lams, "coefs": bad_coefs}).verdict == "refuted"


def test_an_offset_with_no_intercept_hides_nothing():
    rng = np.random.default_rng(0)
    x = rng.normal(size=50)
    problem = kr.Ridge(np.column_stack([np.ones(50), x]), 1e8 + x + rng.normal(size=50), 0, intercept=False)
    solution = kr.solve(problem)
    assert solution.status == "optimal"
    assert kr.certify(problem, solution["coef"] + [0, 0.01]).verdict == "refuted"


def test_a_tiny_residual_does_not_excuse_a_far_off_answer():
    t = np.linspace(0, 1, 30)
    X = np.vander(t, 9)[:, :-1]
    problem = kr.Ridge(X, np.sin(5 * t) + np.cos(40 * t), 0)
    weakest = np.linalg.svd(X - X.mean(axis=0))[2][-1]
    coef = kr.solve(problem)["coef"]
    certificate = kr.certify(problem, coef + 1e-5 * np.linalg.norm(coef) * weakest)
    assert max(certificate.gap, *certificate.residuals.values()) < 1e-6
    assert certificate.verdict == "refuted"


def test_any_split_between_duplicate_columns_is_right_unless_the_signs_differ():
    X, y, _ = data(1, "lasso")
    coef = kr.solve(kr.Lasso(X, y, 1.0))["coef"]
    doubled = kr.Lasso(np.column_stack([X, X[:, 0]]), y, 1.0)
    for share, verdict in [(0.0, "certified"), (0.3, "certified"), (1.0, "certified"), (1.1, "refuted")]:
        split = [(1 - share) * coef[0], *coef[1:], share * coef[0]]
        assert kr.certify(doubled, split).verdict == verdict


def test_interpolating_is_not_enough_for_a_tiny_lam():
    X, y, _ = data(0, "lasso")
    problem = kr.Lasso(X, y, 1e-10, intercept=False)
    assert kr.solve(problem).status == "optimal"
    assert kr.certify(problem, np.linalg.lstsq(X, y)[0]).verdict == "refuted"


@pytest.mark.parametrize(("coef", "verdict"), [(0.0, "certified"), (1e-30, "inconclusive")])
def test_data_with_no_scale_certifies_only_the_exact_answer(coef, verdict):
    assert kr.certify(kr.Ridge([[1.0], [2.0]], [0, 0], 1.0), [coef]).verdict == verdict


def test_the_reason_names_the_broken_column():
    problem = kr.Lasso(**kr.dataset("diabetes"), lam=100, positive=True)
    coef = kr.solve(problem)["coef"].copy()
    coef[1] = -1.0
    assert "coef[1] (sex) is negative" in kr.certify(problem, coef).reason


@given(seeds)
def test_a_plain_lar_path_passes_as_the_lassos_only_if_no_sign_changes(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(12, 6)) + 2 * rng.normal(size=(12, 1)), rng.normal(size=12)
    lar = kr.solve(kr.LarsPath(X, y, lasso=False))
    same = len(kr.solve(kr.LarsPath(X, y))["lams"]) == len(lar["lams"])
    assert kr.certify(kr.LarsPath(X, y), lar.values).verdict == ("certified" if same else "refuted")


@pytest.mark.parametrize("y", [[1, 2, 4], [5, 5, 5]])
def test_rounding_in_a_constant_columns_coefficient_is_no_error(y):
    problem = kr.Ridge([[1, 7], [2, 7], [3, 7]], y, 0.5)
    coef = kr.solve(problem)["coef"]
    assert kr.certify(problem, coef + 1e-15).ok
    assert kr.certify(problem, coef + np.array([0, 1e-3])).verdict == "refuted"
