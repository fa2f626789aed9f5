"""Sweeps, against cold solves and closed forms."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import karush as kr
from karush.reference import lars_path

DIABETES = kr.dataset("diabetes", standardised=True)
LASSO = kr.Lasso(**DIABETES, lam=100)
LAMS = np.geomspace(2e4, 10, 6)


@pytest.mark.parametrize("kind", [kr.Lasso, kr.Ridge])
def test_a_path_matches_cold_solves_and_shares_its_data(kind):
    result = kr.sweep(kind(**DIABETES, lam=1), lam=LAMS)
    cold = [kr.solve(kind(**DIABETES, lam=lam)) for lam in LAMS]
    assert all(solution.certificate.ok for solution in result.solutions)
    assert result["coef"] == pytest.approx(np.array([s["coef"] for s in cold]), abs=1e-5)
    assert result.objectives == pytest.approx([s.objective for s in cold])
    assert len({id(solution.problem.design) for solution in result.solutions}) == 1


def test_a_variant_sweeps_its_base_in_parallel():
    result = kr.sweep(kr.constrain(LASSO, sign=lambda v: v.coef >= 0), "lam", LAMS, n_jobs=2)
    truth = kr.sweep(LASSO.replace(positive=True), lam=LAMS, check=False)
    assert result.ok
    assert result["coef"] == pytest.approx(truth["coef"], abs=1e-5)
    assert truth.solutions[0].certificate is None


def test_an_svm_starts_from_a_larger_c():
    svm = kr.SVM([[-1.0], [1.0]], [-1, 1])
    assert kr.sweep(svm, C=[10, 0.25, 0.1, 1])["coef"].ravel() == pytest.approx([1, 0.5, 0.2, 1])


def test_infeasible_points_are_shown():
    def budgeted(total):
        return kr.constrain(LASSO, sign=lambda v: v.coef >= 0, budget=lambda v: cp.sum(v.coef) == total)

    result = kr.sweep(budgeted, [5, -1, 10])
    assert result.ok
    assert result.statuses == ["optimal", "infeasible", "optimal"]
    assert result["coef"].sum(axis=1) == pytest.approx([5, np.nan, 10], nan_ok=True)
    assert "1 infeasible" in repr(result)
    assert result.to_dict()["objectives"][1] is None


def test_a_parameter_is_restored():
    x, floor = cp.Variable(name="x"), cp.Parameter(name="floor", value=7.0)
    problem = cp.Problem(cp.Minimize(x**2), [x >= floor])
    assert kr.sweep(problem, floor, [1, 2]).objectives == pytest.approx([1, 4])
    assert kr.sweep(problem, floor=[3]).objectives == pytest.approx([9])
    variant = kr.constrain(LASSO, floor=lambda v: v.coef[0] == floor)
    variant = kr.constrain(variant, sign=lambda v: v.coef >= 0)
    assert kr.sweep(variant, floor, [1, 2])["coef"][:, 0] == pytest.approx([1, 2])
    assert floor.value == 7
    assert x.value is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lamb": [1]}, "no argument 'lamb'"),
        ({"lam": []}, "no values"),
        ({"lam": 3}, "must be a sequence"),
        ({"lam": [1, -1]}, "lam"),
        ({"lam": [1], "l2": [1]}, "one range"),
        ({"lam": [1], "n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_ranges_are_named(arguments, message):
    with pytest.raises(kr.InputError, match=message):
        kr.sweep(LASSO, **arguments)


@pytest.mark.parametrize("shape", [(40, 6), (15, 40)])
@pytest.mark.parametrize("options", [{}, {"positive": True}, {"l2": 2.0}, {"intercept": False}])
def test_one_pass_down_the_path_gives_each_lam_in_the_order_asked(shape, options):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=shape) + 1, rng.uniform(0.5, 2, shape[0])
    problem = kr.Lasso(X, X[:, :3].sum(axis=1) + rng.normal(size=len(X)), 1.0, weights=weights, **options)
    lams = problem.lam_max * np.array([0.3, 2, 0.01, 1, 0.3, 0.9, 0.1, 0.03])
    result = kr.sweep(problem, lam=lams, check=False)
    assert {solution.method for solution in result.solutions} == {"lars"}
    by_descent = kr.sweep(problem, lam=lams, method="coordinate_descent")
    assert {solution.method for solution in by_descent.solutions} == {"coordinate_descent"}
    for name in ("coef", "intercept"):
        assert result[name] == pytest.approx(by_descent[name], abs=1e-10)


def test_lassos_on_different_data_do_not_share_a_path():
    result = kr.sweep(lambda scale: kr.Lasso([[1.0], [-1.0]], [scale, -scale], 1.0), range(1, 8), check=False)
    assert result["coef"].ravel() == pytest.approx(np.arange(1, 8) - 0.5)


def test_a_point_that_the_path_gets_wrong_is_solved_again(monkeypatch):
    knots = lars_path._lasso_knots
    monkeypatch.setattr(
        lars_path, "_lasso_knots", lambda *given: ((lam, 1.01 * c) for lam, c in knots(*given))
    )
    result = kr.sweep(LASSO, lam=LAMS)
    assert result.ok
    assert result["coef"] == pytest.approx(
        np.array([kr.solve(LASSO.replace(lam=lam))["coef"] for lam in LAMS])
    )


@pytest.mark.parametrize("convert", [np.array, sp.csr_array])
def test_any_sweep_holds_the_matrix_once_and_apart_from_the_users(convert):
    X = convert(np.array([[1.0, 2.0], [-1.0, 0.0], [0.0, 1.0]]))
    cells = X.data if sp.issparse(X) else X
    cells.flags.writeable = False  # which its owner can undo
    problem = kr.Lasso(X, [1, -1, 0], 0.1)
    cells.flags.writeable = True
    cells *= 0
    assert problem.X[0, 1] == 2
    assert all(solution.problem.X is problem.X for solution in kr.sweep(problem, l2=[0, 1, 2]).solutions)


def test_tiny_lams_on_nearly_dependent_columns_are_right_even_unchecked():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 20)) + 1e7, rng.normal(size=60)
    problem = kr.Lasso(X, y, 1, intercept=False)
    result = kr.sweep(problem, lam=problem.lam_max * np.array([1, 0.1, 0.01, 1e-4, 1e-7, 0]), check=False)
    assert result.objectives[-1] == pytest.approx(np.linalg.lstsq(X, y)[1][0] / 2)
    assert all(kr.certify(each.problem, each).ok for each in result.solutions)
