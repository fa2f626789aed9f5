"""Call a user's solver, in this process or in one that can be killed."""

from __future__ import annotations

import contextlib
import copy
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import IO, Any

import cloudpickle
import numpy as np
import scipy.sparse as sp

from karush.comparisons import family
from karush.comparisons.battery.parts import in_single_precision, leaves
from karush.problems.errors import InputError
from karush.problems.problem import Problem
from karush.problems.solution import Solution

_FIRST_CALL_GRACE = 15.0  # for imports and compilation
_START_LIMIT = 120.0
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


@dataclass(frozen=True)
class Call:
    answer: Any = None
    fault: str = ""  # "exception", "changed input", "hang" or "crash"
    detail: str = ""
    seconds: float = 0.0
    iterations: int | None = None


def call(solver: Callable[[Any], Any], problem: Problem, single: bool) -> Call:
    """The solver gets its own writable copy, since compiled code often refuses read-only arrays."""
    own = cloudpickle.loads(cloudpickle.dumps(problem, protocol=4))  # protocol 5 would keep them read-only
    own = in_single_precision(own) if single else own
    before = copy.deepcopy(leaves(own))
    began = time.perf_counter()
    try:
        answer = solver(own)
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{os.path.basename(place.filename)}, line {place.lineno}"
        return Call(fault="exception", detail=f"{type(error).__name__}: {error} ({where})")
    seconds = time.perf_counter() - began
    for name, value in leaves(own).items():
        if not _same(value, before[name]):
            return Call(fault="changed input", detail=f"it changed problem.{name} in place")
    if isinstance(answer, Solution):
        return Call({**answer.values, "status": answer.status}, seconds=seconds, iterations=answer.iterations)
    if isinstance(answer, Mapping):
        answer = dict(answer)
        return Call(answer, seconds=seconds, iterations=answer.pop("iterations", None))
    return Call(answer, seconds=seconds)


def _same(now: Any, before: Any) -> bool:
    if sp.issparse(now):
        return now.shape == before.shape and (now != before).nnz == 0
    return np.array_equal(now, before)


class Worker:
    """Keeps one process for the solver, and starts another after a hang or a crash. With no
    `time_limit` the solver runs in this process, where a debugger can reach it."""

    def __init__(self, solver: Callable[[Any], Any], time_limit: float | None) -> None:
        if not callable(solver):
            raise InputError(f"solver must be a function of one problem, not {type(solver).__name__}")
        self.solver, self.time_limit = solver, time_limit
        self.hangs = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._grace = _FIRST_CALL_GRACE

    def __call__(self, problem: Problem, single: bool = False) -> Call:
        if self.time_limit is None:
            return call(self.solver, problem, single)
        is_first = self._process is None
        if is_first:
            self._start()
        began = time.perf_counter()
        reply = self._exchange(cloudpickle.dumps((problem, single)), self.time_limit + self._grace * is_first)
        if is_first:
            self._grace = min(self._grace, 3 * (time.perf_counter() - began) + 1)
        return reply

    def _start(self) -> None:
        try:
            setup = cloudpickle.dumps((self.solver, family.registered()))
        except Exception as error:
            raise InputError(
                f"the solver cannot be sent to another process ({error}): pass time_limit=None"
            ) from None
        # -P keeps the working folder off the path until it is the same as ours.
        command = [sys.executable, "-P", "-c", _START, *map(str, sys.path)]
        self._process = process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._replies: queue.Queue[Call | None] = queue.Queue()
        self._stop = weakref.finalize(self, _kill, process)
        threading.Thread(target=_listen, args=(process.stdout, self._replies), daemon=True).start()
        if (ready := self._exchange(setup, _START_LIMIT)).fault:
            self.close()
            raise InputError(
                f"the solver cannot be loaded in another process ({ready.detail}): pass time_limit=None"
            )

    def _exchange(self, message: bytes, limit: float) -> Call:
        process = self._process
        assert process is not None
        assert process.stdin is not None
        try:
            with contextlib.suppress(BrokenPipeError):  # the listener reports the death
                pickle.dump(message, process.stdin)
                process.stdin.flush()
            reply = self._replies.get(timeout=limit)
        except queue.Empty:
            self.hangs += 1
            self.close()
            return Call(
                fault="hang", detail=f"it gave no answer within the time limit of {self.time_limit:g} s"
            )
        except BaseException:
            self.close()
            raise
        if reply is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(1)
            self.close()
            return Call(fault="crash", detail=f"its process died with status {process.returncode}")
        return reply

    def close(self) -> None:
        if self._process is not None:
            self._stop()
            self._process = None


def _kill(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()
    with contextlib.suppress(OSError):
        process.stdin.close() if process.stdin else None


def _listen(pipe: IO[bytes], replies: queue.Queue[Call | None]) -> None:
    with pipe, contextlib.suppress(Exception):
        while True:
            replies.put(pickle.load(pipe))
    replies.put(None)


def serve() -> None:
    """The worker's side. The pipes move aside, so that a solver's printing and reading cannot reach them."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C must stop compiled code too
    solver = None
    with contextlib.suppress(EOFError):
        while True:
            message = pickle.load(requests)
            try:
                if solver is None:
                    solver, families = pickle.loads(message)
                    for each in families:
                        family.register(each)
                    reply = cloudpickle.dumps(Call())
                else:
                    reply = cloudpickle.dumps(call(solver, *pickle.loads(message)))
            except Exception as error:
                reply = cloudpickle.dumps(Call(fault="exception", detail=f"{type(error).__name__}: {error}"))
            replies.write(reply)
            replies.flush()
