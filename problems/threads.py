"""Use every core, without letting the pools of threads get in each other's way.

NumPy and SciPy each ship a BLAS whose threads spin for a while after a call. Work in one pool that follows work
in another then waits for the scheduler: a product and a Cholesky factor that take 1 ms apart take 8 ms in turn.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ContextDecorator, nullcontext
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
    """The cores that this process may use, or fewer if the user has limited its BLAS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")  # the only sign, for a BLAS that cannot be queried
    return min(cores, _claims(os.getpid()).users_limit() or (int(asked) if asked.isdigit() else 0) or cores)


def in_slices(
    work: Callable[[slice], _Part], length: int, entries: int, most: int | None = None
) -> list[_Part]:
    """`work` on consecutive slices of range(length), side by side if it touches enough `entries` in all."""
    count = min(entries // _ENTRIES_A_THREAD, length, length if most is None else most)
    if count < 2 or (count := min(count, thread_count())) < 2:
        return [work(slice(0, length))]
    first, *rest = (slice(k * length // count, (k + 1) * length // count) for k in range(count))
    with threads_in("slices"):
        try:  # the context holds np.errstate
            others = [(part, _workers(os.getpid()).submit(copy_context().run, work, part)) for part in rest]
        except RuntimeError:  # the main thread has ended, and Python starts no more work
            return [work(part) for part in (first, *rest)]
        # A slice that no worker has begun is done here, so a nested call cannot wait for itself.
        return [work(first), *(work(part) if other.cancel() else other.result() for part, other in others)]


def blocks(part: slice, height: int) -> list[slice]:
    """A slice cut into pieces of at most this length."""
    return [slice(first, min(first + height, part.stop)) for first in range(part.start, part.stop, height)]


@cache
def _workers(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), "karush")


class threads_in(ContextDecorator):
    """Inside, only this pool has the cores: NumPy's BLAS, SciPy's, or `in_slices`. The innermost call holds."""

    def __init__(self, pool: Pool) -> None:
        self._pool: Pool = pool

    def __enter__(self) -> None:
        _claims(os.getpid()).add(self._pool)

    def __exit__(self, *_: object) -> None:
        _claims(os.getpid()).drop(self._pool)


def factor_threads(operations: float) -> AbstractContextManager[None]:
    """SciPy's threads for a factorisation, if it is long enough to be worth their spinning afterwards."""
    return threads_in("scipy") if operations > 5e8 else nullcontext()


class _Claims:
    """The limits belong to the process, so the user's come back only when the last thread has left."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._pools: list[Pool] = []
        self._own_limits: list[int] = []
        self._limits: list[int] = []
        libraries: list[Any] = ThreadpoolController().select(user_api="blas").lib_controllers
        self._libraries = [(library, _owner(Path(library.filepath))) for library in libraries]

    def add(self, pool: Pool) -> None:
        with self._lock:
            if not self._pools:
                self._own_limits = self._read_limits()
                self._limits = self._own_limits.copy()
            self._pools.append(pool)
            self._apply()

    def drop(self, pool: Pool) -> None:
        with self._lock:
            if pool in self._pools:  # a forked child leaves claims that its parent made
                del self._pools[-1 - self._pools[::-1].index(pool)]
                self._apply()

    def users_limit(self) -> int | None:
        with self._lock:
            return max(self._own_limits if self._pools else self._read_limits(), default=None)

    def _read_limits(self) -> list[int]:
        return [library.get_num_threads() for library, _ in self._libraries]

    def _apply(self) -> None:
        pool = self._pools[-1] if self._pools else None
        for k, (library, owner) in enumerate(self._libraries):
            is_free = pool is None or (pool != "slices" and owner in (pool, None))
            if (limit := self._own_limits[k] if is_free else 1) != self._limits[k]:
                library.set_num_threads(limit)
                self._limits[k] = limit


@cache
def _claims(process: int) -> _Claims:
    return _Claims()


def _owner(library: Path) -> str | None:
    """The package whose wheel ships it, in numpy.libs or scipy/.dylibs; None for a BLAS that both share."""
    folders = {library.parent.name.removesuffix(".libs"), library.parent.parent.name}
    return next((package for package in ("numpy", "scipy") if package in folders), None)
