"""Right derivations pass, and wrong ones are refuted for the right reason."""

import json

import cvxpy as cp
import numpy as np
import pytest

import karush as kr

FEW = {"instances": 20}


def lasso(p, half=0.5, lam=1.0):
    b = cp.Variable(p.X.shape[1], name="b")
    return cp.Problem(cp.Minimize(half * cp.sum_squares(p.y - p.X @ b) + lam * p.lam * cp.norm1(b)))


def split(p):
    gram, pull = p.X.T @ p.X, p.X.T @ p.y
    x = cp.Variable(2 * len(pull), name="x", nonneg=True)
    H, f = np.block([[gram, -gram], [-gram, gram]]), p.lam - np.concatenate([pull, -pull])
    return cp.Problem(cp.Minimize(cp.quad_form(x, cp.psd_wrap(H)) / 2 + f @ x))


def join(p, values):
    plus, minus = np.split(values["x"], 2)
    return {"b": plus - minus}


def svm_primal(p):
    w, b = cp.Variable(p.X.shape[1], name="w"), cp.Variable(name="b")
    return cp.Problem(
        cp.Minimize(cp.sum_squares(w) / 2 + p.C * cp.sum(cp.pos(1 - cp.multiply(p.y, p.X @ w + b))))
    )


def svm_dual(p, box=None, sense=cp.Maximize):
    a = cp.Variable(len(p.y), name="a")
    value = cp.sum(a) - cp.sum_squares(p.X.T @ cp.multiply(p.y, a)) / 2
    return cp.Problem(
        sense(value if sense is cp.Maximize else -value),
        [a >= 0, a <= (box(p) if box else p.C), p.y @ a == 0],
    )


def test_the_split_qp_is_the_lasso_up_to_its_constant():
    finding = kr.check_equivalent(lasso, split, kr.Lasso, lambda p: p.y @ p.y / 2, join)
    assert finding.ok, finding
    assert finding.tried >= 36
    assert "proof" not in str(finding)
    assert not kr.check_equivalent(lasso, split, kr.Lasso, **FEW).ok


def test_a_wrong_recovery_is_told_from_wrong_optima():
    finding = kr.check_equivalent(
        lasso, split, kr.Lasso, lambda p: p.y @ p.y / 2, lambda p, v: -join(p, v)["b"], **FEW
    )
    assert (finding.optima.ok, finding.recovered.ok) == (True, False)
    assert len(finding.counterexample.y) <= 3
    assert "kr.Lasso(X=" in json.loads(finding.to_json())["parts"][1]["counterexample"]


def test_a_constant_factor_is_named_only_when_there_is_one():
    doubled = kr.check_equivalent(lambda p: lasso(p, 1, 2), lasso, kr.Lasso, **FEW)
    assert (doubled.ok, doubled.factor) == (False, 2)
    assert "2 times" in str(doubled)
    other = kr.check_equivalent(lambda p: lasso(p, 1), lasso, kr.Lasso, **FEW)
    assert (other.ok, other.factor) == (False, None)


@pytest.mark.parametrize("sense", [cp.Maximize, cp.Minimize])
def test_the_svm_dual_passes_with_a_partly_recovered_point(sense):
    finding = kr.check_dual(
        svm_primal, lambda p: svm_dual(p, sense=sense), kr.SVM, lambda p, v: {"w": p.X.T @ (p.y * v["a"])}
    )
    assert finding.ok, finding


def test_the_parts_of_duality_are_reported_separately():
    tight = kr.check_dual(svm_primal, lambda p: svm_dual(p, lambda p: p.C / 2), kr.SVM, **FEW)
    assert (tight.weak.ok, tight.strong.ok) == (True, False)
    loose = kr.check_dual(svm_primal, lambda p: svm_dual(p, lambda p: 2 * p.C), kr.SVM, **FEW)
    assert not loose.weak.ok
    unsigned = kr.check_dual(svm_primal, svm_dual, kr.SVM, lambda p, v: {"w": p.X.T @ v["a"]}, **FEW)
    assert (unsigned.weak.ok, unsigned.strong.ok, unsigned.recovered.ok) == (True, True, False)


