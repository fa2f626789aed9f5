"""A CVXPY model in conic form, solved by OSQP or Clarabel directly so that it can be rescaled first."""

from __future__ import annotations

import contextlib
import io
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import clarabel
import cvxpy as cp
import numpy as np
import osqp
import scipy.sparse as sp
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones

from karush.problems.arrays import Array, Matrix
from karush.problems.errors import NotApplicable
from karush.problems.scaling import natural_units
from karush.problems.solution import Status
from karush.reference.run import Run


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
    """A model, its conic program, and the way back from one to the other."""

    def __init__(self, model: cp.Problem) -> None:
        self.model = model
        data, self._chain, self._inverse = model.get_problem_data(
            cp.CLARABEL, ignore_dpp=True, solver_opts={}
        )
        size = len(data["c"])
        P = sp.csc_array(data.get("P", (size, size)))
        self.program = ConicProgram(P, data["c"], sp.csc_array(data["A"]), data["b"], data["dims"])

    def unpack(self, point: ConicPoint) -> None:
        """Give the model's variables and constraints the point's values."""
        raw = SimpleNamespace(
            status="Solved", x=point.x, z=point.z, obj_val=0.0, solve_time=0.0, iterations=0
        )
        with np.errstate(all="ignore"):
            self.model.unpack(self._chain.invert(raw, self._inverse))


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
    P, A = sp.triu(program.P, format="csc"), sp.csc_array(program.A)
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
    lower = np.where(np.arange(len(program.b)) < program.dims.zero, program.b, -np.inf)
    tol = max(10 * tol, 1e-11)
    settings: dict[str, Any] = {"eps_abs": tol, "eps_rel": tol, "eps_prim_inf": tol, "eps_dual_inf": tol}
    settings["max_iter"] = 20_000 if run.max_iter is None else max(run.max_iter, 1)
    if math.isfinite(run.seconds_left):
        settings["time_limit"] = max(run.seconds_left, 1e-9)
    solver = osqp.OSQP()
    with contextlib.redirect_stdout(io.StringIO()):  # OSQP prints even when told not to
        P, A = sp.csc_matrix(sp.triu(program.P)), sp.csc_matrix(program.A)
        solver.setup(
            P,
            program.c,
            A,
            lower,
            program.b,
            verbose=False,
            polishing=True,
            polish_refine_iter=10,
            **settings,
        )
        raw = solver.solve(raise_error=False)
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


BACKENDS = {"clarabel": _clarabel, "osqp": _osqp}
