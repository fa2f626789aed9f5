"""Spread array work that NumPy does on one core over all of them."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

_Part = TypeVar("_Part")
_ENTRIES_A_THREAD = 1 << 19  # less than this is done before a thread starts


def thread_count() -> int:
    """The cores that this process may use, or fewer if OMP_NUM_THREADS says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(asked) if asked.isdigit() else cores))


def in_slices(work: Callable[[slice], _Part], length: int, entries: int) -> list[_Part]:
    """`work` on consecutive slices of range(length), side by side if it touches enough `entries` in all."""
    count = min(entries // _ENTRIES_A_THREAD, length)
    if count < 2 or (count := min(count, thread_count())) < 2:
        return [work(slice(0, length))]
    first, *rest = (slice(k * length // count, (k + 1) * length // count) for k in range(count))
    with ThreadPoolExecutor(count - 1) as pool:
        others = [
            pool.submit(copy_context().run, work, part) for part in rest
        ]  # the context holds np.errstate
        return [work(first), *(other.result() for other in others)]
