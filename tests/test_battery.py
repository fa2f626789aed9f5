"""The battery's machinery: isolation, pytest items, saved files, parallel runs and the command line."""

import ctypes
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import cvxpy as cp
import joblib
import numpy as np
import pytest
from hypothesis import given

import karush as kr
from karush.comparisons import family as registry

QUICK = {"groups": ["gaussian", "wide"], "instances": 3}
HERE = QUICK | {"time_limit": None}
SOLVERS = """
import numpy as np
import karush as kr

print("loading")

def right(p):
    print("noise")
    stacked = np.vstack([p.X, np.sqrt(p.lam) * np.eye(p.X.shape[1])])
    return np.linalg.lstsq(stacked, np.append(p.y, np.zeros(p.X.shape[1])))[0]

def tall_only(p):
    return right(p) * (p.X.shape[0] >= p.X.shape[1])
"""


def right(problem):
    return kr.solve(problem, check=False)


def scaled_by(factor):
    return lambda problem: factor * kr.solve(problem, check=False)["coef"]


def overwrites(problem):
    answer = right(problem)
    problem.X[0, 0] += 1
    return answer


@pytest.mark.parametrize(
    ("solver", "kind", "text"),
    [
        (lambda p: 1 / 0, "exception", "ZeroDivisionError"),
        (lambda p: sys.exit(3), "exception", "SystemExit"),
        (lambda p: np.zeros(p.X.shape[1] + 1), "wrong shape", "coef has shape"),
        (lambda p: None, "wrong shape", "None"),
        (lambda p: {"status": "infeasible"}, "false status", "called infeasible"),
        (lambda p: np.full(p.X.shape[1], np.nan), "refuted", "nan"),
        (overwrites, "changed input", "problem.X"),
    ],
)
def test_each_way_to_fail(solver, kind, text):
    report = kr.check_solver(solver, kr.Ridge, **HERE)
    assert (report.ok, report.failed, report.failures[0].kind) == (False, 6, kind)
    assert text in report.failures[0].diagnosis
    assert json.loads(report.to_json())["failures"][0]["kind"] == kind


def test_a_hang_in_compiled_code_is_stopped():
    def hangs_when_wide(problem):
        if problem.X.shape[1] > problem.X.shape[0]:
            ctypes.PyDLL(None).sleep(600)  # holds the interpreter's lock
        return kr.solve(problem, check=False)

    began = time.perf_counter()
    report = kr.check_solver(lambda p: hangs_when_wide(p), "ridge", time_limit=2, **QUICK)
    assert [(group.name, group.failed) for group in report.groups] == [("gaussian", 0), ("wide", 1)]
    assert report.failures[0].kind == "hang"
    assert time.perf_counter() - began < 300


def test_a_dead_process_is_a_failure():
    report = kr.check_solver(lambda p: os._exit(7), kr.Ridge, groups=["wide"], shrink=False)
    assert (report.failures[0].kind, report.failures[0].reason) == ("crash", "its process died with status 7")


def test_a_solver_that_cannot_be_sent_says_what_to_do():
    lock = threading.Lock()
    with pytest.raises(ValueError, match="time_limit=None"):
        kr.check_solver(lambda p: lock, kr.Ridge)


def test_features_are_opt_in_and_listed():
    seen = []
    report = kr.check_solver(lambda p: seen.append(p) or right(p), kr.Lasso, ["weights", "float32"], **HERE)
    assert report.ok
    assert "Left out: intercept, sparse, positive, l2." in str(report)
    assert {p.X.dtype.name for p in seen} == {"float32", "float64"}
    assert any(p.weights is not None for p in seen)
    assert not any(p.intercept for p in seen)
    with pytest.raises(ValueError, match="features must be one of"):
        kr.check_solver(right, kr.Lasso, ["kernel"])


