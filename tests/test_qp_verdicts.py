"""Verdicts on QPs whose optimum is planted, in any units."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.io import loadmat

import karush as kr
from karush.comparisons import qp_instances

seeds = st.integers(0, 10**6)
shapes = st.sampled_from(
    [{}, {"rank": 2}, {"rank": 0, "active": 0.7}, {"rows": 7, "active": 0.9, "weak": 0.4}]
)


def rescaled(seed, shape):
    """A problem in wild units, its plain form, and a map from plain answers to its own."""
    rng = np.random.default_rng(seed)
    found, x, y = qp_instances.planted(rng, **shape)
    d, e, k = 10 ** rng.uniform(-6, 6, len(x)), 10 ** rng.uniform(-6, 6, len(y)), 10 ** rng.uniform(-8, 8)
    problem = kr.QP(**qp_instances.in_units(found, d, e, k), r=1e12 * k)
    return problem, kr.QP(**found), x, y, lambda x, y: [{"x": x / d}, {"x": x / d, "y": y * k / e}]


@given(seeds, shapes, st.sampled_from([0, 1e-10]))
def test_right_answers_are_certified_with_or_without_multipliers(seed, shape, noise):
    problem, _, x, y, answers = rescaled(seed, shape)
    rng = np.random.default_rng(seed)
    for answer in answers(x + noise * rng.normal(size=len(x)), y + noise * rng.normal(size=len(y))):
        assert kr.certify(problem, answer).verdict == "certified"


@given(seeds, shapes, st.sampled_from([1e-3, 1.0]))
def test_wrong_answers_are_refuted_with_or_without_multipliers(seed, shape, noise):
    problem, plain, x, y, answers = rescaled(seed, shape)
    moved = x + noise * np.random.default_rng(seed).normal(size=len(x))
    assume(plain.violations(moved).any() or plain.objective({"x": moved}) > plain.objective({"x": x}) + 1e-9)
    for answer in answers(moved, y):
        assert kr.certify(problem, answer).verdict == "refuted"


@given(seeds)
def test_negated_multipliers_are_refuted(seed):
    problem, plain, x, y, answers = rescaled(seed, {})
    assume(np.any(y @ plain.A))
    assert kr.certify(problem, answers(x, -y)[1]).verdict == "refuted"


@given(seeds, st.sampled_from(["infeasible", "unbounded"]))
def test_only_the_true_status_is_certified(seed, truth):
    problem = getattr(qp_instances, truth)(np.random.default_rng(seed), frozenset())
    assert kr.solve(problem).status == truth
    for status in ("infeasible", "unbounded", "optimal"):
        verdict = kr.certify(problem, {"status": status, "x": np.ones(len(problem.q))}).verdict
        assert verdict == ("certified" if status == truth else "refuted")


@pytest.mark.parametrize(
    ("problem", "right", "wrong"),
    [
        # A far-off bound must not become the scale of a flow.
        (
            kr.QP(
                None,
                [1, 0, 0],
                [[1, 0, 0], [1, -1, 0], [0, 1, -1], [0, 1, 0], [0, 0, 1]],
                [1, 0, 0, None, None],
                [None, 0, 0, 1e9, 1e9],
            ),
            [1, 1, 1],
            [1, 1, 1.01],
        ),
        # Nor must a weak curvature, or another variable's size.
        (kr.QP([[1e-12]], [1], [[1]], [1], None), [1], [0.99]),
        (kr.QP(None, [1, 1], np.eye(2), [1e12, 1], None), [1e12, 1], [1e12, 0.99]),
        (kr.QP(None, [1, 0], np.eye(2), [1e12, 1], None), [1e12, 1], [1e12, 0.99]),
        (kr.QP(None, [1e6, 1e-2], np.eye(2), [1, 1], [2, 2]), [1, 1], [1, 2]),
        (kr.QP(np.diag([1e8, 1e-8]), [-1e8, -1e-8]), [1, 1], [1, 1.01]),
        # Terms that vanish at the optimum.
        (kr.QP(None, [1, 1], np.eye(2), [1, 0], None), [1, -1e-12], [1, 1e-3]),
        (kr.QP(None, [1], [[1]], [0], [1]), [1e-12], [1e-3]),
        (
            kr.QP(None, [1, 1], [[1, 1], [0, 1], [1, 0]], [1, 1e-17, 0], [1, None, None]),
            [1, -1e-13],
            [1.01, -0.01],
        ),
        # A near-flat direction.
        (kr.QP([[1, 1], [1, 1 + 2**-36]], [-2, -2 - 2**-36]), [1, 1], [1.01, 0.99]),
    ],
)
def test_scales_come_from_the_right_place(problem, right, wrong):
    assert kr.certify(problem, right).verdict == "certified"
    assert kr.certify(problem, wrong).verdict == "refuted"


def test_any_of_many_optima_is_right():
    factor = np.random.default_rng(0).normal(size=(2, 5))
    problem = kr.QP(factor.T @ factor, -factor.T @ [1.0, 2.0])
    x = np.linalg.lstsq(factor, [1.0, 2.0])[0]
    for along in (0, 1, 50):
        assert kr.certify(problem, x + along * np.linalg.svd(factor)[2][-1]).ok


@pytest.mark.parametrize("far", [1e4, 1e8, 1e13, 1e19, 1e30])
def test_no_point_on_an_unbounded_ray_is_certified(far):
    problem = kr.QP([[1, -1], [-1, 1]], [-1, 0], [[1, -1]], [0], [1])
    for answer in ([far, far], {"x": [far, far], "y": [0.5]}):
        assert not kr.certify(problem, answer).ok


def test_with_no_scale_only_the_exact_answer_is_certified():
    problem = kr.QP(np.eye(2), [0, 0])
    assert [kr.certify(problem, [x, 0]).verdict for x in (0, 1e-20)] == ["certified", "inconclusive"]


def test_a_problem_infeasible_by_a_hair_has_no_certified_optimum():
    problem = kr.QP(np.eye(2), [0, 0], [[1, 1], [1, 1]], [1 + 1e-8, None], [None, 1])
    assert not kr.certify(problem, [0.5, 0.5]).ok


@pytest.mark.parametrize("name", ["LISWET1", "YAO"])
def test_a_violation_counts_for_what_it_is_worth(public_data, name):
    found = loadmat(public_data / f"maros_meszaros/mat/{name}.mat")
    problem = kr.QP(found["P"], found["q"], found["A"], found["l"], found["u"], r=found["r"].item())
    rough, exact = kr.solve(problem, "clarabel", check=False), kr.solve(problem)
    assert exact.status == "optimal"
    assert rough.objective < 0.9 * exact.objective
    assert kr.certify(problem, rough).verdict == "refuted"
    assert kr.certify(problem, rough["x"]).verdict == "refuted"


@pytest.mark.parametrize("convert", [np.array, sp.csc_array])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_convexity_is_tested_relative_to_scale(convert, scale):
    units = np.array([1e-6, 1, 1e6])
    factor = np.random.default_rng(0).normal(size=(2, 3)) * units
    assert kr.QP(convert(scale * factor.T @ factor), units).P.shape == (3, 3)
    with pytest.raises(ValueError, match="not convex"):
        kr.QP(convert(scale * (factor.T @ factor - 1e-6 * np.diag(units**2))), units)


@pytest.mark.parametrize("convert", [np.array, np.asfortranarray, sp.csc_array])
@pytest.mark.parametrize("place", [(3, 290), (290, 3), (299, 298), (127, 128)])
def test_one_asymmetric_entry_is_found_anywhere(convert, place):
    P = np.eye(300)
    P[place] = 1e-6
    with pytest.raises(ValueError, match="symmetric"):
        kr.QP(convert(P), np.ones(300))


@pytest.mark.parametrize("convert", [np.array, np.asfortranarray, sp.csc_array])
@pytest.mark.parametrize("rows", [0, 3, 400])
def test_the_blocks_of_magnitudes_act_as_the_whole_matrix(convert, rows):
    rng, n = np.random.default_rng(0), 200
    root, A = (rng.normal(size=(m, n)) * (rng.random((m, n)) < 0.01) for m in (n, rows))
    problem = kr.QP(convert(root.T @ root), np.ones(n), convert(A))
    whole, v = np.abs(np.block([[root.T @ root, A.T], [A, np.zeros((rows, rows))]])), rng.random(n + rows)
    blocks = problem.kkt_magnitudes
    assert blocks @ v == pytest.approx(whole @ v)
    assert blocks.column_maxima(v) == pytest.approx((whole * v[:, None]).max(axis=0))
    assert np.array_equal(blocks.counts, np.count_nonzero(whole, axis=1))
    row, column, entry = blocks.entries
    assert np.allclose(sp.coo_array((entry, (row, column)), whole.shape).toarray(), whole)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 1], [0, 1]], [0, 0]), "symmetric"),
        (([[0, 1], [1, 0]], [0, 0]), "not convex"),
        (([[0, 1e-3], [1e-3, 1]], [0, 0]), "not convex"),
        ((np.eye(3), [0, 0]), "must be 2 × 2"),
        ((None, [1], [[1]], [2], [1]), "no number lies between"),
        ((None, [1], [[1]], [np.nan], [1]), "l has NaN"),
        ((None, [1], [[1, 2]], [0], [1]), "A has 2 columns"),
        ((None, [1], None, [0], [1]), "A is missing"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        kr.QP(*arguments)


@pytest.mark.parametrize("weakest", [1e-6, 1e-11, 1e-13])
@pytest.mark.parametrize("seed", range(6))
def test_flat_directions_do_not_hide_an_error_along_a_weakly_curved_one(seed, weakest):
    rng = np.random.default_rng(seed)
    axes, x = np.linalg.qr(rng.normal(size=(9, 9)))[0], rng.normal(size=9)
    P = axes * [0, 0, 0, *np.geomspace(weakest, 1, 6)] @ axes.T
    problem = kr.QP((P + P.T) / 2, -P @ x)
    assert not kr.certify(problem, x + 1e-4 * axes[:, 3]).ok
    another = kr.certify(problem, x + axes[:, 0]).verdict
    assert another == "certified" if weakest == 1e-6 else another != "refuted"


@pytest.mark.parametrize("seed", range(8))
def test_an_optimum_that_rounding_the_data_has_moved_is_not_refuted(seed):
    """A large entry of x leaves rounding in q, which a weakly curved direction magnifies in a small entry."""
    rng = np.random.default_rng(seed)
    root, A = (
        rng.normal(size=(2, 15, 30))
        * 10 ** rng.uniform(-2, 2, (2, 15, 30))
        * (rng.random((2, 15, 30)) < 0.12)
    )
    P, x = root.T @ root, rng.integers(-3, 4, 30) * (rng.random(30) < 0.6) * 10.0 ** rng.integers(0, 4, 30)
    problem = kr.QP(P, -P @ x - A.T @ rng.integers(0, 4, 15), A, u=A @ x)
    assert kr.certify(problem, x).verdict != "refuted"


def test_the_error_in_an_untrusted_solve_is_not_charged_to_an_exact_answer():
    """The data are integers, so x is exactly optimal, although P is nearly singular."""
    rng = np.random.default_rng(29)

    def pick(*options):
        return options[rng.integers(len(options))]

    n = pick(4, 10, 30, 130)
    strong = rng.integers(-9, 10, (n, pick(1, n // 4, n // 2))) * pick(1, 2**8, 2**14, 2**17)
    weak = rng.integers(-2, 3, (n, pick(0, 1, n // 4, n)))
    P = strong @ strong.T + weak @ weak.T
    A, x = np.vstack([rng.integers(-3, 4, (pick(0, n // 2, 2 * n), n)), np.eye(n)]), rng.integers(-3, 4, n)
    kinds = rng.choice(3, len(A), p=pick([0.1, 0.1, 0.8], [0, 0, 1], [0.3, 0.3, 0.4]))
    y = rng.integers(0, 3, len(A)) * (kinds == 0)
    problem = kr.QP(P, -P @ x - A.T @ y, A, A @ x - 50, A @ x + 5 * (kinds == 2))
    assert kr.certify(problem, {"x": x, "y": y}).ok
    assert kr.certify(problem, x).verdict != "refuted"
