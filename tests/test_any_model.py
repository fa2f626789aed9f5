"""Certifying and comparing plain CVXPY problems."""

import json
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from cvxpy_models import MODELS

import karush as kr
from karush.problems.arrays import dense

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TIGHT = {"solver": "CLARABEL", "tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}


def problem_of(sense, objective, constraints, scale=1.0):
    return cp.Problem(sense(scale * objective), constraints)


@pytest.mark.parametrize("name", MODELS)
def test_optima_are_certified_and_points_one_percent_off_refuted(name):
    parts = MODELS[name]()
    plain = problem_of(*parts)
    plain.solve(**TIGHT)
    (variable,) = plain.variables()
    optimum = dense(variable.value)
    nudge = np.random.default_rng(0).choice([-0.01, 0.01], optimum.shape) * np.abs(optimum).max()
    for scale in (1e-7, 1, 1e7):
        problem = problem_of(*parts, scale)
        assert kr.certify(problem).verdict == "certified", scale
        for point in (1.01 * optimum, 0.99 * optimum, optimum + nudge):
            assert kr.certify(problem, {variable: point}).verdict == "refuted", scale


@pytest.mark.parametrize("name", MODELS)
def test_compare_passes_and_changes_nothing(name):
    problem = problem_of(*MODELS[name]())
    optimum = problem.solve(solver="CLARABEL")
    parts = [*problem.variables(), *(dual for c in problem.constraints for dual in c.dual_variables)]
    before = [part._value for part in parts]
    comparison = kr.compare(problem, solvers=["clarabel", "osqp", "scs"])
    assert comparison.ok, comparison
    assert not [row for row in comparison.rows if row.verdict == "crashed"]
    assert comparison.objective == pytest.approx(optimum, rel=1e-6, abs=1e-7)
    assert comparison["interior_point"].certified or not problem.is_qp()
    assert all(part._value is value for part, value in zip(parts, before, strict=True))
    assert problem.value == optimum


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("cases").glob("*.json")), ids=lambda path: path.stem
)
def test_the_qp_cases_as_cvxpy_models(path):
    case = json.loads(path.read_text())
    if case["family"] != "QP":
        return
    model = kr.model(kr.QP(**case["arguments"]))
    assert kr.certify(model, case["right"]).verdict == "certified"
    for wrong in case["wrong"]:
        assert kr.certify(model, wrong["answer"]).verdict == "refuted"
    assert kr.solve(model).objective == pytest.approx(case["objective"], rel=1e-6)
    assert {kr.solve(model, method).status for method in ("osqp", "clarabel")} <= {"optimal", "inaccurate"}


@pytest.fixture
def x():
    return cp.Variable(2, name="x")


def test_findings_name_the_users_constraints_and_variables(x):
    problem = cp.Problem(
        cp.Minimize(cp.sum_squares(x - [1, 5])), [x >= 0, (cp.sum(x) <= 4).set_label("budget")]
    )
    assert "budget" in kr.certify(problem, {x: [1, 5]}).reason
    assert "constraints[0] (0.0 <= x) is broken at [1]" in kr.certify(problem, {"x": [1, -1]}).reason
    assert "x[1] is 1 here and 4 there" in kr.certify(problem, [0, 1]).reason


def test_a_stale_answer_after_a_parameter_changes_is_refuted(x):
    a = cp.Parameter(2, value=np.array([1.0, 0.0]))
    problem = cp.Problem(
        cp.Minimize(cp.sum_squares(x)), [cp.multiply(a, cp.Parameter(2, value=np.ones(2))) @ x == 1]
    )
    problem.solve(solver="OSQP")
    assert kr.certify(problem).ok
    a.value[:] = [0.0, 1.0]
    assert kr.certify(problem).verdict == "refuted"
    np.testing.assert_allclose(kr.solve(problem, "osqp")["x"], [0, 1], atol=1e-9)


def test_options_of_an_earlier_solve_do_not_persist():
    problem = problem_of(*MODELS["norm2"]())
    problem.solve(solver="CLARABEL", max_iter=2)
    assert kr.certify(problem).verdict == "refuted"
    assert kr.solve(problem).status == "optimal"


def test_osqp_prints_nothing(x, capfd):
    kr.solve(cp.Problem(cp.Minimize(cp.sum_squares(x - 1)), [x <= 5]), "osqp")
    assert capfd.readouterr() == ("", "")


