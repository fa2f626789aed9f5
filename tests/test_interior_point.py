import csv
import json
from pathlib import Path

import numpy as np
import planted_qps as planted
import pytest
import scipy.sparse as sp
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.io import loadmat
from scipy.optimize import isotonic_regression, linprog

import karush as kr
from karush.reference.qp import interior_point
from karush.reference.run import Run

generators = st.integers(0, 2**32).map(np.random.default_rng)
decades = st.sampled_from([0, 9])
CASES = {path.stem: json.loads(path.read_text()) for path in (Path(__file__).parent / "cases").glob("*.json")}


def solved(problem, status="optimal"):
    solution = interior_point(problem, Run())
    assert solution.status == status, solution.message
    return solution


@given(generators, decades, st.booleans())
@example(np.random.default_rng(1753), 9, True)
def test_degenerate_optima_are_exact_in_any_units(rng, decades, loose):
    data, x = planted.solvable(rng)
    P, q = data[:2]
    problem, units, objective_unit = planted.in_other_units(
        planted.loosely_bounded(data) if loose else data, rng, decades
    )
    solution = solved(problem)
    assert solution.objective * objective_unit == pytest.approx(x @ P @ x / 2 + q @ x, abs=1e-9)
    assert P @ (units * solution["x"]) == pytest.approx(P @ x, abs=1e-9)
    assert kr.certify(problem, solution).ok


@settings(max_examples=25)
@given(generators, decades, st.sampled_from([1, 1e-5]), st.booleans())
def test_infeasibility_is_proved_even_if_slight_or_beside_a_descent_ray(rng, decades, margin, descends):
    data, x = planted.solvable(rng)
    if descends:
        data, x = planted.unbounded(data, x, rng)
    problem, _, _ = planted.in_other_units(planted.infeasible(data, x, rng, margin), rng, decades)
    y = solved(problem, "infeasible")["y"]
    assert np.all(np.abs(problem.A.T @ y) <= 1e-9 * np.abs(problem.A.T) @ np.abs(y))
    assert problem.u[y > 0] @ y[y > 0] + problem.l[y < 0] @ y[y < 0] < 0


@settings(max_examples=25)
@given(generators, decades)
@example(np.random.default_rng(1288), 9)  # x overflows
def test_unboundedness_is_proved(rng, decades):
    data, _ = planted.unbounded(*planted.solvable(rng), rng)
    problem, _, _ = planted.in_other_units(data, rng, decades)
    solution = solved(problem, "unbounded")
    assert problem.q @ solution["ray"] < 0
    assert kr.certify(problem, solution).ok


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case["family"] == "QP"])
def test_cases_that_released_solvers_get_wrong(name):
    right = np.array(CASES[name]["right"]["x"])
    assert solved(kr.QP(**CASES[name]["arguments"]))["x"] == pytest.approx(right, rel=1e-8, abs=1e-14)


@pytest.mark.parametrize("density", [1.0, 0.02])
@pytest.mark.parametrize("curved", [False, True])
def test_larger_problems_with_redundant_equalities(density, curved):
    rng, n = np.random.default_rng(0), 200
    A = rng.normal(size=(300, n)) * (rng.random((300, n)) < density)
    A = np.vstack([A[:10] + A[10:20], A, np.eye(n)])
    P = A[100:150].T @ A[100:150] * curved
    x, y = rng.normal(size=n), rng.random(len(A)) * (rng.random(len(A)) < 0.3)
    u = A @ x + ((y == 0) & (np.arange(len(A)) >= 40))
    l = np.where(np.arange(len(A)) < 40, u, u - 5)
    store = np.asarray if density == 1 else sp.csc_array
    problem = kr.QP(store(P), -P @ x - A.T @ y, store(A), l, u)
    assert solved(problem).objective == pytest.approx(problem.objective({"x": x}), rel=1e-10)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("equalities", "condition"), [(0, 1e1), (0, 1e8), (20, 1e1)])
def test_single_precision_leaves_no_trace(order, equalities, condition):
    rng, n, m = np.random.default_rng(0), 130, 260
    basis, A = np.linalg.qr(rng.normal(size=(n, n)))[0], rng.normal(size=(m, n))
    P = basis * np.geomspace(1, 1 / condition, n) @ basis.T
    P = (P + P.T) / 2
    x, y = rng.normal(size=n), (1 + rng.random(m)) * (np.arange(m) < 110)
    u = A @ x + (y == 0)
    l = np.where(np.arange(m) < equalities, u, -np.inf)
    solution = solved(kr.QP(P.copy(order), -P @ x - A.T @ y, A.copy(order), l, u))
    assert solution["x"] == pytest.approx(x, abs=1e-10)
    assert solution["y"] == pytest.approx(y, abs=1e-10)


def test_a_wide_linear_program_with_free_variables():
    rng, n, free = np.random.default_rng(0), 400, 5
    A = rng.normal(size=(20, n))
    b, q = A @ rng.random(n), rng.normal(size=20) @ A + rng.random(n) * (np.arange(n) >= free)
    truth = linprog(q, A_eq=A, b_eq=b, bounds=[(None, None)] * free + [(0, None)] * (n - free))
    # The bounds come first, so the solver has to reorder the rows.
    l, u = (np.concatenate([np.full(n - free, bound), b]) for bound in (0, np.inf))
    solution = solved(kr.QP(None, q, np.vstack([np.eye(n)[free:], A]), l, u))
    assert solution["x"] == pytest.approx(truth.x, abs=1e-8)
    assert solution["y"][-20:] == pytest.approx(-truth.eqlin.marginals, abs=1e-8)


