"""Pictures are checked by what they draw, against answers known in closed form."""

import subprocess
import sys
from xml.etree import ElementTree

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.path import Path

import karush as kr
from karush import plot

INF = np.inf
TRIANGLE = kr.QP(None, [-1, -2], [[1, 0], [0, 1], [1, 1]], [0, 0, -INF], [INF, INF, 1])
INFEASIBLE = kr.QP(None, [1, 1], [[1, 0], [1, 0]], [1, -INF], [INF, 0])
TARGETS = np.array([100.0, -10, 1])


@pytest.fixture
def ax():
    return Figure().subplots()


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def titles(result):
    return [figure.axes[0].get_title("left") for figure in plot.figures(result)]


def orthogonal_lasso(**options):
    return kr.Lasso(np.eye(3), TARGETS, 0.5, intercept=False, **options)


@pytest.mark.parametrize("family", kr.families(), ids=lambda family: family.name)
def test_every_family_has_labelled_pictures(family):
    drawn = plot.figures(kr.solve(next(iter(family.examples().values()))))
    assert drawn
    assert all(figure.axes[0].get_xlabel() and figure.axes[0].get_ylabel() for figure in drawn)


@pytest.mark.parametrize("l2", [0, 1])
def test_an_orthogonal_path_is_soft_thresholding(ax, l2):
    assert plot.path(kr.solve(orthogonal_lasso(l2=l2)), ax) is ax
    for line, target in zip(ax.lines, TARGETS, strict=False):
        lams, coefs = line.get_data()
        assert coefs == pytest.approx(
            np.sign(target) * np.maximum(abs(target) - lams, 0) / (1 + l2), abs=1e-6
        )
    assert "lam = 0.5" in legend_of(ax)


def test_the_svm_margin_passes_through_the_support_vectors(ax):
    plot.svm(kr.solve(kr.SVM([[0, 0], [2, 0], [-1, 1], [3, -1]], [0, 1, 0, 1], INF)), ax)
    contours, *_, rings = ax.collections
    for level, across in zip(contours.get_paths(), (0, 1, 2), strict=True):
        assert level.vertices[:, 0] == pytest.approx(across, abs=1e-6)
    assert rings.get_offsets().tolist() == [[0, 0], [2, 0]]


def test_a_kriging_map_puts_shuffled_targets_in_their_cells(ax):
    rng = np.random.default_rng(0)
    points, grid = rng.uniform(0, 5, (9, 2)), rng.permutation(np.indices((6, 5)).reshape(2, -1).T)
    plane = kr.Kriging(points, points @ [1, 10], grid, kr.Covariance("exponential", 1, 1), mean="linear")
    cells = plot.kriging(kr.solve(plane), ax).collections[0].get_array()
    assert np.asarray(cells) == pytest.approx(np.arange(6) + 10 * np.arange(5)[:, None], abs=1e-8)


def test_the_variogram_has_its_sample_and_its_model(ax):
    sample = kr.variogram([0, 1, 2], [0, 2, 4], bins=2, cutoff=2)
    plot.variogram(sample, ax, covariance=kr.Covariance("exponential", 3, 2))
    assert ax.collections[0].get_offsets().tolist() == [[1, 2], [2, 8]]
    h, model = ax.lines[0].get_data()
    assert model == pytest.approx(3 * (1 - np.exp(-h / 2)))


def test_the_isotonic_fit_is_drawn_in_order_of_x(ax):
    plot.isotonic(kr.solve(kr.Isotonic([3, 1, 2], [2, 1, 4])), ax)
    assert ax.lines[0].get_xydata().tolist() == [[1, 1], [2, 3], [3, 3]]


