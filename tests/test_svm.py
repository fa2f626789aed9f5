"""The SVM against exact answers, published values and scikit-learn."""

import json

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.svm import SVC

import karush as kr
from karush.libsvm import read_libsvm
from karush.problems.svm_faces import Face
from karush.reference.kernel_exp import fast_exp
from karush.reference.run import Run
from karush.reference.svm_newton import newton_multipliers

seeds = st.integers(0, 10**6)


def data(seed, rows=40, features=3, noise=0.7):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    scores = X[:, 0] + noise * rng.normal(size=rows)
    return X, np.where(scores > np.median(scores), 1, -1)


def test_heart_scale_gives_the_published_values(public_data):
    solution = kr.solve(kr.SVM(*read_libsvm(public_data / "svm/heart_scale"), kernel="rbf"))
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(100.8773, abs=5e-5)
    assert "132 of 270 rows are support vectors, 107 at the bound" in repr(solution)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a1a_solves_from_the_command_line(public_data, karush, kernel):
    status, out, _ = karush("solve", "svm", public_data / "svm/a1a", "--C", 1, "--kernel", kernel, "--json")
    assert (status, json.loads(out)["status"]) == (0, "optimal")


def test_a_table_needs_its_target(karush, tmp_path):
    (path := tmp_path / "rows.csv").write_text("x,kind\n0,no\n2,yes\n")
    status, out, _ = karush("solve", "svm", path, "--target", "kind", "--c", "inf", "--json")
    assert (status, json.loads(out)["objective"]) == (0, pytest.approx(0.5))
    status, _, error = karush("solve", "svm", path)
    assert status == 2
    assert "--target" in error


@settings(max_examples=20)
@given(seeds, st.sampled_from(["linear", "poly", "rbf"]), st.booleans())
def test_decision_values_agree_with_scikit_learn(seed, kernel, sparse):
    (X, y), new = data(seed), data(seed + 1)[0]
    labels, weights = np.where(y > 0, "yes", "no"), np.random.default_rng(seed).uniform(0.5, 2, len(y))
    options = {"C": 2.0, "kernel": kernel, "gamma": 0.3, "coef0": 1.0}
    peer = SVC(**options, tol=1e-9).fit(X, labels, sample_weight=weights)
    solution = kr.solve(kr.SVM(sp.csr_array(X) if sparse else X, labels, weights=weights, **options))
    assert solution.status == "optimal"
    assert solution.problem.decision(solution.values, new) == pytest.approx(
        peer.decision_function(new), abs=1e-3
    )
    assert list(solution.predict(new)) == list(peer.predict(new))
    assert list(solution["support"]) == sorted(peer.support_)


@pytest.mark.parametrize(("kernel", "gamma"), [("linear", 1), ("rbf", 0.1), ("rbf", 100), ("poly", 0.5)])
def test_rows_that_stay_sparse_give_the_dense_answer(kernel, gamma):
    X, y = data(0, rows=60)
    wide = sp.hstack([sp.csr_array(X), sp.csr_array((60, 20_000))])
    solution = kr.solve(kr.SVM(wide, y, kernel=kernel, gamma=gamma))
    assert solution.status == "optimal"
    assert solution.problem.space.is_sparse
    assert solution.objective == pytest.approx(kr.solve(kr.SVM(X, y, kernel=kernel, gamma=gamma)).objective)


@settings(max_examples=30)
@given(seeds, st.integers(-8, 8), st.sampled_from([0.0, 1e5]), st.sampled_from([0.01, 1.0, 1e4]))
def test_units_and_offsets_change_no_verdict(seed, power, offset, C):
    (X, y), unit = data(seed), 10.0**power
    problem = kr.SVM((X + offset) * unit, y, C / unit**2)
    solution = kr.solve(problem)
    assert solution.status == "optimal"
    assert solution["coef"] * unit == pytest.approx(kr.solve(kr.SVM(X, y, C))["coef"], abs=1e-7)
    coef, late = solution["coef"], solution["intercept_interval"][1] + 1e-4
    assert kr.certify(problem, {"coef": coef, "intercept": solution["intercept"]}).ok
    for wrong in (
        {"coef": coef * (1 + 1e-4)},
        {"coef": coef, "intercept": late},
        {"alpha": solution["alpha"], "coef": coef * (1 + 1e-4)},
        {"alpha": solution["alpha"] * (1 - 1e-4), "coef": coef},
    ):
        assert kr.certify(problem, wrong).verdict == "refuted", list(wrong)


@pytest.mark.parametrize("units", [1e-8, 1e8, [1e-4, 1, 1e4]])
@pytest.mark.parametrize("C", [1.0, 1e6])
def test_badly_scaled_problems_finish(units, C):
    X, y = data(3, rows=200)
    assert kr.solve(kr.SVM((X + 1e4) * units, y, C)).status == "optimal"


