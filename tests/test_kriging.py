"""Kriging against gstat's published meuse results, PyKrige, GSTools and closed forms."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pykrige import OrdinaryKriging, UniversalKriging

import karush as kr
from karush.problems.triangular import times_lower

MEUSE = kr.Covariance("spherical", 0.59060780, 897.0209, 0.05066243)
FAMILY = kr.family_of("kriging")
seeds = st.integers(0, 10**6)


def scattered(seed=0, model="exponential", samples=20, targets=6, **options):
    rng = np.random.default_rng(seed)
    points, places = rng.uniform(0, 10, (samples, 2)), rng.uniform(0, 10, (targets, 2))
    return kr.Kriging(points, rng.normal(size=samples), places, kr.Covariance(model, 2, 3, 0.1), **options)


def generated(seed, group):
    return FAMILY.generators[group](np.random.default_rng(seed), frozenset(FAMILY.features))


def verdict(problem, answer):
    return kr.certify(problem, answer).verdict


def test_meuse_gives_gstats_summary_variogram_and_fit(public_data):
    data, grid, summary, published = (
        pd.read_csv(public_data / "kriging" / f"meuse{name}.csv")
        for name in ("", "_grid", "_gstat_ok_summary", "_gstat_variogram")
    )
    points, values = data[["x", "y"]], np.log(data.zinc)
    solution = kr.solve(kr.Kriging(points, values, grid[["y", "x"]], MEUSE))
    assert solution.status == "optimal"
    for name, row in zip(("estimate", "variance"), summary.to_numpy()[:, 1:], strict=True):
        ours = np.insert(np.quantile(solution[name], [0, 0.25, 0.5, 0.75, 1]), 3, solution[name].mean())
        assert ours == pytest.approx(row.astype(float), abs=2e-7)
    sample = kr.variogram(points, values)
    assert np.column_stack(sample) == pytest.approx(published.to_numpy(), rel=1e-6)
    fit = kr.fit_variogram(sample)
    assert (fit.sill, fit.range, fit.nugget) == pytest.approx(
        (MEUSE.sill, MEUSE.range, MEUSE.nugget), rel=1e-3
    )


@pytest.mark.parametrize(("model", "factor"), [("exponential", 3), ("gaussian", 1.75), ("spherical", 1)])
@pytest.mark.parametrize("options", [{}, {"mean": "linear"}, {"neighbors": 7}])
def test_pykrige_agrees_and_is_certified(model, factor, options):
    problem = scattered(1, model, **options)
    data = (*problem.points.T, problem.values, model, {"psill": 2, "range": 3 * factor, "nugget": 0.1})
    peer = (
        UniversalKriging(*data, drift_terms=["regional_linear"])
        if "mean" in options
        else OrdinaryKriging(*data)
    )
    window = {"backend": "loop", "n_closest_points": 7} if "neighbors" in options else {}
    estimate, variance = map(np.asarray, peer.execute("points", *problem.targets.T, **window))
    solution = kr.solve(problem)
    assert solution["estimate"] == pytest.approx(estimate, abs=1e-10)
    assert solution["variance"] == pytest.approx(variance, abs=1e-10)
    assert solution["weights"] @ problem.values == pytest.approx(estimate, abs=1e-10)
    assert solution.predict(problem.targets) == pytest.approx(estimate, abs=1e-10)
    assert verdict(problem, {"estimate": estimate, "variance": variance}) == "certified"


@pytest.mark.parametrize("nu", [0.5, 0.8, 1.5, 2.5, 4.0])
def test_gstools_agrees_on_simple_kriging_with_a_varying_mean(nu):
    import gstools

    problem = scattered(mean=lambda places: places[:, 0] / 5)
    problem = problem.replace(covariance=kr.Covariance("matern", 2, 3, 0.1, nu))
    model = gstools.Matern(dim=2, var=2, len_scale=3 / np.sqrt(2), nugget=0.1, nu=nu)
    peer = gstools.krige.Simple(model, problem.points.T, problem.values, mean=lambda x, y: x / 5, exact=True)
    estimate, variance = peer(problem.targets.T)
    solution = kr.solve(problem)
    assert solution.status == "optimal"
    assert solution["estimate"] == pytest.approx(estimate, abs=1e-9)
    assert solution["variance"] == pytest.approx(variance, abs=1e-9)


@given(seeds, st.sampled_from(sorted(FAMILY.generators)))
def test_every_form_of_answer_is_judged(seed, group):
    problem = generated(seed, group)
    solution, rng = kr.solve(problem), np.random.default_rng(seed)
    estimate, variance, weights = (solution[name] for name in ("estimate", "variance", "weights"))
    assert solution.status == "optimal"
    assert verdict(problem, estimate) == "certified"
    assert verdict(problem, {"weights": weights + rng.uniform(-1e-9, 1e-9, weights.shape)}) == "certified"
    one = np.arange(len(estimate)) == rng.integers(len(estimate))
    size = np.ptp(problem.values) + np.abs(estimate - problem.values.mean()).max()
    size = size if np.ptp(problem.values) else problem.values[0]
    assert verdict(problem, estimate + 1e-4 * size * one) == "refuted"
    wrong = variance + 1e-4 * np.maximum(variance, 1e-3 * problem.covariance.total) * one
    assert verdict(problem, {"estimate": estimate, "variance": wrong}) == "refuted"
    weights[one, 0] += 1e-4 * max(1, np.abs(weights).max())
    assert verdict(problem, {"weights": weights, "estimate": estimate, "variance": variance}) == "refuted"


@settings(max_examples=30)
@given(seeds, st.integers(-8, 8), st.integers(-8, 8), st.sampled_from(["constant", "linear"]), st.booleans())
def test_units_offsets_and_order_change_no_verdict(seed, value_power, length_power, mean, local):
    problem = scattered(seed, mean=mean, neighbors=8 if local else None)
    solution, unit, length = kr.solve(problem), 10.0**value_power, 10.0**length_power
    moved = problem.replace(
        points=(problem.points[::-1] + 1e6) * length,
        values=(problem.values[::-1] + 1e7) * unit,
        targets=(problem.targets + 1e6) * length,
        covariance=kr.Covariance("exponential", 2 * unit**2, 3 * length, 0.1 * unit**2),
    )
    answer = {"estimate": (solution["estimate"] + 1e7) * unit, "variance": solution["variance"] * unit**2}
    assert kr.solve(moved).status == "optimal"
    assert verdict(moved, answer) == verdict(moved, {"weights": solution["weights"][:, ::-1]}) == "certified"
    assert verdict(moved, answer["estimate"] + 1e-4 * unit) == "refuted"


@pytest.mark.parametrize("neighbors", [None, 12])
def test_one_wrong_target_of_a_large_grid_is_found(neighbors):
    problem = scattered(samples=100, targets=12_000, neighbors=neighbors)
    estimate = kr.solve(problem, check=False)["estimate"]
    estimate[11_111] += 1e-4
    assert "estimate is wrong at target 11111" in kr.certify(problem, estimate).reason
    comparison = kr.compare(problem)
    assert comparison.ok
    assert "all 12000 targets; CVXPY ran on a sample of 8" in repr(comparison)


@pytest.mark.parametrize("neighbors", [None, 70])
@pytest.mark.usefixtures("several_threads")
def test_work_shared_among_threads_agrees_with_pykrige(neighbors):
    problem = scattered(samples=200, targets=60 if neighbors else 3000, neighbors=neighbors)
    parameters = {"psill": 2, "range": 9, "nugget": 0.1}
    options = {"backend": "loop", "n_closest_points": neighbors} if neighbors else {}
    peer = OrdinaryKriging(*problem.points.T, problem.values, "exponential", parameters)
    estimate, variance = map(np.asarray, peer.execute("points", *problem.targets.T, **options))
    solution = kr.solve(problem)
    assert solution.status == "optimal"
    np.testing.assert_allclose([solution["estimate"], solution["variance"]], [estimate, variance], atol=1e-9)
    variance[-1] *= 1.0001
    assert verdict(problem, {"estimate": estimate, "variance": variance}) == "refuted"


def test_weights_that_should_all_be_zero_may_carry_a_solvers_noise():
    problem = scattered(model="spherical", mean=0.0, neighbors=4).replace(targets=[50, 50])
    assert verdict(problem, {"weights": np.full((1, 20), 1e-9)}) == "certified"
    assert verdict(problem, {"weights": np.full((1, 20), 1e-4)}) == "refuted"


def test_coincident_samples_are_merged():
    covariance = kr.Covariance("exponential", 1, 1, 0.3)
    problem = kr.Kriging([0, 2, 0], [1, 6, 3], [1, 0], covariance)
    solution = kr.solve(problem)
    assert solution["estimate"] == pytest.approx([4, 2])
    assert solution["weights"] == pytest.approx(np.array([[0.25, 0.5, 0.25], [0.5, 0, 0.5]]))
    assert verdict(problem, {"weights": [[0.5, 0.5, 0], [1, 0, 0]]}) == "refuted"


def test_any_choice_among_equally_near_samples_is_right():
    square, values = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([1.0, 2, 4, 8])
    problem = kr.Kriging(square, values, [[0.5, 0.5]] * 4, kr.Covariance("exponential", 1, 1), neighbors=1)
    assert verdict(problem, values) == verdict(problem, {"weights": np.eye(4)}) == "certified"
    assert verdict(problem, [1, 2, 3, 8]) == "refuted"


@pytest.mark.parametrize("neighbors", [None, 25])
def test_an_ill_conditioned_system_is_inaccurate_until_it_has_a_nugget(neighbors):
    problem = scattered(samples=40, neighbors=neighbors).replace(covariance=kr.Covariance("gaussian", 1, 100))
    solution = kr.solve(problem)
    assert (solution.status, solution.certificate.verdict) == ("inaccurate", "inconclusive")
    assert "nugget" in solution.certificate.reason
    with pytest.warns(UserWarning, match="nugget"):
        solution.predict([1, 1])
    assert kr.solve(problem.replace(covariance=kr.Covariance("gaussian", 1, 100, 1e-4))).status == "optimal"


def test_a_linear_mean_on_a_line_of_points_reaches_only_that_line():
    line = np.outer([0, 1, 2, 4], [0.1, 0.3]) + 100
    problem = kr.Kriging(
        line, [1, 3, 5, 9], [100.7, 102.1], kr.Covariance("exponential", 1, 1), mean="linear"
    )
    solution = kr.solve(problem)
    assert solution.status == "optimal"
    assert solution["estimate"] == pytest.approx([15])
    with pytest.raises(kr.InputError, match="one line or plane"):
        solution.predict([100, 101])


def test_baselines_have_their_closed_forms():
    problem = kr.Kriging([0, 3], [2, 7], [1, 3], kr.Covariance("spherical", 4, 0.5))
    equal, inverse = kr.equal_weights(problem), kr.inverse_distance(problem)
    assert [*equal["estimate"], *equal["variance"]] == pytest.approx([4.5, 4.5, 6, 2])
    assert [*inverse["estimate"], *inverse["variance"]] == pytest.approx([3, 7, 4 * 1.68, 0])
    assert verdict(problem, inverse) == "refuted"


@pytest.mark.parametrize("options", [{}, {"mean": 0.3}, {"mean": "linear"}, {"neighbors": 5}])
def test_leave_one_out_is_kriging_without_that_sample(options):
    problem = scattered(samples=10, **options)
    found = kr.leave_one_out(problem)
    for row, point in enumerate(problem.points):
        rest = np.arange(10) != row
        again = kr.solve(
            problem.replace(points=problem.points[rest], values=problem.values[rest], targets=point)
        )
        assert found["error"][row] == pytest.approx(problem.values[row] - again["estimate"][0])
        assert found["variance"][row] == pytest.approx(again["variance"][0])


def test_the_model_takes_further_constraints():
    import cvxpy as cp

    problem = scattered(model="gaussian")
    model = FAMILY.models["least_variance"](problem)
    cp.Problem(model.objective, [*model.constraints, model.v.weights >= 0]).solve(solver="CLARABEL")
    assert model.v.estimate.value == pytest.approx(model.v.weights.value @ problem.values)
    assert np.all(model.v.variance.value > kr.solve(problem)["variance"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": [1, 2]}, "values has 2 entries"),
        ({"targets": [[1, 2, 3]]}, "targets has 3 coordinates"),
        ({"targets": [[1, np.nan]]}, "targets has NaN"),
        ({"covariance": "spherical"}, "covariance must be"),
        ({"covariance": {"model": "spherical", "sill": 1}}, "covariance needs"),
        ({"covariance": {"model": "spherical", "sill": 1, "range": 0}}, "range"),
        ({"covariance": {"model": "spherical", "sill": 0, "range": 1}}, "sill"),
        ({"mean": "cubic"}, "mean must be"),
        ({"mean": lambda place: place[0]}, r"mean\(points\) has 2 entries"),
        ({"mean": "linear", "neighbors": 2}, "neighbors must be at least 3"),
        ({"points": np.arange(2e4), "values": np.arange(2e4), "targets": [1]}, "set neighbors"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(kr.InputError, match=message):
        scattered().replace(**change)


def test_the_command_line_reads_samples_and_targets(karush, tmp_path):
    problem = scattered(samples=40)
    data, grid = tmp_path / "data.csv", tmp_path / "grid.csv"
    pd.DataFrame(problem.points, columns=["x", "y"]).assign(z=np.exp(problem.values)).to_csv(
        data, index=False
    )
    pd.DataFrame(problem.targets, columns=["x", "y"]).to_csv(grid, index=False)
    common = ("kriging", data, "--target", "z", "--log", "--json")
    given = ("--model", "exponential", "--sill", 2, "--range", 3, "--nugget", 0.1, "--targets", grid)
    status, out, _ = karush("solve", *common, *given)
    assert status == 0
    assert json.loads(out)["values"]["estimate"] == pytest.approx(kr.solve(problem)["estimate"])
    assert karush("check", *common, "--mean", "linear", "--neighbors", 12)[0] == 0
    assert karush("solve", *common, "--sill", 2)[0] == 2


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (7, 1), (40, 9), (9, 40), (6, 0)])
@pytest.mark.parametrize("layout", ["C", "F", "strided", "read-only"])
def test_the_triangular_product_is_numpys_in_any_layout(shape, layout):
    rng = np.random.default_rng(0)
    lower, columns = rng.normal(size=(shape[0],) * 2), rng.normal(size=shape)
    given = (
        np.repeat(columns, 2, axis=1)[:, ::2]
        if layout == "strided"
        else columns.copy("F" if layout == "F" else "C")
    )
    given.flags.writeable = layout != "read-only"
    assert np.allclose(times_lower(lower, given), np.tril(lower) @ columns, rtol=0, atol=1e-13)
    assert layout != "read-only" or np.array_equal(given, columns)