@pytest.mark.parametrize("unit", [1, 1e4])
def test_the_central_path_runs_inside_its_set_to_the_optimum(ax, unit):
    plot.central_path(TRIANGLE.replace(q=TRIANGLE.q / [unit, 1], A=TRIANGLE.A / [unit, 1]), ax)
    outline, centres = ax.patches[0].get_xy() / [unit, 1], ax.lines[0].get_xydata() / [unit, 1]
    x, y = outline.T
    assert (x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2 == pytest.approx(0.5, rel=0.01)
    assert Path(outline).contains_points(centres[:10]).all()
    assert centres[-1] == pytest.approx([0, 1], abs=1e-4)


def test_steps_end_on_the_ball(ax):
    ball, far = kr.sets.Ball(), np.array([3.0, 4])
    run = kr.projected_gradient(
        lambda x: np.sum((x - far) ** 2), lambda x: 2 * (x - far), ball, [-1, 0], step=0.02, iterates=True
    )
    plot.steps(run, ax, onto=ball)
    assert np.linalg.norm(ax.patches[0].get_xy(), axis=1) == pytest.approx(1)
    assert ax.lines[0].get_xydata()[-1] == pytest.approx([0.6, 0.8], abs=1e-6)


def test_the_dual_function_stays_under_the_optimum(ax):
    bounds, optimum = (line.get_ydata() for line in plot.dual_function(ax=ax).lines)
    assert (max(bounds), optimum[0]) == pytest.approx((-11 / 4, -19 / 16))


def test_a_counterexample_rises_above_its_chord(ax):
    def wells(x):
        return np.sum(x**4 - 3 * x**2)

    finding = kr.check_convex(wells, 1, instances=10)
    curve, chord = plot.counterexample(finding, ax, f=wells).lines[:2]
    assert (curve.get_ydata() > chord.get_ydata()).any()
    assert titles(finding) == ["The claim: refuted"]


def test_convergence_draws_what_was_recorded(ax):
    run = kr.gradient_descent(lambda x: x @ x, lambda x: 2 * x, [1.0], step=0.25, history=True)
    residuals = plot.convergence({"_halving": run}, ax).lines[0].get_ydata()
    assert residuals[1:] / residuals[:-1] == pytest.approx(0.5)
    assert legend_of(ax) == ["_halving", "residual"]


def test_a_sweep_marks_values_with_no_optimum(ax):
    plot.sweep(kr.sweep(lambda top: TRIANGLE.replace(u=[INF, INF, top]), [2, -1, 1]), ax)
    assert ax.lines[0].get_ydata() == pytest.approx([np.nan, -2, -4], nan_ok=True)
    assert legend_of(ax) == ["objective", "infeasible"]


def test_results_get_the_pictures_that_fit():
    x = cp.Variable((2, 2), name="x")
    assert titles(kr.solve(cp.Problem(cp.Minimize(cp.sum_squares(x - 1))))) == ["The answer: x"]
    assert titles(kr.compare(TRIANGLE, history=True)) == ["Central path", "Convergence"]
    assert titles(kr.solve(TRIANGLE.replace(u=[INF, INF, 0]))) == ["The answer: x"]
    assert titles(kr.solve(INFEASIBLE)) == titles(object()) == []


def test_a_battery_shows_its_failures():
    report = kr.check_solver(
        lambda p: np.ones(p.X.shape[1]), "ridge", instances=1, shrink=False, time_limit=None
    )
    (figure,) = plot.figures(report)
    assert legend_of(figure.axes[0]) == ["failed"]
    assert sum(bar.get_width() for bar in figure.axes[0].patches) == report.failed


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.text("$_\\^{<&a", min_size=1, max_size=8))
@example(r"_a$\nonsense{$")
def test_names_stay_text(tmp_path_factory, name):
    file = tmp_path_factory.mktemp("names") / "lasso.svg"
    plot.save(kr.solve(orthogonal_lasso(names=[name, "b", "c"])), file)
    written = [text.text for text in ElementTree.parse(file).iter("{http://www.w3.org/2000/svg}text")]
    assert written.count(name) == 2  # in the path's legend, and beside its bar


def test_a_million_points_make_a_small_file(tmp_path):
    x = np.linspace(0, 1, 1_000_000)
    y = x + np.random.default_rng(0).normal(0, 0.1, len(x))
    plot.save(kr.solve(kr.Isotonic(x, y), check=False), tmp_path / "fit.svg")
    assert (tmp_path / "fit.svg").stat().st_size < 500_000


def test_saving_needs_no_pyplot(tmp_path):
    code = """import sys, karush as kr
for name in ("a.PNG", "a.pdf"): kr.plot.save(kr.solve(kr.Ridge([[1], [2]], [1, 3], 1)), name)
assert "matplotlib.pyplot" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert [(tmp_path / name).read_bytes()[1:4] for name in ("a.PNG", "a.pdf")] == [b"PNG", b"PDF"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: plot.save(kr.solve(TRIANGLE), "a.jpg"), r"\.png, \.svg or \.pdf"),
        (lambda: plot.save(kr.solve(INFEASIBLE), "a.png"), "infeasible"),
        (lambda: plot.central_path(kr.solve(INFEASIBLE)), "infeasible"),
        (lambda: plot.central_path(kr.QP(np.eye(3), np.ones(3))), "two variables, but problem has 3"),
        (lambda: plot.svm(kr.solve(TRIANGLE)), "SVM, not QP"),
        (lambda: plot.path(orthogonal_lasso()), "Solution, not Lasso"),
        (lambda: plot.convergence(kr.solve(TRIANGLE)), "history=True"),
        (lambda: plot.steps(kr.gradient_descent(lambda x: x @ x, lambda x: 2 * x, [1, 1])), "iterates=True"),
    ],
)
def test_what_cannot_be_drawn_is_refused_with_its_cause(call, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(kr.InputError, match=cause):
        call()
    assert not list(tmp_path.iterdir())