def test_an_offset_costs_the_rbf_kernel_no_digits():
    X, y = data(0)
    X = np.round(X * 1024) / 1024
    near, far = (kr.solve(kr.SVM(X + offset, y, kernel="rbf")) for offset in (0, 2.0**30))
    assert far["alpha"] == pytest.approx(near["alpha"], abs=1e-10)


def test_any_intercept_in_its_interval_is_right():
    problem = kr.SVM([[-1], [1]], [0, 1], C=0.1)
    solution = kr.solve(problem)
    assert solution["intercept_interval"] == pytest.approx([-0.8, 0.8])
    assert solution["margin"] == pytest.approx(5)
    verdicts = [
        kr.certify(problem, {"alpha": [0.1, 0.1], "intercept": b}).verdict for b in (-0.8, 0.5, 0.801)
    ]
    assert verdicts == ["certified", "certified", "refuted"]


def test_any_split_of_alpha_between_equal_rows_is_right():
    problem = kr.SVM([[-1], [1], [1], [3]], [0, 1, 1, 1], C=np.inf)
    assert kr.certify(problem, [0.5, 0.1, 0.4, 0]).ok
    assert kr.certify(problem, {"alpha": [0.5, 0.1, 0.399, 0.001], "coef": [1]}).verdict == "refuted"


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_overlapping_classes_have_no_hard_margin(kernel):
    X, y = data(1, features=2, noise=5)
    problem = kr.SVM(np.vstack([X, X[0]]), np.append(y, -y[0]), np.inf, kernel=kernel)
    assert kr.solve(problem).status == "infeasible"
    assert kr.compare(problem, solvers=["clarabel"]).rows[0].certified


def test_a_thin_margin_is_not_called_infeasible():
    problem = kr.SVM([[0], [1], [1 + 1e-9], [2]], [0, 0, 1, 1], np.inf)
    assert kr.solve(problem)["margin"] == pytest.approx(5e-10)
    assert kr.certify(problem, {"status": "infeasible", "alpha": [0, 1, 1, 0]}).verdict == "refuted"


@pytest.mark.parametrize("unit", [2.0**-40, 1.0, 2.0**40])
def test_a_kernel_must_be_psd_at_its_own_scale(unit):
    X, y = data(0)
    rounded = kr.solve(kr.SVM((unit * X @ X.T).astype(np.float32), y, 1 / unit, kernel="precomputed"))
    assert rounded.status == "optimal"
    assert rounded.objective * unit == pytest.approx(kr.solve(kr.SVM(X, y)).objective, rel=1e-5)
    with pytest.raises(kr.InputError, match="not positive semidefinite"):
        kr.SVM(unit * (X @ X.T - 1e-3 * np.eye(len(y))), y, kernel="precomputed")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"C": 0}, "C"),
        ({"y": [1, 1, 1]}, "two classes"),
        ({"weights": [1, 0, 1]}, "two classes"),
        ({"kernel": "sigmoid"}, "kernel"),
        ({"kernel": "poly", "coef0": -1}, "semidefinite"),
        ({"kernel": "precomputed"}, "3 × 3"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(kr.InputError, match=message):
        kr.SVM(**{"X": [[0], [1], [2]], "y": [1, -1, 1]} | changes)


def test_limits_stop_the_solver_and_models_refuse_a_large_kernel():
    problem = kr.SVM(*data(0, rows=2000, features=10), kernel="rbf")
    stopped = kr.solve(problem, check=False, max_iter=1, history=True)
    assert (stopped.status, len(stopped.history["gap"])) == ("inaccurate", 1)
    assert kr.solve(problem).status == "optimal"
    with pytest.raises(kr.NotApplicable, match="2000 rows"):
        kr.solve(problem, "clarabel")


def test_the_fast_exponential_is_accurate():
    exponents = -np.geomspace(1e-12, 299, 5000)
    assert fast_exp(exponents.copy()) == pytest.approx(np.exp(exponents), rel=1e-15, abs=0)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize(("rows", "features"), [(700, 8), (1100, 8), (900, 160), (80, 300)])
@pytest.mark.usefixtures("several_threads")
def test_kernels_that_are_kept_or_tiled_agree_with_scikit_learn(kernel, rows, features):
    X, y = data(0, rows, features)
    peer = SVC(kernel=kernel, gamma="auto", tol=1e-7).fit(X, y)
    solution = kr.solve(problem := kr.SVM(X, y, kernel=kernel))
    assert solution.status == "optimal"
    assert problem.decision(solution.values, X) == pytest.approx(peer.decision_function(X), abs=1e-3)
    assert kr.certify(problem, 0.9999 * solution["alpha"]).verdict == "refuted"


@pytest.mark.usefixtures("several_threads")
def test_nothing_that_the_solver_computes_reaches_the_certificate(monkeypatch):
    monkeypatch.setattr("karush.reference.svm.fast_exp", lambda x: np.exp(1.01 * x, out=x))
    problem = kr.SVM(*data(0), kernel="rbf")
    wrong = kr.solve(problem, check=False)
    monkeypatch.undo()
    assert kr.certify(problem, wrong).verdict == "refuted"


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("rows", "features"), [(400, 10), (120, 150)])
@pytest.mark.usefixtures("several_threads")
def test_newtons_multipliers_are_clarabels(form, rows, features):
    X, y = data(0, rows, features)
    X = np.column_stack(
        [X * np.geomspace(0.1, 10, features), np.zeros((rows, 5000 * (form is sp.csr_array)))]
    )
    problem = kr.SVM(form(X), y, C=3)
    alpha = newton_multipliers(Face(problem, np.zeros(rows)), Run())
    assert alpha == pytest.approx(kr.solve(problem, "primal/clarabel")["alpha"], abs=1e-5)


