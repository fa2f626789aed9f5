"""A CVXPY model in conic form, solved by OSQP or Clarabel directly so that it can be rescaled first."""

from __future__ import annotations

import contextlib
import copy
import io
import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import clarabel
import cvxpy as cp
import numpy as np
import osqp
import scipy.sparse as sp
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones

from karush.problems.arrays import Array, Matrix
from karush.problems.errors import InputError, NotApplicable
from karush.problems.qp import INFINITE_BOUND, QP
from karush.problems.scaling import natural_units
from karush.problems.solution import Status
from karush.reference.run import Run

_POLISHABLE = 1e-4


@dataclass(frozen=True)
class ConicPoint:
    """A solver's claim. For "infeasible" `z` is its ray, and for "unbounded" `x` is."""

    status: Status
    x: Array
    z: Array
    iterations: int
    message: str = ""


@dataclass(frozen=True)
class ConicProgram:
    """Minimise ½xᵀPx + cᵀx with b − Ax in a product of cones: zero, nonneg, SOC, PSD, exp, power."""

    P: Matrix
    c: Array
    A: Matrix
    b: Array
    dims: Any

    @property
    def is_qp(self) -> bool:
        return self.dims.zero + self.dims.nonneg == len(self.b)

    @cached_property
    def upper_P(self) -> Matrix:
        return sp.triu(self.P, format="csc")

    @cached_property
    def qp(self) -> QP:
        """The program as a QP, whose y is z, if `is_qp`."""
        lower = np.where(np.arange(len(self.b)) < self.dims.zero, self.b, -np.inf)
        return QP(self.P if self.P.nnz else None, self.c, self.A, lower, self.b)

    def outline(self, z: Array) -> tuple[QP, Array]:
        """A QP with one row for each cone, and its multipliers: enough to size the program by."""
        if self.is_qp:
            return self.qp, z
        groups = self.row_groups()
        merge = sp.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
        alone = (np.bincount(groups) == 1)[groups]
        A = sp.diags_array(1.0 * alone) @ self.A + sp.diags_array(1.0 * ~alone) @ abs(self.A)
        b = merge @ np.where(alone, self.b, np.abs(self.b))
        lower = np.where(np.arange(len(b)) < self.dims.zero, b, -np.inf)
        return QP(self.P if self.P.nnz else None, self.c, merge @ A, lower, b), merge @ np.abs(z)

    def with_rows(self, A: Matrix, b: Array, equal: bool) -> ConicProgram:
        """With Ax = b, or else Ax ≤ b, after the equalities that it has."""
        at, dims, rows = self.dims.zero, copy.copy(self.dims), sp.csr_array(self.A)
        dims.zero, dims.nonneg = dims.zero + len(b) * equal, dims.nonneg + len(b) * (not equal)
        stacked = sp.vstack([rows[:at], A, rows[at:]], format="csc")
        return replace(self, A=stacked, b=np.concatenate([self.b[:at], b, self.b[at:]]), dims=dims)

    def without_objective(self) -> ConicProgram:
        return replace(self, P=sp.csc_array(self.P.shape), c=np.zeros(len(self.c)))

    def row_groups(self) -> Array:
        """Each row's cone, numbered. A cone keeps its shape only if its rows are scaled alike."""
        dims = self.dims
        sizes = [1] * (dims.zero + dims.nonneg) + list(dims.soc) + [k * (k + 1) // 2 for k in dims.psd]
        sizes += [3] * (dims.exp + len(dims.p3d)) + [len(powers) + 1 for powers in dims.pnd]
        return np.repeat(np.arange(len(sizes)), sizes)

    def in_units(self, d: Array, e: Array, k: float) -> ConicProgram:
        D, E = sp.diags_array(d), sp.diags_array(e)
        return replace(self, P=k * D @ self.P @ D, c=k * d * self.c, A=E @ self.A @ D, b=e * self.b)


class Compiled:
    """A model, its conic program, and the way back from one to the other.

    To learn where CVXPY puts the `track` variables, each is compiled as an extra equality, whose rows are
    then taken out again. Only the order of the rows and the objective's offset are CVXPY's internals.
    """

    def __init__(self, model: cp.Problem, track: Sequence[cp.Expression] = ()) -> None:
        self.model, self._track = model, track
        parts = [
            part
            for each in track
            for part in ((cp.real(each), cp.imag(each)) if each.is_complex() else (each,))
        ]
        pins = [cp.vec(part, order="F") == 0 for part in parts]
        whole = cp.Problem(model.objective, model.constraints + pins) if pins else model
        try:
            with warnings.catch_warnings(action="ignore"):
                data, self._chain, self._inverse = whole.get_problem_data(
                    cp.CLARABEL, ignore_dpp=True, solver_opts={}
                )
        except ValueError as error:
            raise InputError(f"CVXPY cannot compile the model: {error}") from None
        self.offset = float(np.ravel(self._inverse[-1]["offset"])[0])
        size, b, dims = len(data["c"]), data["b"], copy.copy(data["dims"])
        P, A = sp.csc_array(data.get("P", (size, size))), sp.csr_array(data["A"])
        pinned = slice(dims.zero - sum(pin.size for pin in pins), dims.zero)
        self.selection, self._shift, self._kept = A[pinned], b[pinned], np.ones(len(b), dtype=bool)
        self._kept[pinned] = False
        # Solvers stumble over x ≤ inf, which says nothing.
        free = dims.zero + np.flatnonzero(b[dims.zero : dims.zero + dims.nonneg] > INFINITE_BOUND)
        self._kept[free] = False
        dims.zero, dims.nonneg = pinned.start, dims.nonneg - len(free)
        if not (np.isfinite(b[self._kept]).all() and np.isfinite(self.offset)):
            raise InputError("the model has an infinite number where only a finite one has a meaning")
        self.program = ConicProgram(P, data["c"], sp.csc_array(A[self._kept]), b[self._kept], dims)

    def tracked(self, x: Array) -> list[Any]:
        """The tracked expressions' values at a point of the program."""
        entries, position, values = self.selection @ x - self._shift, 0, []
        for each in self._track:
            count = each.size * (2 if each.is_complex() else 1)
            flat, position = entries[position : position + count], position + count
            flat = flat[: each.size] + 1j * flat[each.size :] if each.is_complex() else flat
            values.append(flat.reshape(each.shape, order="F")[()])
        return values

    def _entries(self, values: Sequence[Any], imaginary: Any = np.imag) -> Array:
        parts = [
            np.ravel(part, order="F")
            for each, value in zip(self._track, values, strict=True)
            for part in ((np.real(value), imaginary(value)) if each.is_complex() else (value,))
        ]
        return np.concatenate(parts)

    def pinned(self, values: Sequence[Any]) -> ConicProgram:
        """The program with the tracked expressions held at these values."""
        return self.program.with_rows(self.selection, self._entries(values) + self._shift, equal=True)

    def boxed(self, values: Sequence[Any], radii: Sequence[Any]) -> ConicProgram:
        """The program with the tracked expressions held near these values."""
        centre, radius = self._entries(values) + self._shift, self._entries(radii, np.real)
        rows = sp.vstack([self.selection, -self.selection])
        return self.program.with_rows(rows, np.concatenate([centre + radius, radius - centre]), equal=False)

    def _inverted(self, x: Array, z: Array) -> Any:
        every_z = np.zeros(len(self._kept))
        every_z[self._kept] = z
        raw = SimpleNamespace(status="Solved", x=x, z=every_z, obj_val=0.0, solve_time=0.0, iterations=0)
        return self._chain.invert(raw, self._inverse)

    def multipliers(self, z: Array) -> dict[int, Any]:
        """By constraint id, with CVXPY's signs."""
        return self._inverted(np.zeros(len(self.program.c)), z).dual_vars

    def unpack(self, point: ConicPoint) -> None:
        """Give the model's variables and constraints the point's values."""
        with np.errstate(all="ignore"):
            self.model.unpack(self._inverted(point.x, point.z))


def attempts(program: ConicProgram, solver: str, run: Run) -> Iterator[ConicPoint]:
    """Ever more careful solves: as given, then rescaled and tighter. Stop reading when one is good."""
    backend = BACKENDS[solver]
    yield (point := backend(program, run, 1e-10))
    if run.seconds_left <= 0:
        return
    groups = program.row_groups()
    units = natural_units(program.P.diagonal(), program.c, program.A, program.b, groups)
    yield (point := _in_units(backend, program, units, run))
    if run.seconds_left > 0 and solver == "clarabel":
        yield backend(program, run, 1e-14)
    if run.seconds_left > 0 and point.status in ("optimal", "inaccurate") and np.isfinite(point.x).all():
        yield _in_units(backend, program, _units_of(point.x, program, groups, units[0]), run)


def _in_units(backend: Any, program: ConicProgram, units: tuple[Array, Array, float], run: Run) -> ConicPoint:
    d, e, k = units
    point = backend(program.in_units(d, e, k), run, 1e-14)
    return replace(point, x=d * point.x, z=e * point.z / k)


def _units_of(x: Array, program: ConicProgram, groups: Array, natural: Array) -> tuple[Array, Array, float]:
    """Units in which an approximate solution, each row's terms and the objective's terms are near one."""
    d = np.maximum(np.abs(x), 1e-3 * natural * (np.abs(x / natural).max() or 1.0))
    terms = np.bincount(groups, abs(program.A) @ d + np.where(np.isfinite(program.b), np.abs(program.b), 0))[
        groups
    ]
    size = np.abs(program.c) @ d + d @ (program.P.diagonal() * d)
    return d, 1 / np.where(terms > 0, terms, 1.0), len(d) / (size or len(d))


def _clarabel(program: ConicProgram, run: Run, tol: float) -> ConicPoint:
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_infeas_abs = settings.tol_infeas_rel = (
        tol / 100
    )
    settings.tol_feas = max(tol, 1e-12)
    # Shorter steps keep to the central path, off which x on a curved cone is only as good as √gap.
    settings.max_step_fraction = 0.99 if tol > 1e-12 else 0.7
    settings.time_limit = max(run.seconds_left, 1e-9)
    settings.max_iter = 200 if run.max_iter is None else run.max_iter
    cones = dims_to_solver_cones(program.dims)
    P, A = program.upper_P, sp.csc_array(program.A)
    raw = clarabel.DefaultSolver(P, program.c, A, program.b, cones, settings).solve()
    said = str(raw.status)
    claims: dict[str, Status] = {
        "Solved": "optimal",
        "PrimalInfeasible": "infeasible",
        "DualInfeasible": "unbounded",
    }
    status = claims.get(said.removeprefix("Almost"), "inaccurate")
    message = f"Clarabel stopped with {said}" if status == "inaccurate" else ""
    return ConicPoint(status, np.array(raw.x), np.array(raw.z), raw.iterations, message)


def _osqp(program: ConicProgram, run: Run, tol: float) -> ConicPoint:
    if not program.is_qp:
        raise NotApplicable("OSQP takes only linear and quadratic programs")
    tol = max(10 * tol, 1e-11)
    # Polishing is exact once the active rows are known, which is long before the iterates are accurate.
    is_hasty = tol > 1e-11 and run.max_iter is None
    raw = _run_osqp(program, run, _POLISHABLE if is_hasty else tol, tol)
    if is_hasty and raw.info.status.startswith("solved") and not _is_polished(program, raw, tol):
        raw = _run_osqp(program, run, tol, tol)
    said, steps = raw.info.status, raw.info.iter
    if said == "interrupted":
        raise KeyboardInterrupt
    if said.startswith("primal infeasible"):
        return ConicPoint("infeasible", np.zeros(len(program.c)), np.array(raw.prim_inf_cert), steps)
    if said.startswith("dual infeasible"):
        return ConicPoint("unbounded", np.array(raw.dual_inf_cert), np.zeros(len(program.b)), steps)
    if said == "solved":
        return ConicPoint("optimal", np.array(raw.x), np.array(raw.y), steps)
    return ConicPoint("inaccurate", np.array(raw.x), np.array(raw.y), steps, f"OSQP stopped with: {said}")


def _run_osqp(program: ConicProgram, run: Run, tol: float, ray_tol: float) -> Any:
    lower = np.where(np.arange(len(program.b)) < program.dims.zero, program.b, -np.inf)
    settings: dict[str, Any] = {"verbose": False, "polishing": True, "polish_refine_iter": 10}
    settings |= {"eps_abs": tol, "eps_rel": tol, "eps_prim_inf": ray_tol, "eps_dual_inf": ray_tol}
    settings["max_iter"] = 20_000 if run.max_iter is None else max(run.max_iter, 1)
    if math.isfinite(run.seconds_left):
        settings["time_limit"] = max(run.seconds_left, 1e-9)
    solver = osqp.OSQP()
    with contextlib.redirect_stdout(io.StringIO()):  # OSQP prints even when told not to
        P, A = sp.csc_matrix(program.upper_P), sp.csc_matrix(program.A)
        solver.setup(P, program.c, A, lower, program.b, **settings)
        return solver.solve(raise_error=False)


def _is_polished(program: ConicProgram, raw: Any, tol: float) -> bool:
    """Whether it meets OSQP's own tests at `tol`, without their absolute allowance."""
    if raw.info.status != "solved" or raw.info.status_polish != 1:
        return False
    rows, pulls = program.A @ raw.x, np.concatenate([program.c, program.P @ raw.x])
    return bool(
        raw.info.prim_res <= tol * np.abs(rows).max(initial=0.0)
        and raw.info.dual_res <= tol * np.abs(pulls).max()
    )


BACKENDS = {"clarabel": _clarabel, "osqp": _osqp}