def test_multipliers_that_pile_up_along_a_chain_take_few_steps():
    n = 3000
    data = np.cos(np.linspace(0, 5, n))
    rises = sp.eye_array(n - 1, n, k=1) - sp.eye_array(n - 1, n)
    solution = solved(kr.QP(sp.eye_array(n), -data, rises, 0))
    assert solution["x"] == pytest.approx(isotonic_regression(data).x, abs=1e-9)
    assert solution.iterations < 30


@pytest.mark.parametrize("seed", range(12))
def test_an_optimum_on_loose_bounds_is_not_claimed_while_its_small_entries_are_wrong(seed):
    rng = np.random.default_rng(seed)
    data, _ = planted.unbounded(*planted.solvable(rng), rng)
    problem = kr.QP(*planted.loosely_bounded(data))
    solution = interior_point(problem, Run())
    assert solution.status == "inaccurate" or kr.certify(problem, solution, tol=1e-4).verdict != "refuted"


def test_no_constraints():
    assert solved(kr.QP([[2, 0], [0, 0]], [-2, 0]))["x"][0] == pytest.approx(1)
    assert solved(kr.QP(None, [0, 0])).objective == 0
    assert solved(kr.QP([[2, 0], [0, 0]], [-2, 1]), "unbounded")["ray"] == pytest.approx([0, -1])


def test_an_empty_row_can_be_the_contradiction():
    problem = kr.QP(None, [1], [[0], [1]], [1e-9, 0], None)
    assert solved(problem, "infeasible")["y"] == pytest.approx([-1, 0])


def test_history_and_limits():
    problem = kr.QP(None, [-3, -5], [[1, 0], [0, 2], [3, 2]], 0, [4, 12, 18])
    history = interior_point(problem, Run(history=True)).history
    assert history["objective"][-1] == pytest.approx(-36, rel=1e-3)
    assert history["gap"][-1] < 1e-3 * history["gap"][0]
    for run, remedy in [(Run(max_iter=1), "max_iter"), (Run(time_limit=0), "time_limit")]:
        stopped = interior_point(problem, run)
        assert stopped.status == "inaccurate"
        assert remedy in stopped.message


@pytest.mark.parametrize(
    "name",
    ["HS21", "QAFIRO", "DUALC8", "QSCORPIO", "QBORE3D", "QGROW7", "YAO", "QPCBLEND", "QSCSD6", "PRIMAL2"],
)
def test_maros_meszaros(public_data, name):
    data = loadmat(public_data / "maros_meszaros" / "mat" / f"{name}.mat")
    q, l, u, r = (data[key].astype(float).ravel() for key in "qlur")
    problem = kr.QP(data["P"].astype(float), q, data["A"].astype(float), l, u, r=r[0])
    solution = solved(problem)
    assert solution.objective == pytest.approx(published(public_data / "maros_meszaros")[name], rel=1e-6)
    Ax = problem.A @ solution["x"]
    assert np.maximum(l - Ax, Ax - u).max() < 1e-6
    assert kr.certify(problem, solution).ok


def test_netlib(public_data):
    optima = published(public_data / "netlib")
    paths = sorted((public_data / "netlib").glob("*/*.mps"))
    assert len(paths) >= 14
    for path in paths:
        problem, kind = kr.read(path), path.parent.name
        solution = solved(problem, "optimal" if kind == "feasible" else kind)
        assert kr.certify(problem, solution).ok, path.name
        if kind == "feasible":
            assert solution.objective - problem.r == pytest.approx(optima[path.stem], rel=1e-6)


def published(folder):
    with (folder / "optima.csv").open() as file:
        return {row["name"]: float(row["optimum"]) for row in csv.DictReader(file)}


@pytest.mark.parametrize("horizon", [80, 1500])
def test_a_state_that_decays_past_rounding_and_underflow_follows_the_riccati_gain(horizon):
    """Minimise Σ xₜ² + uₜ² with xₜ₊₁ = xₜ + uₜ. The gain is the golden ratio's inverse."""
    eye, before = sp.eye_array(horizon), sp.eye_array(horizon, k=-1)
    A, start = sp.hstack([eye - before, -before]), np.eye(1, horizon)[0]
    solution = kr.solve(kr.QP(sp.eye_array(2 * horizon), np.zeros(2 * horizon), A, start, start))
    assert solution.status == "optimal"
    decay = (3 - np.sqrt(5)) / 2
    np.testing.assert_allclose(solution["x"][:60], decay ** np.arange(60), rtol=1e-9)


def test_an_ill_conditioned_optimum_gets_a_careful_second_attempt():
    """The dual of trend filtering, in whole numbers so that the planted x is exact."""
    D = sp.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(3000, 3002))
    x = np.random.default_rng(0).integers(-50, 50, 3000).astype(float)
    problem = kr.QP(D @ D.T, -(D @ (D.T @ x)), sp.eye_array(3000), -1e4, 1e4)
    solution = kr.solve(problem)
    assert solution.status == "optimal"
    assert np.abs(solution["x"] - x).max() <= 1e-9
    assert "pivoting" in solution.message
    stopped = kr.solve(problem, max_iter=kr.solve(problem, check=False).iterations + 1)
    assert stopped.status == "inaccurate"
    assert "raise max_iter" in stopped.message