def test_domains_count_but_rounding_at_their_edge_does_not(x):
    problem = cp.Problem(
        cp.Minimize(cp.power(x[0], 1.5) + x[0] - cp.entr(x[1]) + cp.square(x[1])), [x[1] >= 1]
    )
    assert kr.certify(problem, [-2e-9, 1]).ok
    assert "domain" in kr.certify(problem, [-0.1, 1]).reason
    for constraint in (cp.inv_pos(x) <= 1, cp.sqrt(x) >= 1):
        assert kr.certify(cp.Problem(cp.Minimize(0), [constraint]), [-2, 1]).verdict == "refuted"


def test_attributes_count_but_rounding_at_their_edge_does_not():
    x, X = cp.Variable(2, nonneg=True, name="x"), cp.Variable((2, 2), PSD=True)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - [1, -1])))
    assert kr.certify(problem, {x: [1, -1e-9]}).ok
    assert "x breaks its attribute nonneg" in kr.certify(problem, {x: [1, -1]}).reason
    problem = cp.Problem(cp.Minimize(cp.trace(X)), [cp.diag(X) == 1])
    verdicts = [
        kr.certify(problem, {X: [[1, a], [b, 1]]}).verdict for a, b in [(0.5, 0.5), (2, 2), (0.5, -0.5)]
    ]
    assert verdicts == ["certified", "refuted", "refuted"]


def test_a_small_pivot_in_a_quadratic_constraint_is_kept(x):
    problem = cp.Problem(cp.Maximize(x[1]), [cp.quad_form(x, np.diag([1, 1e-10])) <= 1, x[1] <= 1e6])
    assert kr.certify(problem, [0, 1e6]).verdict == "refuted"
    assert kr.certify(problem, [0, 1e5]).ok
    assert kr.solve(cp.Problem(problem.objective, problem.constraints[:1])).objective == pytest.approx(1e5)


def test_an_exponent_is_not_rounded():
    x = cp.Variable()
    problem = cp.Problem(cp.Minimize(cp.power(x, 1.0004) - 1.0004 * x), [x <= 100])
    assert kr.certify(problem, 1.0).ok
    assert kr.certify(problem, 100.0).verdict == "refuted"


@pytest.mark.parametrize("atom", [cp.log, cp.sqrt, lambda x: -cp.inv_pos(x)])
def test_a_supremum_that_is_not_attained_is_never_optimal(atom):
    x = cp.Variable()
    problem = cp.Problem(cp.Maximize(atom(x)))
    problem.solve(solver="CLARABEL")
    assert not kr.certify(problem).ok
    assert kr.solve(problem).status != "optimal"


def test_huge_numbers_are_not_clipped(x):
    problem = cp.Problem(cp.Minimize(cp.sum(x)), [x == 1e25])
    assert kr.certify(problem, [1e20, 1e20]).verdict == "refuted"
    assert kr.solve(problem)["x"] == pytest.approx([1e25, 1e25])


@pytest.mark.parametrize("ball", [cp.norm1, cp.norm2, lambda x: cp.log_sum_exp(x) + 1 - np.log(2) - 0.5**0.5])
def test_a_problem_infeasible_by_a_hair_is_not_optimal(x, ball):
    edge = 1.0 if ball is cp.norm1 else 2**0.5
    problem = cp.Problem(cp.Minimize(x[0]), [ball(x) <= 1, cp.sum(x) >= edge + 1e-5])
    assert kr.solve(problem).status == "infeasible"
    assert kr.certify(problem, [edge / 2, edge / 2]).verdict == "refuted"
    assert kr.solve(problem, "osqp" if problem.is_qp() else "scs").status != "optimal"


@pytest.mark.parametrize("size", [cp.norm1, cp.norm2])
def test_a_solvers_status_is_judged_as_a_claim(x, size):
    t = cp.Variable()
    unbounded = cp.Problem(cp.Maximize(x[0]), [size(x) <= t])
    both = cp.Problem(cp.Maximize(t), [size(x) <= 1, x >= 1])
    for problem, truth in [
        (unbounded, "unbounded"),
        (both, "infeasible"),
        (cp.Problem(cp.Maximize(x[0]), [size(x) <= 1]), ""),
    ]:
        for status in ("infeasible", "unbounded"):
            assert kr.certify(problem, {"status": status}).verdict == (
                "certified" if status == truth else "refuted"
            )
    unbounded.solve(solver="CLARABEL")
    assert kr.certify(unbounded).ok
    assert kr.solve(unbounded).objective == np.inf


def test_any_of_many_optima_is_certified(x):
    problem = cp.Problem(cp.Minimize(cp.square(cp.sum(x) - 3) + cp.norm1(x)))
    for point in ([2.5, 0], [1, 1.5], [0, 2.5]):
        assert kr.certify(problem, point).ok


