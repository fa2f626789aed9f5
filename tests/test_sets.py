"""Projections and constrained least squares, against exact answers and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import isotonic_regression, lsq_linear, nnls

import karush as kr
from karush.comparisons.sets import SETS, empty_polyhedron
from karush.reference.pava import pava

sets = kr.sets
seeds = st.integers(0, 10**6)
each_set = pytest.mark.parametrize("name", SETS)
EXACT = [
    (sets.Ball(), [3, 4], [0.6, 0.8]),
    (sets.Ball(), [3e15, 4e15], [0.6, 0.8]),
    (sets.Ball(1e12), [3, 4], [3, 4]),
    (sets.Ball(5, [1e6, 1e6]), [1e6 + 6, 1e6 + 8], [1e6 + 3, 1e6 + 4]),
    (sets.Ball(0), [3, 4], [0, 0]),
    (sets.Box(0, [1, None]), [2, 3], [1, 3]),
    (sets.Box(-1e15, 1e15), [2, 3], [2, 3]),
    (sets.Orthant(), [-1e15, 2], [0, 2]),
    (sets.Orthant(), [-1, -2], [0, 0]),
    (sets.Halfspace([1, 1], 1), [2, 1], [1, 0]),
    (sets.Halfspace([1, 1], 0), [2, 2], [0, 0]),
    (sets.Affine([[1, 1, 0], [2, 2, 0]], [1, 2]), [2, 1, 5], [1, 0, 5]),
    (sets.Simplex(), [1e12 + 0.5, 1e12, 0], [0.75, 0.25, 0]),
    (sets.L1Ball(2), [3, -2, 0.5], [1.5, -0.5, 0]),
    (sets.SecondOrderCone(), [0, 6, 8], [5, 3, 4]),
    (sets.SecondOrderCone(), [-5, 3, 4], [0, 0, 0]),
    (sets.MonotoneCone(), [1e6 + 3, 1e6 + 1, 1e6 + 4], [1e6 + 2, 1e6 + 2, 1e6 + 4]),
    (sets.Polyhedron([[1, 0], [0, 1], [1, 1]], [1, 1, 2]), [3, 2], [1, 1]),
]


@pytest.mark.parametrize(("onto", "point", "truth"), EXACT, ids=str)
def test_exact_projections_are_found_and_told_from_near_misses(onto, point, truth):
    problem, nudge = kr.Projection(point, onto), np.cos(np.arange(len(point)))
    assert kr.project(point, onto) == pytest.approx(truth, rel=1e-14, abs=1e-14)
    assert kr.certify(problem, truth).ok
    assert kr.certify(problem, truth + 1e-9 * nudge).ok
    assert kr.certify(problem, truth + 1e-4 * nudge).verdict == "refuted"


@given(seeds, st.sampled_from(list(SETS)), st.integers(-8, 8), st.integers(-8, 8))
def test_verdicts_hold_in_any_units(seed, name, power, rows_power):
    rng, unit, size = np.random.default_rng(seed), 10.0**power, 10.0**rows_power
    within, A = SETS[name](rng, 4, unit), size * rng.normal(size=(9, 4))
    for problem in (
        kr.Projection(2 * unit * rng.normal(size=4), within),
        kr.ConstrainedLeastSquares(A, 3 * size * unit * rng.normal(size=9), within),
    ):
        x = kr.solve(problem)["x"]
        nudge = (np.abs(x).max() or unit) * rng.choice([-1, 1], 4)
        assert kr.certify(problem, x + 1e-9 * nudge).ok
        assert kr.certify(problem, x + 1e-4 * nudge).verdict == "refuted"


@each_set
def test_a_wrong_witness_vouches_for_nothing(name):
    rng = np.random.default_rng(1)
    within = SETS[name](rng, 5, 1.0)
    wrong = np.mean([kr.project(5 * rng.normal(size=5), within) for _ in range(4)], axis=0)
    point = 3 * rng.normal(size=5)
    for problem in (kr.Projection(point, within), kr.ConstrainedLeastSquares(np.eye(5), point, within)):
        assert not problem.certify({"x": wrong, "witness": wrong}, 1e-6).ok


@each_set
@pytest.mark.parametrize("kind", ["ill", "wide", "deficient", "scaled", "far"])
def test_the_default_solver_is_certified_on_hard_matrices(name, kind):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        A = rng.normal(size=(5 if kind == "wide" else 25, 10))
        b = rng.normal(size=len(A)) * (1e6 if kind == "far" else 3)
        if kind == "ill":
            left, _, right = np.linalg.svd(A, full_matrices=False)
            A = left * np.logspace(0, -8, 10) @ right
        if kind == "deficient":
            A = A[:, :4] @ rng.normal(size=(4, 10))
        if kind == "scaled":
            A *= 10.0 ** rng.integers(-4, 5, 10)
        solution = kr.solve(kr.ConstrainedLeastSquares(A, b, SETS[name](rng, 10, 1.0)), "exact")
        assert solution.status == "optimal", (seed, solution)


@pytest.mark.parametrize("far", [-1e15, -1e7, 1e7, 1e15])
@pytest.mark.parametrize(
    "within",
    [sets.Polyhedron(np.vstack([np.eye(2), -np.eye(2)]), [1, 1, 0, 0]), sets.Box(0, 1), sets.Box(1, None)],
)
def test_a_far_point_hides_no_error(within, far):
    point = [far, -abs(far)]
    for problem in (kr.Projection(point, within), kr.ConstrainedLeastSquares(np.eye(2), point, within)):
        x = kr.project(point, within)
        assert kr.certify(problem, x).verdict != "refuted"
        assert not kr.certify(problem, x + 1e-3 * np.abs(x).max(initial=1.0)).ok


def test_bounded_fits_match_scipy():
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(80, 50)), rng.normal(size=80)
    for within, truth in (
        (sets.Orthant(), nnls(A, b)[0]),
        (sets.Box(-0.1, 0.1), lsq_linear(A, b, (-0.1, 0.1), method="bvls", tol=1e-14).x),
    ):
        assert kr.solve(kr.ConstrainedLeastSquares(A, b, within))["x"] == pytest.approx(truth, abs=1e-11)


def test_an_error_that_the_fit_hides_is_refuted():
    A = np.array([[1, 1], [1, 1 + 1e-7]])
    problem = kr.ConstrainedLeastSquares(A, A @ [1, 1], sets.Orthant())
    assert kr.certify(problem, [1, 1]).ok
    assert kr.certify(problem, [1.01, 0.99]).verdict == "refuted"


@given(seeds)
def test_pava_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    y, weights = rng.integers(-3, 4, 30) + np.arange(30) // 6, rng.uniform(0.1, 5, 30)
    assert pava(y, weights) == pytest.approx(isotonic_regression(y, weights=weights).x, abs=1e-13)


@given(seeds)
def test_an_empty_set_is_proved_empty(seed):
    for onto in (empty_polyhedron(np.random.default_rng(seed), 2), sets.Affine([[1, 2], [2, 4]], [1, 3])):
        solution = kr.solve(kr.Projection([1, 2], onto))
        assert solution.status == "infeasible"
        assert solution["y"] @ onto.A == pytest.approx(0, abs=1e-12)
        assert solution["y"] @ onto.b < 0
        assert kr.certify(solution.problem, [1, 2]).verdict == "refuted"
        with pytest.raises(kr.InputError, match="empty"):
            kr.project([1, 2], onto)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sets.Ball(-1), "radius is negative"),
        (lambda: sets.Box([0, 2], 1), r"x\[1\]"),
        (lambda: sets.Box(np.nan, 1), "lower has NaN"),
        (lambda: sets.Halfspace([0, 0], 1), "a is zero"),
        (lambda: kr.project([1, 2], sets.Ball), "the class Ball"),
        (lambda: kr.Projection([1, 2], sets.Ball(1, [0, 0, 0])), "3 dimensions"),
        (lambda: kr.ConstrainedLeastSquares([[1]], [1, 2], sets.Ball()), "b has 2 entries"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(kr.InputError, match=message):
        build()


def test_a_table_is_loaded(karush, tmp_path):
    (table := tmp_path / "mix.csv").write_text("u,v,y\n1,0,3\n0,1,4\n")
    status, out, _ = karush("solve", "constrained-least-squares", table, "--target", "y", "--radius", "2.5")
    assert status == 0
    assert "3.125" in out
