import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator
from scipy.optimize import isotonic_regression, nnls
from sklearn.isotonic import IsotonicRegression

import karush as kr

seeds = st.integers(0, 10**6)
models = st.sampled_from([(1, None), (1, 4), (1, 40), (2, 3)])


def sample(seed, axes=1, rows=25):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 16, (rows, axes)).astype(float)
    y = np.round(x.sum(axis=1) / 4 * 256 + rng.normal(size=rows) * 256) / 256
    return x.squeeze(), y, rng.choice([0.5, 1, 3], rows)


@given(seeds, st.booleans())
def test_pooling_is_scikit_learns(seed, increasing):
    x, y, w = sample(seed)
    peer = IsotonicRegression(increasing=increasing, out_of_bounds="clip").fit(x, y, sample_weight=w)
    problem = kr.Isotonic(x, y, weights=w, increasing=increasing)
    solution, new = kr.solve(problem), np.linspace(-1, 17, 50)
    assert solution.status == "optimal"
    np.testing.assert_allclose(solution.predict(new), peer.predict(new), atol=1e-12)
    assert kr.certify(problem, peer.predict(x)).ok


def test_a_million_points_are_scipys_and_certified():
    x = np.random.default_rng(0).random(10**6)
    y = x + np.sin(1e9 * x)
    solution = kr.solve(kr.Isotonic(x, y))
    assert solution.status == "optimal"
    np.testing.assert_allclose(solution["levels"], isotonic_regression(y[np.argsort(x)]).x, atol=1e-10)


@pytest.mark.parametrize("increasing", [True, False])
@pytest.mark.usefixtures("several_threads")
def test_pools_and_errors_are_followed_across_blocks(increasing):
    rng = np.random.default_rng(0)
    x, w = np.arange(100_000), rng.uniform(0.5, 2, 100_000)
    y = (np.where(x < 90_000, 0, x / 1e5) + rng.normal(size=len(x)) - x / 1e4 * (x < 90_000)) * (
        2 * increasing - 1
    )
    problem = kr.Isotonic(x, y, weights=w, increasing=increasing)
    right = isotonic_regression(y, weights=w, increasing=increasing).x
    assert right[100] == right[80_000]
    assert problem.certify({"fitted": right}, 1e-6).ok  # by its own pools, with no solver's hint
    assert "fitted[99999]" in kr.certify(problem, right + 1e-4 * (2 * increasing - 1) * (x == 99_999)).reason
    assert kr.certify(problem, np.full(len(x), np.average(y, weights=w))).verdict == "refuted"


@pytest.mark.usefixtures("several_threads")
def test_many_rows_with_close_and_equal_x_are_sorted_exactly():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 20, 40_000) + rng.integers(0, 500, 40_000) * 2.0**-46
    np.testing.assert_array_equal(kr.Isotonic(x, x).thresholds, np.unique(x))


@pytest.mark.usefixtures("several_threads")
def test_thresholds_on_many_rows_are_least_squares():
    rng = np.random.default_rng(0)
    x, w = rng.random(70_000), rng.uniform(0.5, 2, 70_000)
    y, thresholds = x + 0.1 * rng.normal(size=len(x)), np.linspace(0, 1, 4)
    hats = np.column_stack([np.interp(x, thresholds, hat) for hat in np.eye(4)])
    peer = np.linalg.lstsq(hats * np.sqrt(w)[:, None], y * np.sqrt(w))[0]
    np.testing.assert_allclose(
        kr.solve(kr.Isotonic(x, y, weights=w, knots=thresholds))["levels"], peer, atol=1e-10
    )


@given(seeds, st.sampled_from([2, 5, 12, 60]))
def test_thresholds_match_scipys_nonnegative_least_squares(seed, K):
    x, y, w = sample(seed)
    thresholds = np.linspace(x.min(), x.max(), K)
    ramps = np.column_stack(
        [np.ones(len(x)), np.clip((x[:, None] - thresholds[:-1]) / np.diff(thresholds), 0, 1)]
    )
    peer = nnls(ramps * np.sqrt(w)[:, None], (y + 100) * np.sqrt(w))[1] ** 2 / 2
    solution = kr.solve(kr.Isotonic(x, y, weights=w, knots=K), "active_set")
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(peer, rel=1e-7)
    assert np.all(np.diff(solution["levels"]) >= 0)


def test_empty_intervals_are_bridged_and_the_ends_are_constant():
    solution = kr.solve(kr.Isotonic([0, 0, 4, 9], [1, 3, 5, 7], knots=[0, 1, 2, 4]))
    np.testing.assert_allclose(solution["levels"], [2, 3, 4, 6])
    np.testing.assert_allclose(solution.predict([-5, 3, 50]), [2, 5, 6])


