"""Derivatives, convexity and proximal maps: right ones pass, and wrong ones get a true counterexample."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.linalg import norm
from scipy.optimize import rosen, rosen_der, rosen_hess

import karush as kr

A = np.array([[1.0, 2.0, -1.0], [0.5, -1.0, 3.0]])
CENTRE = np.array([0.7, -0.4, 1.1])


@pytest.fixture
def seed():
    return 0


def softmax(x):
    return np.exp(x - x.max()) / np.exp(x - x.max()).sum()


def log_sum_exp(x):
    return np.log(np.exp(x).sum())


def softmax_jacobian(x):
    return np.diag(softmax(x)) - np.outer(softmax(x), softmax(x))


def soft(v, step):
    return np.sign(v) * np.maximum(np.abs(v) - step, 0)


def indicator(holds):
    return lambda x: 0.0 if holds(x) else np.inf


def l1(x):
    return np.abs(x).sum()


DERIVATIVES = {
    "rosenbrock": (rosen, rosen_der, rosen_hess),
    "log-sum-exp": (log_sum_exp, softmax, softmax_jacobian),
    "tiny": (lambda x: 1e-30 * np.sin(x).sum(), lambda x: 1e-30 * np.cos(x)),
    "offset": (lambda x: 1e8 + np.sin(x).sum(), np.cos),
    "cancelled offset": (lambda x: (1e6 + np.sin(x).sum()) - 1e6, np.cos),
    "fast": (lambda x: np.sin(1e4 * x).sum(), lambda x: 1e4 * np.cos(1e4 * x)),
    "steep": (lambda x: np.exp(20 * x.sum()), lambda x: np.full(3, 20 * np.exp(20 * x.sum()))),
    "kinks": (l1, np.sign, lambda x: np.zeros((3, 3))),
    "barrier": (lambda x: -np.log(x).sum(), lambda x: -1 / x, lambda x: np.diag(x**-2)),
    "ball barrier": (lambda x: -np.log(1 - x @ x), lambda x: 2 * x / (1 - x @ x)),
    "jacobian": (lambda x: np.sin(A @ x), lambda x: np.cos(A @ x)[:, None] * A),
}
CONVEX = {
    "affine": lambda x: CENTRE @ x + 1e6,
    "norm": norm,
    "max": np.max,
    "log-sum-exp": log_sum_exp,
    "softplus": lambda x: np.log(1 + np.exp(x)).sum(),
    "pseudo-Huber": lambda x: np.sqrt(1 + x @ x) - 1,
    "singular": lambda x: x @ (A.T @ A) @ x,
    "entropy": lambda x: x @ np.log(x),
    "ball": indicator(lambda x: norm(x) <= 1),
    "simplex": indicator(lambda x: x.min() >= 0 and np.isclose(x.sum(), 1)),
    "quadratic over linear": lambda x: x[0] ** 2 / x[1] if x[1] > 0 else np.inf,
}
NONCONVEX = {
    "dent": lambda x: x @ x - 0.05 * np.exp(-((x - CENTRE) @ (x - CENTRE)) / 0.01),
    "far": lambda x: min(x @ x, 1e3 * norm(x)),
    "saddle": lambda x: x @ (A.T @ A) @ x - 1e-6 * x @ x,
    "tiny": lambda x: 1e-30 * np.sin(x[0]),
    "offset": lambda x: 1e9 + np.sin(x[0]),
    "ring": indicator(lambda x: 1 <= norm(x) <= 2),
    "hole": lambda x: np.sqrt(x @ x - 1) * 0,
    "root": lambda x: np.sqrt(np.abs(x)).sum(),
}
BALL = indicator(lambda x: norm(x) <= 1)
SIMPLEX = CONVEX["simplex"]
PROXES = {
    "soft": (soft, l1),
    "hard": (lambda v, step: v * (v * v > 2 * step), np.count_nonzero),
    "ridge": (lambda v, step: v / (1 + step), lambda x: x @ x / 2 + 1e6),
    "barrier": (lambda v, step: (v + np.sqrt(v * v + 4 * step)) / 2, lambda x: -np.log(x).sum()),
    "ball": (lambda v: v / max(1, norm(v)), BALL),
    "simplex": (lambda v: kr.project(v, kr.sets.Simplex()), SIMPLEX),
    "set": (lambda v: v / max(1, norm(v)), kr.sets.Ball()),
}
WRONG_PROXES = {
    "no step": (lambda v, step: soft(v, 1.0), l1),
    "threshold": (lambda v, step: soft(v, 1.01 * step), l1),
    "hard": (lambda v, step: v * (v * v > step), np.count_nonzero),
    "sphere": (lambda v: v / norm(v), BALL),
    "sphere, set": (lambda v: v / norm(v), kr.sets.Ball()),
    "outside": (lambda v: np.clip(v, -1, 1), BALL),
    "rescaled": (lambda v: v / max(1, l1(v)), indicator(lambda x: l1(x) <= 1)),
    "normalised": (softmax, SIMPLEX),
}


@pytest.mark.parametrize("name", DERIVATIVES)
def test_a_right_derivative_passes_and_a_slightly_wrong_entry_is_named(name, seed):
    f, gradient, *_ = DERIVATIVES[name]
    assert kr.check_derivative(*DERIVATIVES[name], seed=seed).ok
    finding = kr.check_derivative(f, lambda x: gradient(x) * [1, 1.001, 1], seed=seed)
    assert finding.verdict == "refuted"
    assert finding.entry[-1] == 1
    assert finding.factor == pytest.approx(1.001, abs=2e-5)


def test_a_wrong_hessian_and_a_transposed_jacobian():
    finding = kr.check_derivative(rosen, rosen_der, lambda x: rosen_hess(x) / 2)
    assert (finding.gradient.verdict, finding.hessian.verdict, finding.factor) == ("passed", "refuted", 0.5)
    assert "shape" in kr.check_derivative(lambda x: A @ x, lambda x: A.T).reason


def test_one_dimension():
    assert kr.check_derivative(lambda x: x**3, lambda x: 3 * x**2, lambda x: 6 * x, dim=1).ok
    assert kr.check_convex(lambda x: x**3, 1, domain=(0, None)).ok
    assert kr.check_convex(lambda x: x**3, 1).verdict == "refuted"


@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.integers(-12, 12), st.integers(0, 1000))
def test_units_change_no_verdict(decade, seed):
    scale = 10.0**decade
    assert kr.check_derivative(lambda x: scale * rosen(x), lambda x: scale * rosen_der(x), seed=seed).ok
    assert kr.check_convex(lambda x: scale * l1(x), seed=seed).ok
    assert kr.check_convex(lambda x: scale * rosen(x), seed=seed).verdict == "refuted"


@pytest.mark.parametrize("name", CONVEX)
def test_convex_functions_pass(name, seed):
    assert kr.check_convex(CONVEX[name], seed=seed).ok


@pytest.mark.parametrize("name", NONCONVEX)
def test_a_counterexample_breaks_jensen(name, seed):
    f, finding = NONCONVEX[name], kr.check_convex(NONCONVEX[name], seed=seed)
    assert finding.jensen.verdict == finding.lines.verdict == "refuted"
    x, y, share = finding.counterexample.values()
    with np.errstate(invalid="ignore"):
        assert not f(share * x + (1 - share) * y) <= share * f(x) + (1 - share) * f(y) < np.inf


def test_first_and_second_order(seed):
    assert kr.check_convex(log_sum_exp, gradient=softmax, hessian=softmax_jacobian, seed=seed).ok
    finding = kr.check_convex(rosen, gradient=rosen_der, hessian=rosen_hess, seed=seed)
    assert [part.verdict for part in finding.parts] == ["refuted"] * 4


STRICT = {"softplus", "pseudo-Huber", "entropy"}


@pytest.mark.parametrize("name", CONVEX)
def test_strictness(name, seed):
    verdict = kr.check_convex(CONVEX[name], strict=True, seed=seed).strict.verdict
    assert verdict == ("passed" if name in STRICT else "refuted")


@pytest.mark.parametrize("name", PROXES)
def test_right_proximal_maps_pass(name, seed):
    assert kr.check_prox(*PROXES[name], seed=seed).ok


@pytest.mark.parametrize("name", WRONG_PROXES)
def test_wrong_proximal_maps_are_refuted(name, seed):
    assert kr.check_prox(*WRONG_PROXES[name], seed=seed).verdict == "refuted"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: kr.check_convex(np.exp), "one number"),
        (lambda: kr.check_convex(norm, domain=(1, 0)), "domain"),
        (lambda: kr.check_convex(lambda x: norm(A @ x), 2), "dim=2"),
        (lambda: kr.check_derivative(norm, 3), "gradient must be a function"),
        (lambda: kr.check_prox(lambda v: v[:2], l1), "3 entries"),
        (lambda: kr.check_prox(lambda v: v, kr.sets.Ball), "the class Ball"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(kr.InputError, match=cause):
        call()


def test_single_precision_is_not_blamed_on_the_gradient():
    for seed in range(3):
        assert not kr.check_derivative(lambda x: np.float32(np.sin(x).sum()), np.cos, seed=seed).reason
