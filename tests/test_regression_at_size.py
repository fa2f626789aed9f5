"""The ways of working that only larger regressions take, against dense linear algebra and scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression

import karush as kr
from karush.problems.curvature import Spectrum, Underdetermined, curvature
from karush.problems.design import Design
from karush.reference.screening import Screen

pytestmark = pytest.mark.usefixtures("several_threads")


def data(rows, width, density=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(rows, width)) + 0.5) * (rng.random((rows, width)) < density)
    y = X[:, :5] @ rng.normal(size=5) + rng.normal(size=rows) + 3
    return sp.csc_array(X) if density < 1 else X, y, rng.uniform(0, 2, rows) * (rng.random(rows) > 0.1)


def written_out(X, weights, intercept=True):
    X = X.toarray() if sp.issparse(X) else X
    weights = np.ones(len(X)) if weights is None else weights
    return np.sqrt(weights)[:, None] * (X - intercept * np.average(X, 0, weights))


@pytest.mark.parametrize("shape", [(5000, 250), (300, 4000), (1000, 1000, 0.4)])
@pytest.mark.parametrize(("weighted", "intercept"), [(True, True), (False, True), (False, False)])
def test_a_design_in_slices_is_the_matrix_written_out(shape, weighted, intercept):
    X, y, weights = data(*shape)
    weights = weights if weighted else None
    design = kr.Lasso(X, y, 1.0, weights=weights, intercept=intercept).design
    A, coef = written_out(X, weights, intercept), np.cos(np.arange(shape[1]))
    assert np.allclose(design.norms, np.linalg.norm(A, axis=0), rtol=1e-12)
    for vectors in (coef, coef * (coef > 0.99), np.column_stack([coef, coef**2])):
        assert np.allclose(design.times(vectors), A @ vectors, rtol=0, atol=1e-10)
    for vectors in (y, np.column_stack([y, y**2])):
        assert np.allclose(design.correlations(vectors), A.T @ vectors, rtol=0, atol=1e-8)
    # A new one, one that extends it, one within that, and one with little in common.
    for chosen in (np.r_[0:100], np.r_[5:110], np.r_[10:60], np.r_[100:250]):
        assert np.allclose(design.gram(chosen), A[:, chosen].T @ A[:, chosen], rtol=0, atol=1e-9)


@pytest.mark.parametrize("shape", [(3000, 60), (150, 900), (400, 400), (820, 3000), (1600, 1700, 0.05)])
@pytest.mark.parametrize("lam", [1e-3, 30.0])
def test_ridge_is_the_stacked_least_squares_and_small_errors_are_refuted(shape, lam):
    X, y, weights = data(*shape)
    lam = lam if len(shape) == 2 else 30 + lam
    problem, A = kr.Ridge(X, y, lam, weights=weights), written_out(X, weights)
    target = np.sqrt(weights) * (y - np.average(y, weights=weights))
    if len(A) < shape[1]:
        exact = A.T @ np.linalg.solve(A @ A.T + lam * np.eye(len(A)), target)
    else:
        stacked = np.vstack([A, np.sqrt(lam) * np.eye(shape[1])])
        exact = np.linalg.lstsq(stacked, np.pad(target, (0, shape[1])))[0]
    for tol in (1e-6, 1e-9):
        solution = kr.solve(problem, tol=tol)
        assert (solution.status, solution.method) == ("optimal", "qr")
        assert np.abs(solution["coef"] - exact).max() <= tol * np.abs(exact).max()
        assert solution.certificate.bound <= problem.objective(problem.with_best_intercept(exact)) * (
            1 + 1e-13
        )
    assert kr.certify(problem, exact * (1 + 1e-4)).verdict == "refuted"


def test_a_ridge_error_that_the_gradient_barely_shows_does_not_pass():
    X, y, _ = data(150, 900)
    problem = kr.Ridge(X, y, 1e-7)
    unseen = np.linalg.svd(written_out(X, None))[2][-1]
    certificate = kr.certify(problem, kr.solve(problem)["coef"] + 1e-3 * unseen)
    assert max(certificate.residuals.values()) < 1e-6
    assert not certificate.ok


@pytest.mark.parametrize("condition", [1e1, 3e2, 1e5])
def test_tall_least_squares_loses_no_more_digits_than_qr(condition):
    rng = np.random.default_rng(0)
    left, right = np.linalg.qr(rng.normal(size=(4000, 40)))[0], np.linalg.qr(rng.normal(size=(40, 40)))[0]
    X, coef = left * np.geomspace(1, 1 / condition, 40) @ right, rng.normal(size=40)
    found = kr.solve(kr.Ridge(X, X @ coef, 0, intercept=False), check=False)["coef"]
    assert np.abs(found - coef).max() < 1e-14 * condition


@pytest.mark.parametrize("intercept", [True, False])
def test_independent_rows_give_the_shortest_step_and_dependent_ones_go_to_the_svd(intercept):
    X, y, _ = data(60, 300)
    design, A, everything = Design(X, None, intercept), written_out(X, None, intercept), np.arange(300)
    system = curvature(design, everything, 0.0)
    assert isinstance(system, Underdetermined)
    assert system.solve(A.T @ y) * design.norms == pytest.approx(np.linalg.pinv(A / design.norms, 1e-10) @ y)
    basis = system.row_space()
    assert basis.shape == (60 - intercept, 300)
    assert np.abs(A / design.norms @ (np.eye(300) - basis.T @ basis)).max() < 1e-13
    X[1] = X[0] + 1e-9 * X[1]
    assert isinstance(curvature(Design(X, None, intercept), everything, 0.0), Spectrum)


@pytest.mark.parametrize("shape", [(3000, 150), (200, 1500), (1500, 800, 0.05)])
def test_logistic_regression_is_liblinears(shape):
    X, y, weights = data(*shape)
    problem = kr.LogisticLasso(X, y > np.median(y), 1.0, intercept=False, weights=weights)
    problem = problem.replace(lam=problem.lam_max / 20)
    peer = LogisticRegression(
        C=1 / problem.lam, l1_ratio=1, solver="liblinear", fit_intercept=False, tol=1e-7, random_state=0
    ).fit(X, problem.y, weights)
    assert kr.solve(problem, check=False)["coef"] == pytest.approx(peer.coef_[0], abs=1e-4)
    assert kr.solve(problem.replace(intercept=True)).status == "optimal"


def test_ridges_trial_of_lsqr_keeps_to_the_callers_limit_and_history():
    problem = kr.Ridge(*data(1700, 850)[:2], 5000.0)
    assert kr.solve(problem, max_iter=1).iterations <= 1
    solution = kr.solve(problem, history=True)
    assert len(solution.history["objective"]) == solution.iterations > 1


@pytest.mark.parametrize("weighted", [True, False])
def test_a_screened_correlation_is_exact_or_truly_inside_lam(weighted):
    X, y, weights = data(400, 900)
    problem = kr.Lasso(X, y, 1.0, weights=weights if weighted else None)
    A, rng = written_out(X, problem.weights), np.random.default_rng(1)
    residual, coef = problem.target, np.arange(900) % 50 == 7
    lam = np.quantile(np.abs(A.T @ residual), 0.95)
    screen, skipped = Screen(problem.design, lam), 0
    for _ in range(60):  # each move is along a column, where the bound is tight, and the moves add up
        residual = residual + 0.02 * lam * A[:, 20] / (A[:, 20] @ A[:, 20]) + 1e-4 * rng.normal(size=400)
        found, truth = screen.at(residual, coef).copy(), A.T @ residual
        stale = np.abs(found - truth) > 1e-9
        assert not (stale & (coef | (np.abs(truth) >= lam) | (np.abs(found) >= lam))).any()
        assert np.allclose(screen.exact(np.r_[0:900:3]), truth[::3], rtol=0, atol=1e-9)
        skipped += stale.sum()
    assert skipped > 60 * 300


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("cell", "cause"), [(np.nan, "NaN"), (-np.inf, "finite"), (1e200, "magnitudes")])
@pytest.mark.parametrize("place", [(0, 0), (1234, 77), (2999, 199)])
def test_a_bad_cell_is_found_in_every_block_of_a_large_matrix(order, cell, cause, place):
    X = np.ones((3000, 400), order=order)[:, :200]
    X[place] = cell
    with pytest.raises(kr.InputError, match=cause) as refusal:
        kr.Lasso(X, np.arange(3000), 1.0)
    assert f"row {place[0]}, column {place[1]}" in str(refusal.value)


@pytest.mark.parametrize("unit", [1e-12, 1e-20])
def test_an_l2_penalty_that_dwarfs_the_columns_leaves_the_soft_threshold(unit):
    X, y, _ = data(600, 400)
    pull = (unit * (X - X.mean(axis=0))).T @ y
    lam = np.median(np.abs(pull))
    solution = kr.solve(kr.Lasso(unit * X, y, lam, l2=2.0))
    assert solution.status == "optimal"
    assert np.allclose(solution["coef"], (pull - np.clip(pull, -lam, lam)) / 2, rtol=0, atol=1e-10 * lam)


def test_doubt_about_nearly_equal_columns_is_not_blamed_on_a_right_coefficient():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 8)) + 1e6
    problem = kr.LogisticLasso(X, X[:, 0] - X[:, 1] + rng.normal(size=500) > 0, 1.0, intercept=False)
    certificate = kr.solve(problem).certificate
    assert certificate.verdict == "inconclusive"
    assert "do not fix the coefficients" in certificate.reason


@pytest.mark.parametrize("shape", [(3, 40_000), (5, 60_000), (50, 20_000)])
@pytest.mark.parametrize("seed", [1, 3])
def test_very_wide_least_squares_sees_a_repeated_row(shape, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    X[1] = X[0]
    problem, exact = kr.Ridge(X, y, 0), np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    assert kr.certify(problem, exact).ok
    assert kr.certify(problem, 1.001 * exact).verdict == "refuted"
    assert kr.solve(problem).objective == pytest.approx((y[0] - y[1]) ** 2 / 4, rel=1e-9)


@pytest.mark.parametrize(("density", "weighted"), [(1.0, False), (1.0, True), (0.5, True)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("lam", [1e-7, 2.0])
def test_wide_ridge_by_its_rows_is_the_filtered_svd(density, weighted, intercept, lam):
    X, y, weights = data(60, 4000, density)
    weights = weights if weighted else np.ones(60)
    left, values, right = np.linalg.svd(written_out(X, weights, intercept), full_matrices=False)
    target = np.sqrt(weights) * (y - intercept * np.average(y, weights=weights))
    exact = (values > 1e-9) * values / (values**2 + lam) * (target @ left) @ right
    problem = kr.Ridge(X, y, lam, weights=weights if weighted else None, intercept=intercept)
    assert np.abs(kr.solve(problem, check=False)["coef"] - exact).max() <= 1e-12 * np.abs(exact).max()


@pytest.mark.parametrize(("boost", "most_steps"), [(30, 150), (1e9, 1000)])
def test_a_few_long_columns_neither_slow_wide_ridge_nor_spoil_it(boost, most_steps):
    X, y, _ = data(1600, 3000, 0.005)
    long = np.geomspace(3, boost, 200) if boost < 1e3 else np.full(3, boost)
    X = sp.csc_array(X * np.pad(long, (0, 3000 - len(long)), constant_values=1))
    A = written_out(X, None)
    lengths = np.sqrt((A**2).sum(axis=0) + 10)
    gram = (A.T @ A + 10 * np.eye(3000)) / np.outer(lengths, lengths)
    exact = np.linalg.solve(gram, A.T @ y / lengths) / lengths
    solution = kr.solve(kr.Ridge(X, y, 10.0), max_iter=most_steps)
    assert solution.status == "optimal"
    assert np.abs((solution["coef"] - exact) * lengths).max() <= 1e-6 * np.linalg.norm(y)


@pytest.mark.parametrize("seed", range(4))
def test_a_row_that_differs_beyond_rounding_is_not_taken_for_a_repeat(seed):
    """An exact fit exists, so the answer that averages the two rows is wrong."""
    rng = np.random.default_rng(seed)
    X, y, apart = rng.normal(size=(50, 2100)), rng.normal(size=50), rng.normal(size=2100)
    X[1] = X[0]
    averaged, units = np.linalg.lstsq(X, y, rcond=1e-9)[0], 10 ** rng.uniform(-6, 6, 2100)
    X[1] += 3e-14 * apart
    assert not kr.certify(kr.Ridge(X * units, y, 0, intercept=False), averaged / units).ok


def test_wide_ridge_with_one_huge_row_claims_only_what_is_certified():
    X = np.random.default_rng(0).normal(size=(3, 40_000)) * [[1e12], [1], [1]]
    problem = kr.Ridge(X, X[:, 0] + X[:, 7], 1.0, intercept=False)
    assert kr.certify(problem, kr.solve(problem, check=False)).ok


@pytest.mark.parametrize("unit", [1e-45, 1.0, 1e45])
@pytest.mark.parametrize("tol", [1e-6, 1e-10])
def test_lsqrs_last_steps_in_single_precision_cost_no_digits(unit, tol):
    X, y, _ = data(400, 5200)
    A = written_out(X, None)
    exact = A.T @ np.linalg.solve(A @ A.T + 50 * np.eye(400), y - y.mean())
    found = kr.solve(kr.Ridge(unit * X, y, 50 * unit**2), "lsqr", check=False, tol=tol)["coef"]
    assert np.abs(unit * found - exact).max() <= 0.1 * tol * np.abs(exact).max()


@pytest.mark.parametrize("twins", [False, True])
def test_a_sparse_support_solved_by_iteration_is_as_exact_as_by_a_factor(twins):
    X, _, _ = data(6000, 900, 0.005)
    if twins:
        X = sp.hstack([X, X[:, :20]], format="csc")
    y = X @ np.cos(np.arange(X.shape[1])) + np.sin(np.arange(6000))
    coef, A = kr.solve(kr.Lasso(X, y, 0.5), check=False)["coef"], written_out(X, None)
    pull, used = A.T @ (y - A @ coef), coef != 0
    assert used.sum() > 800
    assert np.abs(pull - 0.5 * np.sign(coef))[used].max() < 1e-11
    assert np.abs(pull).max() < 0.5 + 1e-11
