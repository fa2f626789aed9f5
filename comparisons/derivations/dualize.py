"""The Lagrange dual of any continuous DCP model, as a CVXPY problem."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from karush.comparisons.conic import ConicProgram
from karush.comparisons.derivations.dualize_rows import Rows, as_model, real_parts

Block = tuple[Any, Any, list[Any]]  # rows of the program, their multipliers, and what those must satisfy


def dualize(problem: Any) -> cp.Problem:
    """The dual, unsolved and of the opposite sense. `dual.var_dict` has the multipliers by constraint name.

    For the conic form, minimise ½xᵀPx + cᵀx with b − Ax in K, it is: maximise −½wᵀPw − bᵀz with
    Pw + c + Aᵀz = 0 and z in the dual of K. The variables that stand for no constraint begin with "_".
    """
    problem = as_model(problem)
    rows = Rows(problem, cones=True)
    program, A = rows.compiled.program, sp.csr_array(rows.compiled.program.A)
    gradient, value, constraints = [], [], []
    for term in rows.terms:
        shape, spread = term.expression.shape, rows.spread[term.name]
        y = cp.Variable(shape, name=term.name, nonneg=term.is_signed, complex=term.expression.is_complex())
        parts = real_parts(y)
        entries = cp.hstack(parts) if len(parts) > 1 else parts[0]
        gradient.append(A.T @ spread @ entries)
        value.append(-(program.b @ spread) @ entries)
        if len(idle := np.flatnonzero(np.diff(spread.indptr) == 0)):
            constraints.append(entries[idle] == 0)
    for places, z, conditions in _unnamed(program, rows.claimed):
        gradient.append(A[places].T @ z)
        value.append(-program.b[places] @ z)
        constraints += conditions
    if len(curved := np.flatnonzero(program.P.diagonal())):
        w, columns = cp.Variable(len(curved), name="_point"), program.P[:, curved]
        gradient.append(columns @ w)
        value.append(-cp.quad_form(w, cp.psd_wrap(columns[curved])) / 2)
    if not gradient:  # a linear objective alone: a problem needs some variable
        gradient.append(np.zeros(len(program.c)) * cp.Variable(name="_point"))
    stationarity = (_total(gradient) + program.c == 0).set_label("stationarity")
    bound = _total([*value, cp.Constant(rows.compiled.offset)])
    goal = cp.Maximize(bound) if problem.sense > 0 else cp.Minimize(-bound)
    return cp.Problem(goal, [stationarity, *constraints])


def _total(terms: list[Any]) -> Any:
    """One flat sum, since adding one by one takes quadratic time."""
    return cp.atoms.affine.add_expr.AddExpression(terms) if len(terms) > 1 else terms[0]


def _unnamed(program: ConicProgram, claimed: Any) -> Iterator[Block]:
    """The multipliers of the rows that atoms, attributes and cones compile to, each in its dual cone."""
    dims = program.dims
    start, spare = dims.zero + dims.nonneg, np.flatnonzero(~claimed)
    for name, places in (
        ("_free", spare[spare < dims.zero]),
        ("_nonneg", spare[(spare >= dims.zero) & (spare < start)]),
    ):
        if len(places):
            yield places, cp.Variable(len(places), name=name, nonneg=name == "_nonneg"), []

    sizes = np.array(dims.soc, dtype=int)
    firsts, start = start + np.cumsum(sizes) - sizes, start + int(sizes.sum())
    for size in np.unique(sizes):
        places = firsts[sizes == size, None] + np.arange(size)
        z = cp.Variable(places.shape, name=f"_soc{size}")
        yield (
            places.ravel(),
            cp.vec(z, order="C"),
            [cp.SOC(z[:, 0], z[:, 1:], axis=1) if size > 1 else z >= 0],
        )

    for k, order in enumerate(dims.psd):
        Z, (i, j) = cp.Variable((order, order), name=f"_psd{k}", PSD=True), np.tril_indices(order)
        yield start + np.arange(len(i)), cp.multiply(np.where(i == j, 1, np.sqrt(2)), Z[i, j]), []
        start += len(i)

    if dims.exp:
        z = cp.Variable((dims.exp, 3), name="_exp")
        cone = cp.ExpCone(-z[:, 1], -z[:, 0], np.e * z[:, 2])
        yield start + np.arange(z.size), cp.vec(z, order="C"), [cone]
        start += z.size

    if len(alpha := np.array(dims.p3d, dtype=float)):
        z = cp.Variable((len(alpha), 3), name="_power")
        power = cp.PowCone3D(z[:, 0] / alpha, z[:, 1] / (1 - alpha), z[:, 2], alpha)
        yield start + np.arange(z.size), cp.vec(z, order="C"), [power]
        start += z.size

    for k, alpha in enumerate(map(np.ravel, dims.pnd)):
        z = cp.Variable(len(alpha) + 1, name=f"_power{k}")
        yield start + np.arange(z.size), z, [cp.PowConeND(z[:-1] / alpha, z[-1], alpha)]
        start += z.size