def test_a_generator_of_ones_own_with_infeasible_and_unbounded_instances():
    def draw(rng):
        return {"A": rng.normal(size=(3, 3)), "b": rng.normal(size=3), "c": rng.normal(size=3)}

    def primal(d):
        x = cp.Variable(len(d["c"]), name="x", nonneg=True)
        return cp.Problem(cp.Minimize(d["c"] @ x), [d["A"] @ x >= d["b"]])

    def dual(d, transposed=True):
        y = cp.Variable(len(d["b"]), nonneg=True)
        return cp.Problem(
            cp.Maximize(d["b"] @ y), [((d["A"].T if transposed else d["A"]) @ y <= d["c"]).set_label("x")]
        )

    assert kr.check_dual(primal, dual, draw, lambda d, values: {"x": values["x"]}, **FEW).ok
    wrong = kr.check_dual(primal, lambda d: dual(d, False), draw, **FEW)
    assert wrong.counterexample["A"].size <= 4


def test_an_error_in_the_users_code_is_raised_and_refutes_nothing():
    with pytest.raises(AttributeError, match="nothing"):
        kr.check_equivalent(lasso, lambda p: p.nothing, kr.Lasso, instances=3)
    with pytest.raises(ValueError, match="must return a cp"):
        kr.check_dual(lasso, lambda p: 3, kr.Lasso, instances=3)


def test_identities_allow_for_cancellation_and_name_a_factor():
    def squared(p, rng):
        return np.sum((p.y - p.X @ rng.normal(size=p.X.shape[1])) ** 2)

    def expanded(p, rng, cross=2):
        b = rng.normal(size=p.X.shape[1])
        return p.y @ p.y - cross * p.y @ p.X @ b + b @ p.X.T @ p.X @ b

    assert kr.check_identity(squared, expanded, kr.Lasso).ok
    assert not kr.check_identity(squared, lambda p, rng: expanded(p, rng, 2.0001), kr.Lasso).ok
    assert kr.check_identity(lambda p: np.sum(p.y - p.y.mean()), lambda p: 0, kr.Lasso).ok
    assert kr.check_identity(lambda p: p.X.T @ p.y, lambda p: 4 * p.y @ p.X, kr.Lasso).factor == 0.25
    assert not kr.check_identity(lambda x: 1e-20 * x, lambda x: 2e-20 * x, lambda rng: rng.normal(size=2)).ok


def test_inequalities_and_plain_claims():
    def pair(rng):
        return rng.normal(size=4), rng.normal(size=4)

    def norms(v):
        return np.linalg.norm(v[0]) * np.linalg.norm(v[1])

    assert kr.check_identity(lambda v: v[0] @ v[1], norms, pair, relation="<=").ok
    assert not kr.check_identity(lambda v: v[0] @ v[1], norms, pair, relation=">=").ok
    assert len(kr.check_claim(lambda v: v[0] @ v[1] > 0, pair).counterexample[0]) == 1
    assert kr.check_claim(lambda v: None, pair).verdict == "inconclusive"


@pytest.mark.parametrize("seed", range(3))
def test_a_closed_form_is_not_blamed_for_rounding(seed):
    def normal_equations(p, factor=1):
        return np.linalg.solve(p.X.T @ p.X + factor * p.lam * np.eye(p.X.shape[1]), p.X.T @ p.y)

    assert kr.check_optimality(normal_equations, kr.Ridge, seed=seed, instances=200).ok
    assert not kr.check_optimality(lambda p: normal_equations(p, 2), kr.Ridge, seed=seed).ok


def test_conditions_are_checked_both_ways():
    def kkt(p, v, sign=1):
        level = p.A @ v["x"]
        return {
            "stationarity": p.curved(v["x"]) + p.q + sign * p.A.T @ v["y"],
            "feasible and complementary": level - np.clip(level + v["y"], p.l, p.u),
        }

    groups = {"groups": ["strictly_convex", "equalities", "degenerate"], "instances": 9}
    assert kr.check_optimality(kkt, kr.QP, **groups).ok
    assert "stationarity" in kr.check_optimality(lambda p, v: kkt(p, v, -1), kr.QP, **groups).necessary.reason
    partial = kr.check_optimality(lambda p, v: kkt(p, v)["stationarity"], kr.QP, **groups)
    assert (partial.necessary.ok, partial.sufficient.ok) == (True, False)


def test_the_lassos_fixed_point_describes_its_optimum():
    def fixed_point(p, v):
        z = v["coef"] + p.X.T @ (p.y - p.X @ v["coef"]) / np.sum(p.X**2)
        return v["coef"] - np.sign(z) * np.maximum(np.abs(z) - p.lam / np.sum(p.X**2), 0)

    assert kr.check_optimality(fixed_point, kr.Lasso, **FEW).ok


def test_an_instance_may_hold_what_is_not_data():
    finding = kr.check_claim(
        lambda d: d["f"](d["x"]) < d["k"], lambda rng: {"f": np.sum, "k": rng.integers(1), "x": rng.random(5)}
    )
    assert len(finding.counterexample["x"]) == 1
