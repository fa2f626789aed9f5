"""Count the Maros-Meszaros problems solved to their published optima, beside PIQP and Clarabel."""

from __future__ import annotations

import csv
import statistics
import timeit
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import clarabel
import numpy as np
import scipy.sparse as sp
from scipy.io import loadmat

import karush as kr
from karush.problems.arrays import Array

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "maros_meszaros"
NONCONVEX = {"VALUES"}
CORRECTED = {"LISWET8": 714.47006, "HS268": 0.0, "S268": 0.0}
TOL = 1e-6
SHIFT = 0.01  # seconds, so that the smallest problems do not decide the mean

Work = Callable[[], tuple[Array, bool]]  # gives x, and whether the solver calls it optimal


def problems(folder: Path) -> Iterator[tuple[str, kr.QP, float]]:
    with (folder / "optima.csv").open() as file:
        optima = {row["name"]: float(row["optimum"]) for row in csv.DictReader(file)} | CORRECTED
    for path in sorted((folder / "mat").glob("*.mat")):
        if path.stem not in NONCONVEX:
            data = loadmat(path)
            q, l, u, r = (data[name].astype(float).ravel() for name in "qlur")
            P, A = data["P"].astype(float), data["A"].astype(float)
            yield path.stem, kr.QP(P, q, A, l, u, r=r[0]), optima[path.stem]


def attains(problem: kr.QP, x: Array, optimum: float) -> bool:
    """The measure that is usual for this set, whose small optima are published to few correct digits."""
    Ax = problem.A @ x
    violation = np.maximum(problem.l - Ax, Ax - problem.u).max()
    return bool(
        violation <= TOL and abs(problem.objective({"x": x}) - optimum) <= TOL * max(abs(optimum), 1.0)
    )


# Each puts the arrays in the form that its solver takes, which is not timed, and gives the work that is.


def _karush(problem: kr.QP) -> Work:
    P, A = problem.P.copy(), problem.A.copy()  # a problem's own matrices would not be validated again

    def work() -> tuple[Array, bool]:
        solution = kr.solve(kr.QP(P, problem.q, A, problem.l, problem.u), check=False)
        return solution.values.get("x", np.full(len(problem.q), np.nan)), solution.status == "optimal"

    return work


def _piqp(problem: kr.QP) -> Work:
    import piqp

    n = len(problem.q)  # the last n rows are the bounds
    A, l, u = sp.csr_matrix(problem.A)[:-n], problem.l[:-n], problem.u[:-n]
    equal, P = l == u, _curvature(problem)
    rows = (A[equal].tocsc(), u[equal], A[~equal].tocsc(), l[~equal], u[~equal])

    def work() -> tuple[Array, bool]:
        solver = piqp.SparseSolver()
        solver.setup(P, problem.q, *rows, problem.l[-n:], problem.u[-n:])
        solved = solver.solve() == piqp.PIQP_SOLVED
        return np.array(solver.result.x), solved

    return work


def _clarabel(problem: kr.QP) -> Work:
    P, A, l, u = _curvature(problem), sp.csr_matrix(problem.A), problem.l, problem.u
    equal = l == u
    upper, lower = np.isfinite(u) & ~equal, np.isfinite(l) & ~equal
    cones = [clarabel.ZeroConeT(equal.sum()), clarabel.NonnegativeConeT(upper.sum() + lower.sum())]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    rows = sp.vstack([A[equal], A[upper], -A[lower]], "csc")
    b = np.concatenate([u[equal], u[upper], -l[lower]])

    def work() -> tuple[Array, bool]:
        result = clarabel.DefaultSolver(P, problem.q, rows, b, cones, settings).solve()
        return np.array(result.x), result.status == clarabel.SolverStatus.Solved

    return work


def _curvature(problem: kr.QP) -> sp.csc_matrix:
    return sp.csc_matrix(sp.triu(problem.P))


def main() -> None:
    if not DATA.is_dir():
        print("\nMaros-Meszaros is skipped: the public data sets are not in ../shared/data")
        return
    solvers = {"karush": _karush, "PIQP": _piqp, "Clarabel": _clarabel}
    outcomes: dict[str, Counter[str]] = {name: Counter() for name in solvers}
    times: dict[str, list[float]] = {name: [] for name in solvers}
    for _, problem, optimum in problems(DATA):
        for name, prepare in solvers.items():
            work = prepare(problem)
            x, claimed = work()  # also a warm-up
            times[name].append(statistics.median(timeit.repeat(work, repeat=3, number=1)))
            outcome = "gave up" if not claimed else "solved" if attains(problem, x, optimum) else "wrong"
            outcomes[name][outcome] += 1
    print("\n### Maros-Meszaros, at default settings\n")
    print(f"| Solver | Within {TOL:g} | Wrongly optimal | Gave up | Shifted geometric mean, ms | Total, s |")
    print("|---|---|---|---|---|---|")
    for name, count in outcomes.items():
        mean = statistics.geometric_mean(seconds + SHIFT for seconds in times[name]) - SHIFT
        counts = f"{count['solved']} | {count['wrong']} | {count['gave up']}"
        print(f"| {name} | {counts} | {1e3 * mean:.1f} | {sum(times[name]):.1f} |")