def test_a_constant_hides_no_error(x):
    problem = cp.Problem(cp.Minimize(2 * (cp.sum_squares(x - 1) + 1e9)), [x >= 2])
    assert [kr.certify(problem, [a, 2]).verdict for a in (2, 2.01)] == ["certified", "refuted"]


def test_convexity_is_judged_relative_to_scale(x):
    kernel = np.exp(-(np.subtract.outer(*[np.linspace(0, 1, 30)] * 2) ** 2))
    z = cp.Variable(30)
    assert kr.solve(cp.Problem(cp.Minimize(cp.quad_form(z, 1e6 * kernel)), [cp.sum(z) == 1, z >= 0])).ok
    for P in (1e-11 * np.array([[1, 2], [2, 1]]), cp.psd_wrap(np.diag([1, -1e-3]))):
        with pytest.raises(ValueError, match="not convex"):
            kr.certify(cp.Problem(cp.Minimize(cp.quad_form(x, P)), [cp.abs(x) <= 1]), [0, 0])
    lopsided = cp.Problem(
        cp.Minimize(cp.quad_form(x, cp.psd_wrap(np.array([[2.0, 2], [0, 2]]))) - 6 * cp.sum(x))
    )
    np.testing.assert_allclose(kr.solve(lopsided)["x"], [1, 1])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: cp.Problem(cp.Minimize(cp.sum(x) + cp.Variable(integer=True, name="n"))), "n is integer"),
        (lambda x: cp.Problem(cp.Maximize(cp.norm(x))), "the objective does not follow the DCP"),
        (lambda x: cp.Problem(cp.Minimize(x[0]), [cp.norm(x) >= 1]), r"constraints\[0\] does not follow"),
        (lambda x: cp.Problem(cp.Minimize(cp.norm(x) + np.nan)), "NaN"),
        (lambda x: cp.Problem(cp.Minimize(cp.sum_squares(x - [1, np.inf]))), "infinite"),
        (lambda x: cp.Problem(cp.Minimize(cp.norm(x)), [x >= np.inf]), "infinite"),
        (lambda x: cp.Problem(cp.Minimize(cp.norm(x - cp.Parameter(name="p")))), "p has no value"),
        (lambda x: cp.Problem(cp.Minimize(cp.norm(x - cp.Variable(name="t")))), "t has no value"),
    ],
)
def test_what_cannot_be_checked_is_refused(x, build, message):
    with pytest.raises(ValueError, match=message):
        kr.certify(build(x), {x: [1, 1]})


def test_less_common_pieces(x):
    t, wide = cp.Variable(nonneg=True), cp.Variable((2, 2, 2))
    for problem in [
        cp.Problem(cp.Minimize(cp.perspective(cp.sum_squares(x), t) + t), [cp.sum(x) == 2]),
        cp.Problem(cp.Minimize(cp.sum_squares(x - 2) + cp.transforms.indicator([x <= 1]))),
        cp.Problem(cp.Minimize(cp.sum_squares(wide - 1)), [cp.sum(wide, axis=1) <= 1]),
        cp.Problem(cp.Minimize(t), [cp.RSOC(t, cp.Constant(2.0), x), x >= 1]),
        cp.Problem(cp.Minimize(cp.max(cp.cumsum(x))), [cp.NonNeg(x - 1), cp.Zero(x[0] - 2)]),
    ]:
        solution = kr.solve(problem)
        assert solution.status == "optimal", solution
        assert solution.objective == pytest.approx(problem.solve(solver="CLARABEL"), rel=1e-6)
        for factor in (0.99, 1.01):
            assert (
                kr.certify(problem, {v: factor * v.value for v in problem.variables()}).verdict == "refuted"
            )


def test_with_no_scale_only_the_exact_answer_is_certified(x):
    problem = cp.Problem(cp.Minimize(5 * cp.norm(x) + x[0]), [cp.sum(x) == 0])
    assert [kr.certify(problem, [a, 0]).verdict for a in (0, 1e-20)] == ["certified", "inconclusive"]


@pytest.mark.parametrize("power", range(4, 14))
def test_rounding_in_a_cone_proves_nothing(power):
    x, t, big = cp.Variable(), cp.Variable(), 10.0**power
    for constraint in (cp.inv_pos(x) <= 1 / big, cp.sqrt(x) >= big, cp.square(x) <= t):
        feasible = cp.Problem(
            cp.Minimize(t / big - x if t in set(constraint.variables()) else x), [constraint]
        )
        assert kr.solve(feasible).status in ("optimal", "inaccurate")
        assert kr.conflict(feasible).status != "infeasible"
