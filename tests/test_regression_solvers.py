"""The regression solvers against published values, exact answers and scikit-learn."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.optimize import nnls
from sklearn import linear_model

import karush as kr


def sample(n=60, p=12, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < 0.5) + (np.arange(p) == 2)
    return X, X[:, :4] @ [3, -2, 1, 0.5] + rng.normal(size=n) + 5, rng.uniform(0.5, 2, n)


def test_the_diabetes_path_is_rs(public_data):
    table = pd.read_csv(public_data / "regression/diabetes_lars_standardized.csv")
    path = kr.solve(kr.LarsPath(table.drop(columns="y"), table["y"]))
    assert path.status == "optimal"
    moving = (path["coefs"][:-1] + path["coefs"][1:]) != 0
    changes = np.diff(moving.astype(int), axis=0, prepend=0)
    assert [changes[k, j] * (j + 1) for k, j in np.argwhere(changes)] == [
        3,
        9,
        4,
        7,
        2,
        10,
        5,
        8,
        6,
        1,
        -7,
        7,
    ]
    published = [-10.0, -239.8, 519.8, 324.4, -792.2, 476.7, 101.0, 177.1, 751.3, 67.6]
    np.testing.assert_allclose(path["coefs"][-1], published, atol=0.05)


def test_plain_lar_and_the_lasso_path_refute_each_other():
    data = kr.dataset("diabetes", standardised=True)
    lasso, lar = kr.LarsPath(**data), kr.LarsPath(**data, lasso=False)
    assert len(kr.solve(lar)["lams"]) == 11
    assert "between knots" in kr.certify(lasso, kr.solve(lar).values).reason
    assert kr.certify(lar, kr.solve(lasso).values).verdict == "refuted"


@pytest.mark.parametrize(
    ("name", "degree", "rtol"),
    [("Longley", 0, 1e-13), ("Norris", 1, 1e-12), ("Wampler1", 5, 1e-9), ("Filip", 10, 1e-7)],
)
@pytest.mark.parametrize("family", [kr.Ridge, kr.Lasso])
def test_nist_certified_coefficients(public_data, name, degree, rtol, family):
    lines = (public_data / f"regression/nist/{name}.dat").read_text().splitlines()
    certified = [float(line.split()[1]) for line in lines[:60] if re.match(r"\s+B\d+\s+-?\d", line)]
    table = np.loadtxt(lines[60:])
    X = table[:, 1:] ** np.arange(1, degree + 1) if degree else table[:, 1:]
    solution = kr.solve(family(X, table[:, 0], 0))
    assert solution.status == "optimal"
    np.testing.assert_allclose([solution["intercept"], *solution["coef"]], certified, rtol=rtol)


@pytest.mark.parametrize(
    "method", ["coordinate_descent", "lars", "direct/clarabel", "split_qp/osqp", "dual/clarabel"]
)
@pytest.mark.parametrize("shape", [(60, 12), (15, 40)])
@pytest.mark.parametrize(
    ("l2", "positive", "convert"), [(0, False, np.array), (2, True, sp.csr_matrix), (1, False, sp.coo_array)]
)
def test_the_lasso_is_scikit_learns(method, shape, l2, positive, convert):
    X, y, w = sample(*shape)
    peer = linear_model.ElasticNet(
        (3 + l2) / w.sum(), l1_ratio=3 / (3 + l2), positive=positive, tol=1e-14, max_iter=10**5
    )
    peer.fit(X, y, sample_weight=w)
    problem = kr.Lasso(convert(X), y, 3, weights=w, l2=l2, positive=positive)
    solution = kr.solve(problem, method)
    assert solution.status == "optimal"
    np.testing.assert_allclose(solution["coef"], peer.coef_, atol=1e-5)
    np.testing.assert_allclose(solution.predict(X), peer.predict(X), atol=1e-5)
    by_hand = (
        0.5 * w @ (y - peer.predict(X)) ** 2 + 3 * np.abs(peer.coef_).sum() + l2 / 2 * peer.coef_ @ peer.coef_
    )
    assert solution.objective == pytest.approx(by_hand, rel=1e-7)
    assert kr.certify(problem, {"coef": peer.coef_, "intercept": peer.intercept_}).ok


@pytest.mark.parametrize("method", ["qr", "svd", "lsqr", "direct", "dual"])
@pytest.mark.parametrize("shape", [(60, 12), (15, 40), (10, 600)])
def test_ridge_is_scikit_learns(method, shape):
    X, y, w = sample(*shape)
    peer = linear_model.Ridge(2.0, solver="svd").fit(X, y, sample_weight=w)
    solution = kr.solve(kr.Ridge(sp.csc_array(X), y, 2.0, weights=w), method)
    assert solution.status == "optimal"
    np.testing.assert_allclose(
        [solution["intercept"], *solution["coef"]], [peer.intercept_, *peer.coef_], atol=1e-8
    )


def test_least_squares_with_many_solutions_gives_the_shortest():
    X, y, _ = sample(10, 6)
    X = np.column_stack([X, 3 * X[:, 0], X[:, 1] + X[:, 2]])
    np.testing.assert_allclose(kr.solve(kr.Ridge(X, y, 0, intercept=False))["coef"], np.linalg.lstsq(X, y)[0])


def test_nonnegative_least_squares_is_scipys():
    X, y, _ = sample()
    solution = kr.solve(kr.Lasso(X, y, 0, positive=True, intercept=False))
    np.testing.assert_allclose(solution["coef"], nnls(X, y)[0], atol=1e-12)


def test_logistic_regression_is_scikit_learns():
    X, y, w = sample(100, 6)
    labels = np.where(y > 6, "yes", "no")
    peer = linear_model.LogisticRegression(
        C=0.5, l1_ratio=1, solver="saga", tol=1e-13, max_iter=10**5, random_state=0
    )
    peer.fit(X, labels, sample_weight=w)
    problem = kr.LogisticLasso(X, labels, 2.0, weights=w)
    solution = kr.solve(problem)
    np.testing.assert_allclose(solution["coef"], peer.coef_[0], atol=1e-8)
    assert list(solution.predict(X)) == list(peer.predict(X))
    assert kr.certify(problem, {"coef": peer.coef_, "intercept": peer.intercept_}).ok


def test_logistic_regression_on_unscaled_real_data():
    for lam in (100, 1, 0.01):
        assert kr.solve(kr.LogisticLasso(**kr.dataset("breast_cancer"), lam=lam)).status == "optimal"


@pytest.mark.parametrize("x", [[-2, -1, 1, 2], [-1, 0, 0, 1]], ids=["separable", "quasi-separable"])
def test_logistic_regression_with_no_optimum_is_not_optimal(x):
    problem = kr.LogisticLasso(np.transpose([x]), [0, 0, 1, 1], 0)
    assert kr.solve(problem).status == "inaccurate"
    for coef in (30.0, 100.0, 1e4):
        assert not kr.certify(problem, [coef]).ok


@pytest.mark.parametrize("lasso", [True, False])
def test_the_path_is_scikit_learns(lasso):
    X, y, _ = sample(30, 8, seed=3)
    alphas, _, coefs = linear_model.lars_path(X, y, method="lasso" if lasso else "lar")
    path = kr.solve(kr.LarsPath(X, y, lasso=lasso, intercept=False))
    np.testing.assert_allclose(path["lams"], 30 * alphas, atol=1e-9)
    np.testing.assert_allclose(path["coefs"], coefs.T, atol=1e-9)


def test_tied_columns_enter_at_one_knot():
    path = kr.solve(kr.LarsPath(np.eye(3), [3, -3, 1], intercept=False))
    assert path["lams"].tolist() == [3, 1, 0]
    assert path["coefs"].tolist() == [[0, 0, 0], [2, -2, 0], [3, -3, 1]]


@pytest.mark.parametrize("family", [kr.Lasso, kr.Ridge, kr.LogisticLasso])
def test_sparse_data_stays_sparse_with_an_intercept(family):
    rng = np.random.default_rng(0)
    X = sp.random_array((20_000, 30_000), density=2e-4, rng=rng)  # 4.8 GB if dense
    problem = family(X, np.sign(X @ rng.normal(size=30_000) + 0.3), 1.0)
    tracemalloc.start()
    status = kr.solve(problem).status
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert status == "optimal"
    assert peak < 200e6


def test_doubled_precision_is_exact_where_a_double_cancels():
    from fractions import Fraction

    from karush.problems.rounding import accurate_product

    rng = np.random.default_rng(0)
    A, x = rng.normal(size=(5, 40)) * 1e8, rng.normal(size=40)
    rough = A @ x
    exact = [
        float(sum(Fraction(a) * Fraction(b) for a, b in zip(row, x, strict=True)) - Fraction(r))
        for row, r in zip(A, rough, strict=True)
    ]
    for matrix in (A, sp.csc_array(A)):
        np.testing.assert_allclose(accurate_product(matrix, x, -rough), exact, rtol=1e-10)


def test_large_least_squares_with_many_solutions_gives_the_shortest_too():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(21_000, 100))
    X[:, 1] = 3 * X[:, 0]
    y = X.sum(axis=1) + rng.normal(size=len(X))
    coef = kr.solve(kr.Ridge(X, y, 0, intercept=False))["coef"]
    np.testing.assert_allclose(coef, np.linalg.lstsq(X, y)[0], atol=1e-9)
