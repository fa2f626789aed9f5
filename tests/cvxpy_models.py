"""Varied CVXPY models. Each gives (sense, objective, constraints)."""

import cvxpy as cp
import numpy as np

rng = np.random.default_rng(0)
A, b, c = rng.normal(size=(12, 4)), rng.normal(size=12), np.array([1.0, -2.0, 0.5, 3.0])
S, M = A.T @ A / 12, rng.normal(size=(3, 3))
MIN, MAX = cp.Minimize, cp.Maximize


def vector(build, **attributes):
    return lambda: build(cp.Variable(4, name="x", **attributes))


def matrix(build, **attributes):
    return lambda: build(cp.Variable((3, 3), name="X", **attributes))


MODELS = {
    "lp": vector(lambda x: (MIN, c @ x, [A @ x <= 1, x >= -2, x <= 3])),
    "lp_maximize": vector(lambda x: (MAX, np.abs(c) @ x + 1e3, [cp.sum(x) <= 1, x[3] <= 0.4]), nonneg=True),
    "qp": vector(lambda x: (MIN, cp.quad_form(x, S) + c @ x, [cp.sum(x) == 1, x >= 0])),
    "least_squares": vector(lambda x: (MIN, cp.sum_squares(A @ x - b), [])),
    "exact_fit": vector(lambda x: (MIN, cp.sum_squares(A @ x - A @ c), [])),
    "lasso": vector(lambda x: (MIN, cp.sum_squares(A @ x - b) / 2 + cp.norm1(x), [])),
    "parameter": vector(
        lambda x: (MIN, cp.sum_squares(x - c) + cp.Parameter(value=2.0, nonneg=True) * cp.norm1(x), [])
    ),
    "chebyshev": vector(lambda x: (MIN, cp.norm_inf(A @ x - b), [])),
    "hinge": vector(lambda x: (MIN, cp.sum(cp.pos(1 - np.sign(b)[:, None] * A @ x)) + cp.sum_squares(x), [])),
    "huber": vector(lambda x: (MIN, cp.sum(cp.huber(A @ x - 3 * b)), [])),
    "total_variation": vector(lambda x: (MIN, cp.sum_squares(x - c) + 3 * cp.tv(x), [])),
    "sum_largest": vector(lambda x: (MIN, cp.sum_largest(A @ x - b, 3), [cp.abs(x) <= 2])),
    "bounds": vector(lambda x: (MIN, cp.sum_squares(x - c), []), bounds=[-1, 2]),
    "nonpos": vector(lambda x: (MIN, cp.sum_squares(x - c), [x <= np.inf]), nonpos=True),
    "norm2": vector(lambda x: (MIN, cp.norm(A @ x - b) + 0.1 * cp.norm(x), [])),
    "group_kink": vector(lambda x: (MIN, cp.sum_squares(x - c) + 5 * cp.norm(x[:2]) + cp.norm(x[2:]), [])),
    "zero_norm": vector(lambda x: (MIN, cp.norm(x - c), [])),
    "ball": vector(lambda x: (MAX, c @ x, [cp.norm(x) <= 2, cp.norm(x - 1) <= 50])),
    "soc": vector(lambda x: (MIN, c @ x, [cp.SOC(2 + x[0] / 4, A @ x / 2)])),
    "qcqp": vector(lambda x: (MIN, cp.sum_squares(x - c), [cp.quad_form(x, S) <= 1, x[2] == 0.1])),
    "quad_over_lin": vector(
        lambda x: (MIN, cp.quad_over_lin(x[1:] - 1, x[0]) + x[0], [cp.sum(x[1:]) == 0.5])
    ),
    "entropy": vector(lambda x: (MAX, cp.sum(cp.entr(x)), [cp.sum(x) == 1, c @ x == 1.5])),
    "logistic": vector(
        lambda x: (MIN, cp.sum(cp.logistic(np.sign(b)[:, None] * A @ x)) + 0.3 * cp.norm1(x), [])
    ),
    "log_sum_exp": vector(lambda x: (MIN, cp.log_sum_exp(A @ x + b), [cp.norm(x) <= 3])),
    "water_filling": vector(lambda x: (MAX, cp.sum(cp.log(x + np.abs(c))), [cp.sum(x) == 2]), nonneg=True),
    "kl": vector(lambda x: (MIN, cp.sum(cp.kl_div(x, np.abs(c))), [cp.sum(x) <= 2])),
    "exp_cone": vector(
        lambda x: (
            MIN,
            x[2] - x[0] + cp.square(x[3] - 1),
            [cp.ExpCone(x[0], x[1], x[2]), x[1] == 2, x[0] >= 1],
        )
    ),
    "inv_pos": vector(lambda x: (MIN, cp.sum(cp.inv_pos(x)) + np.abs(c) @ x, [])),
    "sqrt": vector(lambda x: (MAX, np.abs(c) @ cp.sqrt(x), [cp.sum(x) <= 1])),
    "power": vector(lambda x: (MIN, cp.sum(cp.power(x, 1.5)) - c @ x, [])),
    "exact_power": vector(lambda x: (MIN, cp.sum(cp.power(x, np.e)) - np.abs(c) @ x, [])),
    "pnorm": vector(lambda x: (MIN, cp.pnorm(A @ x - b, 3), [])),
    "geo_mean": vector(lambda x: (MAX, cp.geo_mean(x), [np.abs(c) @ x <= 1])),
    "power_cone": vector(
        lambda x: (MAX, x[2], [cp.PowCone3D(x[0], x[1], x[2], 0.3), x[0] + x[1] <= 1, x[3] == 1])
    ),
    "power_cone_nd": vector(
        lambda x: (MAX, x[3], [cp.PowConeND(x[:3], x[3], np.array([0.2, 0.3, 0.5])), cp.sum(x[:3]) <= 1])
    ),
    "max_cut": matrix(lambda X: (MAX, cp.trace((M + M.T) @ X), [cp.diag(X) == 1]), PSD=True),
    "nearest_psd": matrix(lambda X: (MIN, cp.sum_squares(X - M), [X >> 0]), symmetric=True),
    "log_det": matrix(lambda X: (MAX, cp.log_det(X) - cp.trace(S[:3, :3] @ X), []), PSD=True),
    "nuclear": matrix(lambda X: (MIN, cp.sum_squares(X - M) + 2 * cp.normNuc(X), [])),
    "lambda_max": vector(
        lambda x: (MIN, cp.lambda_max(M + M.T + cp.diag(x[:3])), [cp.sum(x[:3]) == 0, x[3] == 1])
    ),
    "diagonal": matrix(lambda X: (MIN, cp.sum_squares(X - M), []), diag=True),
    "complex": vector(lambda x: (MIN, cp.sum_squares(x - c * (1 + 1j)), [cp.abs(x) <= 2]), complex=True),
}