@pytest.mark.parametrize(("C", "status"), [(1e9, "optimal"), (np.inf, "infeasible")])
@pytest.mark.usefixtures("several_threads")
def test_a_long_linear_problem_with_a_huge_C_takes_few_exact_steps(C, status):
    X, y = data(0, 2000, 6)
    assert kr.solve(kr.SVM(X * np.geomspace(1e-3, 1e3, 6), y, C), max_iter=200).status == status


@pytest.mark.parametrize("C", [1e5, 1e9])
def test_alpha_without_coef_is_not_refuted_for_rounding_that_an_offset_magnifies(C):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 3))
    problem = kr.SVM(100 * X + 1e6, np.sign(X[:, 0] + rng.normal(size=40)), C)
    solution = kr.solve(problem)
    assert solution.status == "optimal"
    answer = {"alpha": solution["alpha"], "intercept": solution["intercept"]}
    assert kr.certify(problem, answer).verdict != "refuted"
    assert not kr.certify(problem, answer | {"intercept": answer["intercept"] + 1e-3}).ok


@pytest.mark.parametrize("seed", range(4))
def test_empty_sparse_columns_change_nothing(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(800, 5))
    y = X[:, 0] + rng.normal(size=800) > 0
    padded = kr.solve(kr.SVM(sp.hstack([sp.csr_array(X), sp.csr_array((800, 1000))]), y, 100))
    assert padded.status == "optimal"
    assert padded["coef"][:5] == pytest.approx(kr.solve(kr.SVM(X, y, 100))["coef"], abs=1e-6)


@pytest.mark.parametrize("C", [1e-3, 1e-6])
def test_a_small_C_on_far_rows_shares_the_larger_class_equally_in_few_steps(C):
    """The kernel is the identity, so the smaller class is at its bound and the larger one balances it."""
    y = np.where(np.arange(1000) < 480, 1, -1)
    solution = kr.solve(kr.SVM(20.0 * np.arange(1000)[:, None], y, C, kernel="rbf"), max_iter=60)
    assert solution.status == "optimal"
    assert solution["alpha"] == pytest.approx(np.where(y > 0, C, C * 480 / 520), rel=1e-8, abs=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", [2, 5, 6, 7])
def test_a_hard_margin_between_nearly_equal_rows_does_not_overflow(seed):
    X, y = data(seed, 800, 9)
    X[400:] = X[:400] + 1e-9 * X[400:]
    solution = kr.solve(kr.SVM(X, y, np.inf, kernel="rbf"))
    assert (solution.status, solution.certificate.verdict) == ("inaccurate", "inconclusive")


def test_a_flat_kernel_with_no_signal_binds_many_rows_in_a_step():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, 10)), rng.random(1500) < 0.15
    solution = kr.solve(kr.SVM(X, y, kernel="rbf", gamma=1e-3), max_iter=300)
    assert solution.status == "optimal"
    peer = SVC(gamma=1e-3, tol=1e-6).fit(X, y)
    assert solution.problem.decision(solution.values, X) == pytest.approx(peer.decision_function(X), abs=1e-4)


@pytest.mark.parametrize("repeated", [False, True])
@pytest.mark.parametrize("shape", [(60, 900), (800, 900)])
def test_a_wide_linear_problem_is_libsvms(shape, repeated):
    X, y = data(0, *shape)
    if repeated:
        X[1], y[1] = X[0], y[0]
    solution, peer = kr.solve(kr.SVM(X, y)), SVC(kernel="linear", tol=1e-8).fit(X, y)
    assert solution.status == "optimal"
    assert solution["coef"] == pytest.approx(peer.coef_[0], abs=1e-5)
