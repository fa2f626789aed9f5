"""`compare` and `certify` beside what one would otherwise do: solve again in a plain CVXPY script."""

from __future__ import annotations

from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

import karush as kr
from benchmarks.lasso import regression
from benchmarks.race import RNG, seconds


def lasso_script(X: Any, y: Any, lam: float, solvers: tuple[str, ...]) -> None:
    coef, intercept = cp.Variable(X.shape[1]), cp.Variable()
    problem = cp.Problem(cp.Minimize(cp.sum_squares(y - X @ coef - intercept) / 2 + lam * cp.norm1(coef)))
    for solver in solvers:
        problem.solve(solver=solver, warm_start=False)


def qp_script(P: Any, q: Any, A: Any, u: Any) -> None:
    x = cp.Variable(len(q))
    cp.Problem(cp.Minimize(cp.quad_form(x, cp.psd_wrap(P)) / 2 + q @ x), [A @ x <= u]).solve(
        solver="CLARABEL"
    )


def row(title: str, ours: Any, theirs: Any) -> None:
    if not ours().ok:
        raise SystemExit(f"{title} did not pass")
    mine, script = seconds(ours, theirs)
    print(f"| {title} | {1e3 * mine:.1f} | {1e3 * script:.0f} | {script / mine:.1f} |", flush=True)


def lasso_rows(rows: int, columns: int, compares: bool) -> None:
    X, y = regression(rows, columns)
    lam = kr.Lasso(X, y, 0).lam_max / 20
    script, answer = partial(lasso_script, X, y, lam), kr.solve(kr.Lasso(X, y, lam)).values
    if compares:
        row(
            f"`compare`, lasso {rows} × {columns}",
            lambda: kr.compare(kr.Lasso(X, y, lam)),
            partial(script, ("OSQP", "CLARABEL")),
        )
    else:
        row(
            f"`certify`, lasso {rows} × {columns}",
            lambda: kr.certify(kr.Lasso(X, y, lam), answer),
            partial(script, ("CLARABEL",)),
        )


def qp_row(variables: int, rows: int) -> None:
    factor = RNG.normal(size=(variables, variables))
    data = (
        factor.T @ factor / variables + np.eye(variables),
        RNG.normal(size=variables),
        RNG.normal(size=(rows, variables)),
    )
    u = RNG.random(rows)
    answer = kr.solve(kr.QP(*data, u=u)).values
    row(
        f"`certify`, QP {variables} × {rows}",
        lambda: kr.certify(kr.QP(*data, u=u), answer),
        partial(qp_script, *data, u),
    )


def main() -> None:
    print("\n### The harness\n\n| Work | Ours, ms | CVXPY script, ms | Ratio |\n|---|---|---|---|")
    for shape in [(2000, 50), (5000, 100), (20_000, 50)]:
        lasso_rows(*shape, compares=True)
    for shape in [(300, 600), (5000, 100)]:
        lasso_rows(*shape, compares=False)
    for shape in [(300, 600), (500, 1000)]:
        qp_row(*shape)
