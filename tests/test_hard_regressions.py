"""Regimes that are far from the usual: wrong answers on wide data, exact fits, separable classes, near repeats."""

import tracemalloc

import numpy as np
import pytest
import scipy.linalg as la
import scipy.sparse as sp
from scipy.optimize import nnls
from sklearn.linear_model import LogisticRegression

import karush as kr
from karush.problems import correction
from karush.problems.svd import least_squares


def data(rows, width, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width))
    return X, X[:, ::20].sum(axis=1) + rng.normal(size=rows)


@pytest.fixture
def factorisations(monkeypatch):
    sizes, factor = [], correction.curvature
    monkeypatch.setattr(correction, "curvature", lambda *given: sizes.append(len(given[1])) or factor(*given))
    return sizes


def peak_bytes(work):
    tracemalloc.start()
    result = work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, peak


@pytest.mark.parametrize("kind", [kr.Lasso, kr.LogisticLasso])
@pytest.mark.parametrize("size", [0.0, 0.01, 10.0])
def test_a_far_off_answer_on_wide_data_is_refuted_in_little_memory(kind, size):
    X, y = data(40, 6000)
    problem = kind(X, y > 0, 0.2)
    certificate, peak = peak_bytes(lambda: kr.certify(problem, size * np.cos(np.arange(6000))))
    assert certificate.verdict == "refuted"
    assert certificate.bound <= kr.solve(problem).objective < certificate.objective
    assert peak < 4 * X.nbytes


def test_interpolating_with_every_column_is_refuted_without_listing_the_null_space():
    X, y = data(20, 4000)
    problem, shortest = kr.Lasso(X, y, 1e-7, intercept=False), np.linalg.lstsq(X, y)[0]
    certificate, peak = peak_bytes(lambda: kr.certify(problem, shortest))
    assert max(certificate.residuals.values()) < 1e-6
    assert certificate.verdict == "refuted"
    assert peak < 8 * 4000**2 / 5


def test_one_row_with_thousands_of_tied_columns_has_the_closed_form_optimum():
    problem = kr.LogisticLasso([np.arange(20_000) % 2], [1], 0.1, intercept=False)
    solution, peak = peak_bytes(lambda: kr.solve(problem))
    assert solution.status == "optimal"
    assert solution["coef"].sum() == pytest.approx(np.log(9))
    assert peak < 1e8


@pytest.mark.parametrize("seed", range(3))
def test_wide_nonnegative_least_squares_stops_at_an_exact_fit(seed):
    X, y = data(150, 1000, seed)
    solution = kr.solve(kr.Lasso(X, y, 0, positive=True, intercept=False), max_iter=40)
    assert nnls(X, y)[1] < 1e-10
    assert solution.status == "optimal"
    assert np.abs(X @ solution["coef"] - y).max() < 1e-11


def test_one_factor_serves_for_many_dropped_coefficients(factorisations):
    X, y = data(150, 1000)
    solution = kr.solve(kr.Lasso(X, y, 0, positive=True, l2=1e-3, intercept=False), check=False)
    exact = nnls(np.vstack([X, np.sqrt(1e-3) * np.eye(1000)]), np.pad(y, (0, 1000)))[0]
    assert solution["coef"] == pytest.approx(exact, abs=1e-9)
    assert len(factorisations) < 20


@pytest.mark.parametrize("apart", [1e-12, 1e-8, 1e-5])
@pytest.mark.parametrize("seed", range(8))
def test_dust_on_nearly_repeated_columns_is_never_refuted(apart, seed):
    X, y = data(70, 80, seed)
    X[:, 40:] = X[:, :40] + apart * X[:, 40:]
    problem = kr.Lasso(X, y, 0.02)
    coef = kr.solve(problem)["coef"]
    assert kr.certify(problem, coef + 1e-9 * np.cos(np.arange(80) ** 2)).verdict != "refuted"


def test_nearly_separable_sparse_classes_need_no_exact_step_until_the_end(factorisations):
    rng = np.random.default_rng(0)
    X = sp.random_array((1500, 1500), density=0.006, format="csr", rng=rng)
    scores = X @ (rng.normal(size=1500) * (np.arange(1500) % 20 == 0)) + 0.1 * rng.normal(size=1500)
    problem = kr.LogisticLasso(X, scores > 0, 0.003, intercept=False)
    solution = kr.solve(problem, check=False)
    assert len(factorisations) < 6
    peer = LogisticRegression(
        C=1 / 0.003,
        l1_ratio=1,
        solver="liblinear",
        fit_intercept=False,
        tol=1e-7,
        max_iter=1000,
        random_state=0,
    ).fit(X, problem.y)
    assert solution.objective == pytest.approx(problem.objective(problem.with_best_intercept(peer.coef_[0])))
    assert kr.certify(problem, solution).ok


def test_an_svd_that_does_not_converge_is_done_the_slower_way(monkeypatch):
    X, y = data(30, 6)
    X[:, 1] = X[:, 0]
    shortest, svd = np.linalg.lstsq(X, y)[0], la.svd

    def fails(*given, lapack_driver="gesdd", **options):
        if lapack_driver == "gesdd":
            raise la.LinAlgError("SVD did not converge")
        return svd(*given, lapack_driver=lapack_driver, **options)

    monkeypatch.setattr(la, "svd", fails)
    monkeypatch.setattr(np.linalg, "lstsq", fails)
    assert kr.solve(kr.Ridge(X, y, 0, intercept=False))["coef"] == pytest.approx(shortest)
    assert least_squares(X, y) == pytest.approx(shortest)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", [kr.Lasso, kr.Ridge])
def test_a_constant_column_beside_nearly_equal_ones_is_left_out(seed, kind):
    X, y = data(25, 4, seed)
    X[:, 1], X[:, 3] = X[:, 0] + 1e-5 * X[:, 1], 0.1
    exact = np.linalg.lstsq(X[:, :3] - X[:, :3].mean(axis=0), y - y.mean())[0]
    solution = kr.solve(kind(X, y, 0))
    assert solution.status == "optimal"
    assert solution["coef"] == pytest.approx([*exact, 0], rel=1e-7)
    assert kr.solve(kr.LarsPath(X, y))["coefs"][-1] == pytest.approx([*exact, 0], rel=1e-7)


@pytest.mark.parametrize("seed", range(10))
def test_the_bound_allows_for_the_rounding_of_a_nearly_exact_fit(seed):
    """The columns are orthogonal to the last of Hadamard's, so the optimum is known exactly."""
    columns, rng = la.hadamard(16).astype(float), np.random.default_rng(seed)
    X = columns[:, :4] @ rng.integers(-9, 10, (4, 4))
    problem = kr.Ridge(3 * X, X @ rng.integers(1, 99, 4) + 2.0**-22 * columns[:, -1], 0, intercept=False)
    assert 0 < kr.solve(problem).certificate.bound <= 8 * 2.0**-44
