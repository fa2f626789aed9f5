"""The time and peak memory of large certified solves."""

from __future__ import annotations

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import karush as kr
from benchmarks import kriging, svm
from benchmarks.race import RNG

JOBS = {
    "Isotonic, 10 million rows": lambda: kr.Isotonic(*RNG.random((2, 10**7))),
    "RBF SVM, 30,000 × 20": lambda: kr.SVM(*svm.data(30_000, 20), kernel="rbf"),
    "Kriging, 2,000 samples to a million targets": lambda: kr.Kriging(
        *kriging.field(2000, 1_000_000), kriging.COVARIANCE
    ),
}


def measure(job: str) -> str:
    began = time.perf_counter()
    solution = kr.solve(JOBS[job]())
    certified = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3  # Linux counts kilobytes
    return f"| {job} | {solution.status} | {solution.seconds:.1f} | {certified:.1f} | {peak:.0f} |"


def main() -> None:
    print("\n### Memory\n\n| Job | Status | Ours, s | Certified, s | Peak RSS, MB |\n|---|---|---|---|---|")
    for job in JOBS:
        with ProcessPoolExecutor(
            1, get_context("forkserver")
        ) as pool:  # so that the peak is this job's alone
            print(pool.submit(measure, job).result(), flush=True)
