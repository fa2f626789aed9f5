"""Use every core, without letting the pools of threads get in each other's way.

NumPy and SciPy each ship a BLAS whose threads spin for a while after a call. Work in one pool that follows work
in another then waits for the scheduler: a product and a Cholesky factor that take 1 ms apart take 8 ms in turn.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, Literal, TypeAlias, TypeVar

import scipy.linalg  # noqa: F401 (its BLAS must be loaded to be found)
from threadpoolctl import ThreadpoolController

Pool: TypeAlias = Literal["numpy", "scipy", "slices"]
_Part = TypeVar("_Part")
_ENTRIES_A_THREAD = 1 << 17  # less than this is done before a thread wakes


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
    # The context holds np.errstate.
    others = [(part, _workers(os.getpid()).submit(copy_context().run, work, part)) for part in rest]
    # A slice that no worker has begun is done here, so a nested call cannot wait for itself.
    return [work(first), *(work(part) if other.cancel() else other.result() for part, other in others)]


@cache
def _workers(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), "karush")


@contextmanager
def threads_in(pool: Pool) -> Iterator[None]:
    """Inside, only this pool has the cores: NumPy's BLAS, SciPy's, or `in_slices`. The innermost call holds."""
    claims = _claims(os.getpid())
    claims.add(pool)
    try:
        yield
    finally:
        claims.drop(pool)


class _Claims:
    """The limits belong to the process, so the user's come back only when the last thread has left."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._pools: list[Pool] = []
        self._own_limits: list[int] = []
        libraries: list[Any] = ThreadpoolController().select(user_api="blas").lib_controllers
        self._libraries = [(library, _owner(Path(library.filepath))) for library in libraries]

    def add(self, pool: Pool) -> None:
        with self._lock:
            if not self._pools:
                self._own_limits = [library.get_num_threads() for library, _ in self._libraries]
            self._pools.append(pool)
            self._apply()

    def drop(self, pool: Pool) -> None:
        with self._lock:
            del self._pools[-1 - self._pools[::-1].index(pool)]
            self._apply()

    def _apply(self) -> None:
        for (library, owner), limit in zip(self._libraries, self._own_limits, strict=True):
            is_free = not self._pools or (self._pools[-1] != "slices" and owner in (self._pools[-1], None))
            library.set_num_threads(limit if is_free else 1)


@cache
def _claims(process: int) -> _Claims:
    return _Claims()


def _owner(library: Path) -> str | None:
    """The package whose wheel ships it, in numpy.libs or scipy/.dylibs; None for a BLAS that both share."""
    folders = {library.parent.name.removesuffix(".libs"), library.parent.parent.name}
    return next((package for package in ("numpy", "scipy") if package in folders), None)