def test_a_grid_reproduces_a_monotone_multilinear_function():
    x = np.random.default_rng(0).random((300, 3))
    y = (1 + x[:, 0]) * (2 - x[:, 1]) + x[:, 2]
    problem = kr.Isotonic(x, y, knots=[3, 2, 4], increasing=[True, False, True])
    solution = kr.solve(problem)
    assert solution.status == "optimal"
    np.testing.assert_allclose(
        RegularGridInterpolator(problem.thresholds, solution["levels"])(x), y, atol=1e-9
    )
    assert kr.solve(problem.replace(increasing=True)).objective > 1


@given(seeds, models, st.integers(-8, 8), st.sampled_from([0, 1e3, 1e8]))
def test_verdicts_survive_units_offsets_and_row_order(seed, model, power, offset):
    x, y, w = sample(seed, model[0])
    right = kr.solve(kr.Isotonic(x, y, weights=w, knots=model[1]))
    order, scale = np.random.default_rng(seed).permutation(len(y)), 2.0 ** (3 * power)
    problem = kr.Isotonic(
        x[order] * scale, (y[order] + offset) * scale, weights=w[order] / scale, knots=model[1]
    )
    assert kr.solve(problem).status == "optimal"
    fitted, one_row = right["fitted"], np.arange(len(y)) == seed % len(y)
    unweighted = kr.solve(kr.Isotonic(x, y, knots=model[1]))["fitted"]
    for answer in (fitted, fitted + 1e-11 * y, fitted + 1e-4 * one_row, 0.999 * fitted, y, unweighted):
        verdict = "certified" if np.allclose(answer, fitted, rtol=0, atol=1e-9) else "refuted"
        assert kr.certify(problem, (answer[order] + offset) * scale).verdict == verdict
    assert kr.certify(problem, {"levels": (right["levels"] + offset) * scale}).ok


@pytest.mark.parametrize(
    ("y", "weights", "right", "wrong"),
    [
        ([1, 2, 3, 1e9], None, [1, 2, 3, 1e9], [2, 2, 2, 1e9]),
        ([0, 5, 4, 9], [1e-14, 1, 1, 1e-14], [0, 4.5, 4.5, 9], [0, 4.5, 4.5, 4.5]),
        ([1, 99, -99, 2], [1, 0, 0, 1], [1, 1.2, 1.7, 2], [1, 1.7, 1.2, 2]),
    ],
    ids=["outlier", "light row", "no weight"],
)
def test_no_row_hides_behind_another(y, weights, right, wrong):
    problem = kr.Isotonic(range(4), y, weights=weights)
    assert kr.certify(problem, right).ok
    assert kr.certify(problem, wrong).verdict == "refuted"


def test_levels_must_be_monotone_and_match_the_fit():
    problem = kr.Isotonic([0, 3], [0, 3], knots=4)
    assert kr.certify(problem, {"levels": [0, 0, 3, 3]}).ok
    assert "not monotone" in kr.certify(problem, {"levels": [0, 2, 1, 3]}).reason
    assert kr.certify(problem, {"fitted": [0, 3], "levels": [0, 1, 2, 4]}).verdict == "refuted"


def test_held_out_data_finds_the_number_of_pieces():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 4, 200)
    y = np.interp(x, range(5), [0, 1, 5, 6, 10]) + 0.3 * rng.normal(size=200)
    choice = kr.choose_knots(x, y, [2, 3, 5, 33])
    assert (choice.ok, choice.knots) == (True, 5)
    assert choice.train_errors[-1] < choice.train_errors[2]


def test_porosity_against_grain_size(public_data, karush, tmp_path):
    file = public_data / "kriging/geodatasets/GrainSize_Por.csv"
    status, out, _ = karush("check", "isotonic", file, "--target", "Porosity", "--knots", 10, "--json")
    assert status == 0
    assert (
        karush(
            "solve", "isotonic", file, "--target", "porosity", "--knots", 10, "--out", tmp_path / "fit.csv"
        )[0]
        == 0
    )
    fit = pd.read_csv(tmp_path / "fit.csv").sort_values("Grainsize")
    assert 0.5 * ((fit["observed"] - fit["prediction"]) ** 2).sum() == pytest.approx(
        json.loads(out)["objective"]
    )
    assert fit["prediction"].diff().min() >= -1e-12


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.eye(3), {}, "knots is needed"),
        (np.ones((3, 10)), {"knots": 10}, "too large"),
        ([1, 2, 3], {"knots": 1}, "knots"),
        ([1, 2, 3], {"knots": [2, 1]}, "strictly increasing"),
        ([1, np.nan, 3], {}, "x has NaN at row 1"),
        ([1, 2, 3], {"increasing": "auto"}, "increasing"),
    ],
)
def test_bad_input_is_named(x, options, message):
    with pytest.raises(ValueError, match=message):
        kr.Isotonic(x, [1, 2, 3], **options)