def test_a_variant_is_tested_with_its_constraints():
    variant = kr.constrain(kr.Ridge(np.eye(2), [3, -1], 1, intercept=False), sign=lambda v: v.coef >= 0)
    options = {"groups": ["own_data", "gaussian"], "instances": 3}
    assert kr.check_solver(
        lambda p: kr.solve(kr.Lasso(p.X, p.y, 0, l2=p.lam, positive=True, intercept=False))["coef"],
        variant,
        **options,
    ).ok
    failure = kr.check_solver(
        lambda p: kr.solve(p.base)["coef"], variant, time_limit=None, **options
    ).failures[0]
    assert "sign" in failure.reason
    with pytest.raises(AssertionError, match="refuted"):
        exec(
            f"{failure.test}\ntest_solver_{failure.group}()",
            {"variant": variant, "solver": lambda p: kr.solve(p.base)["coef"]},
        )


def test_a_registered_family_is_tested_and_saved(monkeypatch, tmp_path):
    class Mine(kr.Ridge):
        pass

    def draw(rng, features):
        return Mine(rng.normal(size=(9, 2)), rng.normal(size=9), 1.0)

    monkeypatch.setattr(registry, "_registered", {})
    kr.register(replace(kr.family_of(kr.Ridge), name="mine", problem=Mine, generators={"plain": draw}))
    assert kr.check_solver(lambda p: kr.solve(p), Mine, instances=3).ok
    for _ in range(2):
        report = kr.check_solver(
            scaled_by(0.9), "mine", instances=3, time_limit=None, failures=tmp_path / "f.json"
        )
    assert report.groups[0].name == "saved"
    assert type(report.failures[0].problem) is Mine


@pytest.mark.parametrize("family", kr.families(), ids=lambda family: family.name)
def test_failures_are_replayed_first_and_kept_after_the_fix(family, tmp_path):
    options = {"groups": list(family.generators)[:2], "instances": 2, "time_limit": None, "shrink": False}
    options |= {"failures": tmp_path / "new" / "failures.json", "features": "all"}
    first = kr.check_solver(lambda p: 1 / 0, family.problem, **options)
    seen = []
    second = kr.check_solver(lambda p: seen.append(p) or right(p), family.problem, **options)
    assert (second.ok, second.groups[0].name, second.groups[0].tried) == (True, "saved", len(first.failures))
    assert kr.solve(seen[0]).objective == pytest.approx(kr.solve(first.failures[0].problem).objective)


def test_a_baseline_shows_each_regression(tmp_path):
    def version(error=0.0, iterations=10, pause=0.0):
        return lambda p: (
            time.sleep(pause) or {"coef": right(p)["coef"] * (1 + error), "iterations": iterations}
        )

    def regressions(solver, **more):
        return kr.check_solver(solver, kr.Ridge, baseline=tmp_path / "base.json", **HERE, **more).regressions

    assert regressions(version()) == []
    assert any("accuracy" in line for line in regressions(version(error=1e-9)))
    assert any("iterations" in line for line in regressions(version(iterations=20)))
    assert any("time" in line for line in regressions(version(pause=0.2)))
    regressions(version(iterations=20), update_baseline=True)
    assert not any("iterations" in line for line in regressions(version(iterations=20)))
    with pytest.raises(ValueError, match="it was made with"):
        regressions(version(), seed=1)


@pytest.mark.parametrize("kind", ["failures", "baseline"])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (None, "damaged"),
        ({"version": 2}, "newer"),
        ({"family": "lasso"}, "is for lasso"),
        ({"format": "x"}, "damaged"),
        ({"cases": [3], "groups": [3]}, "damaged"),
    ],
)
def test_a_bad_file_is_refused_and_left_alone(kind, changes, message, tmp_path):
    path = tmp_path / "kept.json"
    kr.check_solver(right if kind == "baseline" else scaled_by(2), kr.Ridge, **HERE, **{kind: path})
    text = path.read_text()[:40] if changes is None else json.dumps(json.loads(path.read_text()) | changes)
    path.write_text(text)
    with pytest.raises(ValueError, match=message):
        kr.check_solver(scaled_by(2), kr.Ridge, **HERE, **{kind: path})
    assert path.read_text() == text


