import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import karush as kr
from karush.problems.threads import in_slices, threads_in


def limits():
    return sorted(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def nested_sum():
    def inner(part):
        return sum(in_slices(lambda piece: sum(range(100)[part][piece]), 100, 1 << 30))

    return sum(in_slices(inner, 100, 1 << 30))


@pytest.fixture
def two_threads():
    with threadpool_limits(2, user_api="blas"):
        yield


def test_one_pool_has_the_cores_and_the_innermost_claim_holds(two_threads):
    before = limits()
    with threads_in("numpy"):
        assert limits().count(2) == 1
        with threads_in("slices"):
            assert set(limits()) == {1}
        assert limits().count(2) == 1
    assert limits() == before


def test_the_users_limits_come_back_after_errors_and_solves_side_by_side(two_threads):
    before, X = limits(), np.random.default_rng(0).normal(size=(30, 4))
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda lam: kr.solve(kr.Lasso(X, X[:, 0], lam)).ok, range(1, 20)))
    with pytest.raises(ZeroDivisionError), threads_in("slices"):
        raise ZeroDivisionError
    assert limits() == before


def test_a_users_lower_limit_is_never_raised():
    with threadpool_limits(1, user_api="blas"), threads_in("scipy"):
        assert set(limits()) == {1}
        assert in_slices(lambda part: part, 100, 1 << 30) == [slice(0, 100)]


def test_slices_still_run_after_the_main_thread_has_ended():
    script = "import atexit, karush.problems.threads as t; t.thread_count = lambda: 2; "
    script += "atexit.register(lambda: print(t.in_slices(lambda part: part.stop, 4, 1 << 30)))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[2, 4]\n"


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_slices_can_nest_and_survive_a_fork(two_threads):
    assert nested_sum() == 4950
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(nested_sum).get(timeout=30) == 4950
