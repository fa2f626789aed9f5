"""What users wait for, each timed once from the outside."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cvxpy as cp
import polars as pl

import karush as kr
from benchmarks.race import RNG


def row(title: str, work: Callable[[], Any]) -> None:
    began = time.perf_counter()
    if not work():
        raise SystemExit(f"{title} failed")
    print(f"| {title} | {time.perf_counter() - began:.2f} |", flush=True)


def command(*words: Any, **environment: str) -> Callable[[], bool]:
    line = [sys.executable, "-m", "karush", *map(str, words)]
    return lambda: subprocess.run(line, env=os.environ | environment, capture_output=True).returncode == 0


def main() -> None:
    print("\n### Waits\n\n| Work | Seconds |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        row("`karush --help`", command("--help"))
        row("`karush check`, with nothing compiled yet", command("check", NUMBA_CACHE_DIR=folder))
        row("`karush check`", command("check", NUMBA_CACHE_DIR=folder))
        row("`karush derivations`", command("derivations"))
        table = Path(folder, "table.csv")
        pl.DataFrame(RNG.normal(size=(100_000, 51))).write_csv(table)
        solve = command("solve", "lasso", table, "--target", "column_0", "--lam", 100)
        row(f"`karush solve lasso` on a {table.stat().st_size / 1e6:.0f} MB table", solve)
    row(
        "The default battery on the lasso's solver",
        lambda: kr.check_solver(lambda p: kr.solve(p, check=False), kr.Lasso),
    )
    A, x = RNG.normal(size=(1000, 30)), cp.Variable(30)
    clash = cp.Problem(cp.Minimize(0), [*(line @ x <= 1 for line in A), A[:5].sum(axis=0) @ x >= 6])
    row("`conflict` among 1,001 constraints", lambda: kr.conflict(clash).irreducible)
    signal = cp.Variable(100_000)
    smoothing = cp.Problem(
        cp.Minimize(cp.sum_squares(signal - RNG.normal(size=100_000).cumsum()) + 5 * cp.tv(signal))
    )
    smoothing.solve(solver="CLARABEL")
    row("`certify` on a CVXPY model with 100,000 variables", lambda: kr.certify(smoothing))
