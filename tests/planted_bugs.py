"""Solvers with one realistic bug each, and the diagnosis that is true of it, if any."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import karush as kr


class Bug(NamedTuple):
    family: str
    solver: Any
    features: tuple[str, ...]
    diagnosis: str | None


BUGS: dict[str, Bug] = {}


def right(problem):
    solution = kr.solve(problem, check=False)
    names = problem.answer_shapes()
    return {name: solution[name] for name in solution if name in names} | {"status": solution.status}


def plant(family, name, solver, *features, says=None):
    BUGS[f"{family}-{name}"] = Bug(family, solver, features, says)


def given(**changes):
    """The right solver, handed the wrong problem."""
    return lambda p: right(p.replace(**{name: change(p) for name, change in changes.items()}))


def then(**changes):
    """The right answer, spoilt afterwards."""

    def solver(p):
        answer = right(p)
        if answer["status"] != "optimal":
            return answer
        return answer | {name: change(answer[name], p) for name, change in changes.items()}

    return solver


def descent(p, sweeps=300, tol=1e-12, unit_norm=False):
    coef, squares = np.zeros(p.X.shape[1]), (p.X**2).sum(axis=0)
    for _ in range(sweeps):
        before = coef.copy()
        for j in np.flatnonzero(squares):
            pull = p.X[:, j] @ (p.y - p.X @ coef) + squares[j] * coef[j]
            coef[j] = np.sign(pull) * max(abs(pull) - p.lam, 0) / (1 if unit_norm else squares[j])
        if not tol * np.abs(coef).max() < np.abs(coef - before).max() < 1e100:
            break
    return coef


def penalised_intercept(p):
    if not p.intercept:
        return right(p)
    coef = right(p.replace(X=np.column_stack([p.X, np.ones(len(p.y))]), intercept=False, names=None))["coef"]
    return {"coef": coef[:-1], "intercept": coef[-1]}


def without_last_knot(p):
    path = right(p)
    return {name: path[name][: max(len(path["lams"]) - 1, 1)] for name in ("lams", "coefs")}


def ties_in_row_order(p):
    ranks = np.argsort(np.argsort(p.x, kind="stable"))
    return right(p.replace(x=ranks))["fitted"]


def running_maximum(p):
    return np.array([p.y[p.x <= x].max() for x in p.x])


def clip_and_rescale(p):
    if not isinstance(p.onto, kr.sets.Simplex) or p.point.max() <= 0:
        return right(p)
    return p.onto.total * np.maximum(p.point, 0) / np.maximum(p.point, 0).sum()


def always_to_the_sphere(p):
    if not isinstance(p.onto, kr.sets.Ball):
        return right(p)
    centre = 0 if p.onto.center is None else p.onto.center
    return centre + p.onto.radius * (p.point - centre) / (np.linalg.norm(p.point - centre) or 1)


def solve_then_project(p):
    return right(kr.Projection(np.linalg.lstsq(p.A, p.b)[0], p.within))


def uncentred(within):
    return kr.sets.Ball(within.radius) if isinstance(within, kr.sets.Ball) else within


def inverse_distance(p):
    weights = 1 / (1e-300 + ((p.targets[:, None] - p.points) ** 2).sum(axis=2))
    return right(p) | {"estimate": weights / weights.sum(axis=1, keepdims=True) @ p.values}


def covariance(**changes):
    return given(
        covariance=lambda p: replace(p.covariance, **{k: f(p.covariance) for k, f in changes.items()})
    )


def precomputed_diagonal(p):
    return right(p.replace(X=p.X + np.eye(len(p.y))) if p.kernel == "precomputed" else p)


def negated(value, _):
    return -value


plant("lasso", "missing_half", given(lam=lambda p: 2 * p.lam), says="lam × 2: a missing ½")
plant("lasso", "mean_loss", given(lam=lambda p: len(p.y) * p.lam), says="the mean loss")
plant("lasso", "penalised_intercept", penalised_intercept, "intercept", says="the intercept is penalised")
plant("lasso", "no_weights", given(weights=lambda p: None), "weights", says="the weights are ignored")
plant("lasso", "unit_norm", lambda p: descent(p, 100, unit_norm=True), says="only for unit-norm columns")
plant("lasso", "few_sweeps", lambda p: descent(p, sweeps=8), says="not converged")
plant("lasso", "loose_tolerance", lambda p: descent(p, tol=1e-3), says="not converged")
plant("lasso", "shrunk", then(coef=lambda c, p: 0.9 * c), says="coef is 0.9 times")
plant("lasso", "absolute_zero", given(X=lambda p: np.where(np.abs(p.X) < 1e-5, 0, p.X)))
plant("lasso", "four_decimals", then(coef=lambda c, p: c.round(4)))
plant("lasso", "small_bias", then(coef=lambda c, p: c + 1e-4 * np.sign(c)))
plant("lasso", "all_zero", lambda p: np.zeros(p.X.shape[1]))
plant(
    "lasso",
    "clipped",
    lambda p: right(p.replace(positive=False))["coef"].clip(0 if p.positive else None),
    "positive",
)
plant("ridge", "half_penalty", given(lam=lambda p: p.lam / 2), says="lam / 2")
plant(
    "ridge",
    "squared_weights",
    given(weights=lambda p: None if p.weights is None else p.weights**2),
    "weights",
    says="the weights are squared",
)
plant("ridge", "jitter", given(lam=lambda p: p.lam + 1e-4))
plant("ridge", "intercept_sign", then(intercept=negated), "intercept", says="intercept is negated")
plant("ridge", "intercept_is_mean", then(intercept=lambda b, p: p.y.mean() * p.intercept), "intercept")
plant("logistic_lasso", "swapped_classes", then(coef=negated), says="coef is negated")
plant("logistic_lasso", "mean_loss", given(lam=lambda p: len(p.y) * p.lam), says="the mean loss")
plant(
    "logistic_lasso",
    "no_intercept",
    given(intercept=lambda p: False),
    "intercept",
    says="the intercept is left out",
)
plant("lars_path", "no_drop_step", given(lasso=lambda p: False), says="lasso is ignored")
plant("lars_path", "stops_short", without_last_knot)
plant("lars_path", "lams_per_row", then(lams=lambda lams, p: lams / len(p.y)))
plant("isotonic", "no_weights", given(weights=lambda p: None), "weights", says="the weights are ignored")
plant("isotonic", "ties_not_pooled", ties_in_row_order)
plant("isotonic", "running_maximum", running_maximum)
plant(
    "isotonic",
    "always_increasing",
    given(increasing=lambda p: True),
    "decreasing",
    says="increasing is ignored",
)
plant("projection", "clip_and_rescale", clip_and_rescale)
plant("projection", "always_to_the_sphere", always_to_the_sphere)
plant("projection", "centre_ignored", given(onto=lambda p: uncentred(p.onto)))
plant("constrained_least_squares", "solve_then_project", solve_then_project)
plant("constrained_least_squares", "absolute_zero", given(b=lambda p: np.where(np.abs(p.b) < 1e-4, 0, p.b)))
plant("qp", "negated_multipliers", then(y=negated), says="the multipliers are negated")
plant("qp", "missing_half", given(P=lambda p: None if p.P is None else 2 * p.P))
plant("qp", "no_lower_bounds", given(l=lambda p: None))
plant("qp", "never_infeasible", lambda p: {"x": np.zeros(len(p.q))} | right(p) | {"status": "optimal"})
plant(
    "qcqp",
    "missing_half",
    given(constraints=lambda p: [(P if P is None else 2 * P, q, r) for P, q, r in p.constraints]),
)
plant("qcqp", "negated_multipliers", then(lam=negated, nu=negated), says="the multipliers are negated")
plant("smooth_program", "no_equalities", lambda p: right(p.replace(A=None, b=None))["x"])
plant("smooth_program", "no_inequalities", lambda p: right(p.replace(constraints=()))["x"])
plant("kriging", "practical_range", covariance(range=lambda c: c.range / 3))
plant("kriging", "no_nugget", covariance(nugget=lambda c: 0.0))
plant("kriging", "absolute_jitter", covariance(nugget=lambda c: c.nugget + 1e-10))
plant("kriging", "standard_deviation", then(variance=lambda v, p: np.sqrt(np.abs(v))))
plant("kriging", "sample_mean", given(mean=lambda p: p.values.mean()))
plant("kriging", "inverse_distance", inverse_distance)
plant("svm", "unit_box", given(C=lambda p: 1.0))
plant("svm", "intercept_sign", then(intercept=negated), says="intercept is negated")
plant("svm", "mean_loss", given(C=lambda p: p.C / len(p.y)), says="the mean loss")
plant("svm", "precomputed_diagonal", precomputed_diagonal, "precomputed")