def test_a_saved_case_can_only_build_a_problem(tmp_path):
    case = {"group": "g", "seed": 0, "single": False, "problem": {"class": "read", "of": {"path": "x"}}}
    (tmp_path / "f.json").write_text(
        json.dumps({"format": "karush failures", "version": 1, "family": "ridge", "cases": [case]})
    )
    with pytest.raises(ValueError, match="no part of a problem"):
        kr.check_solver(right, kr.Ridge, failures=tmp_path / "f.json")


def test_a_dask_cluster_gives_the_results_of_a_serial_run():
    distributed = pytest.importorskip("distributed")
    lasso = kr.Lasso(**kr.dataset("diabetes"), lam=1)
    capped = kr.constrain(lasso, cap=lambda v: cp.sum(v.coef) <= 10)

    def results(n_jobs):
        report = kr.check_solver(scaled_by(0.9), kr.Ridge, n_jobs=n_jobs, **QUICK)
        groups = [replace(group, seconds=0) for group in report.groups]
        sweeps = [
            kr.sweep(problem, lam=[1e4, 1e3, 100, 10], n_jobs=n_jobs).objectives
            for problem in (lasso, capped)
        ]
        return groups, [failure.test for failure in report.failures], np.array(sweeps)

    serial = results(1)
    local = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 2, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(**local) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        parallel = results(2)
        assert any(client.run(lambda: "karush.comparisons.battery.check" in sys.modules).values())
    assert parallel[:2] == serial[:2]
    np.testing.assert_allclose(parallel[2], serial[2], rtol=1e-13)


def test_pytest_items_work_with_selection_xdist_and_expected_failures(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        SOLVERS + "test_it = kr.solver_tests(tall_only, kr.Ridge, xfail={'wide': 'known'}, instances=3)\n"
    )
    words = [sys.executable, "-m", "pytest", "-q", "-n", "2", "-k", "gaussian or wide or one_row"]
    out = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=200).stdout
    assert "1 failed, 1 passed, 1 xfailed" in out
    assert "kr.assert_optimal(problem, tall_only(problem))" in out
    assert len(list(tmp_path.glob(".pytest_cache/d/karush/*.json"))) == 2


def test_the_command_line(tmp_path):
    (tmp_path / "mine.py").write_text(SOLVERS)

    def run(spec):
        words = [
            sys.executable,
            "-m",
            "karush",
            "test",
            spec,
            "--family",
            "ridge",
            "--groups",
            "wide",
            "--json",
        ]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=200)
        return done.returncode, json.loads(done.stdout)["ok"]

    assert [run("mine:right"), run("mine.py:tall_only"), run("mine:absent")] == [
        (0, True),
        (1, False),
        (2, False),
    ]


def test_single_assertions():
    problem = kr.Ridge([[1], [2]], [1, 2], 0, intercept=False)
    assert kr.assert_optimal(problem, [1]).ok
    with pytest.raises(AssertionError, match=r"refuted: coef\[0\]"):
        kr.assert_optimal(problem, [1.01])
    with pytest.raises(AssertionError, match="changed input"):
        kr.assert_solves(overwrites, problem, time_limit=None)


@given(kr.instances(kr.Ridge, ["intercept"]))
def test_instances_are_a_hypothesis_strategy(problem):
    kr.assert_optimal(problem, right(problem))


def test_files_of_format_version_one_still_open(tmp_path):
    shutil.copytree(Path(__file__).with_name("stored"), tmp_path, dirs_exist_ok=True)
    options = {"groups": ["gaussian"], "instances": 3, "time_limit": None, "features": ["sparse", "weights"]}
    saved = kr.check_solver(right, kr.Ridge, failures=tmp_path / "failures-1.json", **options).groups[0]
    assert (saved.name, saved.tried) == (
        "saved",
        len(json.loads((tmp_path / "failures-1.json").read_text())["cases"]),
    )
    rough = kr.check_solver(scaled_by(1 + 1e-9), kr.Ridge, baseline=tmp_path / "baseline-1.json", **options)
    assert "accuracy" in rough.regressions[0]
