"""List what may conflict in a model or a QP, and compile it once with a relaxation for every entry."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.wraps import nonneg_wrap, nonpos_wrap
from cvxpy.atoms.atom import Atom

from karush.comparisons.conflict_system import (
    ADDED,
    CONSTRAINT,
    IMPLICIT,
    Member,
    System,
    cones,
    linear_program,
)
from karush.comparisons.model_certificate import brief, feasibility
from karush.comparisons.model_problem import ModelProblem, distinct
from karush.problems.arrays import Array, dense
from karush.problems.errors import InputError
from karush.problems.qp import QP

_FEASIBLE = 1e-9  # how well a checked conic point must also meet the constraints as they were written
_SIGNS = {"nonneg": 1, "pos": 1, "nonpos": -1, "neg": -1}
Listed = tuple[str, int, list[Any]]  # a member's name, rank and constraints


def system_of_qp(problem: QP) -> System | None:
    equal, count = problem.l == problem.u, len(problem.l)
    sides = [
        np.flatnonzero(side)
        for side in (equal, ~equal & (problem.u < np.inf), ~equal & (problem.l > -np.inf))
    ]
    rows, signs = np.concatenate(sides), np.repeat([1.0, 1.0, -1.0], list(map(len, sides)))
    if not len(rows):
        return None
    pick = sp.csr_array((signs, (np.arange(len(rows)), rows)), shape=(len(rows), count))
    b = np.where(signs > 0, problem.u[rows], -problem.l[rows])
    dims, nothing = cones(equal.sum(), len(rows) - equal.sum()), np.zeros(len(problem.q))
    names = distinct(list(problem.row_names or (f"row {row}" for row in range(count))))
    members = [Member(name, (), CONSTRAINT) for name in names]
    program = linear_program(nothing, pick @ sp.csr_array(problem.A), b, dims)
    return System(program, -abs(pick), members, nothing, lambda x, sizes, s: {"x": x}, pick.T)


def system_of_model(problem: ModelProblem) -> System | None:
    bare = {variable.id: _bare(variable) for variable in problem.variables.values()}
    listed = [*_constraints(problem, bare), *_attributes(problem, bare), *_domains(problem.goal.expr, bare)]
    listed = [member for member in listed if member[2]]
    count = sum(int(np.prod(_shape(c))) for *_, constraints in listed for c in constraints)
    if not count:
        return None
    slack, start, relaxed, members = cp.Variable(count), 0, [], []
    for name, (_, rank, constraints) in zip(distinct([name for name, *_ in listed]), listed, strict=True):
        first = start
        for constraint in constraints:
            shape = _shape(constraint)
            stop = start + int(np.prod(shape))
            piece = cp.reshape(slack[start:stop], shape, order="C") if shape else slack[start]
            relaxed.append(_relaxed(constraint, piece))
            start = stop
        members.append(Member(name, shape if len(constraints) == 1 else (start - first,), rank))
    elastic = ModelProblem(cp.Problem(cp.Minimize(0), relaxed))
    program, variables = elastic.compiled.program, list(elastic.variables.values())
    pinned = elastic.compiled.pinned([np.zeros(variable.shape) for variable in variables])
    auxiliary = abs(pinned.A[: len(pinned.b) - len(program.b)]).sum(axis=0) == 0
    key_of = {variable.id: key for key, variable in elastic.variables.items()}
    slacks = np.rint(elastic.values_at(np.arange(len(program.c), dtype=float))[key_of[slack.id]]).astype(int)
    others = np.setdiff1d(np.arange(len(program.c)), slacks)

    def read(x: Array, sizes: Array, s: Array) -> dict[str, Any] | None:
        whole = np.zeros((2, len(program.c)))
        whole[:, others], whole[0, slacks] = (x, sizes), s[:count]
        values, scales = map(elastic.values_at, whole)
        at = elastic.evaluation(values, {key: np.abs(scale) for key, scale in scales.items()})
        if not all(condition.value <= _FEASIBLE for condition in feasibility(elastic, at, values)):
            return None
        return {
            name: values.get(key_of.get(bare[variable.id].id, ""), np.zeros(variable.shape))
            for name, variable in problem.variables.items()
        }

    # A relaxation that keeps one column makes a constant constraint a program like any other.
    A = program.A[:, others] if len(others) else sp.csc_array((len(program.b), 1))
    others = others if len(others) else slacks[:1]
    rest = linear_program(np.zeros(len(others)), A, program.b, program.dims)
    return System(rest, program.A[:, slacks], members, auxiliary[others], read)


def _bare(variable: Any) -> cp.Variable:
    """The variable with its structure, but without the attributes that are constraints."""
    has = variable.attributes
    kept = {key: True for key in ("complex", "imag", "symmetric", "hermitian", "diag") if has[key]}
    if has["PSD"] or has["NSD"]:
        kept = {"hermitian" if variable.is_complex() else "symmetric": True}
    if variable.sparse_idx is not None:
        kept["sparsity"] = variable.sparse_idx
    return cp.Variable(variable.shape, name=variable.name(), **kept)


def _on_bare(node: Any, bare: dict[int, Any], signed: bool = False) -> Any:
    if isinstance(node, cp.Variable):
        if signed and (node.is_nonneg() or node.is_nonpos()):
            return (nonneg_wrap if node.is_nonneg() else nonpos_wrap)(bare[node.id])
        return bare[node.id]
    return node.copy([_on_bare(arg, bare, signed) for arg in node.args]) if node.args else node


def _real_parts(constraint: Any, bare: dict[int, Any]) -> list[Any]:
    moved = _on_bare(constraint, bare)
    if not moved.is_dcp():  # its convexity rests on a variable's sign
        moved = _on_bare(constraint, bare, signed=True)
    if isinstance(moved, cp.constraints.Equality | cp.constraints.Zero) and moved.expr.is_complex():
        return [cp.real(moved.expr) == 0, cp.imag(moved.expr) == 0]
    return [moved]


def _constraints(problem: ModelProblem, bare: dict[int, Any]) -> Iterator[Listed]:
    groups = getattr(problem, "groups", {})
    grouped = {key for keys in groups.values() for key in keys}
    alone = {key: [key] for key in problem.constraints if key not in grouped}
    for rank, named in ((CONSTRAINT, alone), (ADDED, groups)):
        for name, keys in named.items():
            yield name, rank, [part for key in keys for part in _real_parts(problem.constraints[key], bare)]


def _attributes(problem: ModelProblem, bare: dict[int, Any]) -> Iterator[Listed]:
    for name, variable in problem.variables.items():
        x, has = bare[variable.id], variable.attributes
        for key, sign in _SIGNS.items():
            if has[key]:
                yield f"{name}.{key}", IMPLICIT, [sign * x >= 0]
        for key, sign in (("PSD", 1), ("NSD", -1)):
            if has[key]:
                yield f"{name}.{key}", IMPLICIT, [sign * x >> 0]
        if has["bounds"] is not None:
            for side, sign, bound in zip(("lower", "upper"), (-1, 1), variable.bounds, strict=True):
                limit = bound.value if isinstance(bound, cp.Expression) else bound
                if limit is None:
                    raise InputError(f"the {side} bound of {name} has no value")
                if np.isfinite(limit := dense(limit)).any():
                    yield f"{name}.{side}_bound", IMPLICIT, [sign * x <= sign * limit]


def _domains(objective: Any, bare: dict[int, Any]) -> Iterator[Listed]:
    """Of the objective's atoms. An atom in a constraint comes and goes with that constraint."""
    stack, seen = [objective], set()
    while stack:
        node = stack.pop()
        if isinstance(node, Atom) and id(node) not in seen:
            seen.add(id(node))
            stack += node.args
            conditions = [c for c in node._domain() if c.variables() and c.is_dcp()]
            yield f"domain of {brief(node)}", IMPLICIT, [p for c in conditions for p in _real_parts(c, bare)]


def _shape(constraint: Any) -> tuple[int, ...]:
    """One entry for each row or cone."""
    kinds, args = cp.constraints, constraint.args
    if isinstance(constraint, kinds.PSD):
        return tuple(args[0].shape[:-2])
    if isinstance(constraint, kinds.RSOC | kinds.PowConeND):
        return tuple(args[1].shape)
    return tuple(
        args[0].shape
        if isinstance(constraint, kinds.SOC | kinds.ExpCone | kinds.PowCone3D)
        else constraint.shape
    )


def _relaxed(constraint: Any, s: Any) -> Any:
    kinds, args = cp.constraints, constraint.args
    if isinstance(constraint, kinds.Inequality | kinds.Equality):
        return constraint.copy([args[0], args[1] + s])
    if isinstance(constraint, kinds.PSD):
        shift = cp.reshape(s, (*s.shape, 1, 1), order="C") if s.shape else s
        return constraint.copy([args[0] + cp.multiply(shift, np.eye(args[0].shape[-1]))])
    if isinstance(constraint, kinds.PowConeND):
        shift = cp.reshape(s, (s.size, 1), order="C") if constraint.axis == 1 and args[0].ndim == 2 else s
        return constraint.copy([args[0] + shift, args[1]])
    inwards = {
        kinds.NonNeg: (1,),
        kinds.NonPos: (-1,),
        kinds.Zero: (-1,),
        kinds.SOC: (1, 0),
        kinds.RSOC: (0, 1, 1),
        kinds.ExpCone: (-1, 1, 1),
        kinds.PowCone3D: (1, 1, 0),
    }.get(type(constraint))
    if inwards is None:
        raise InputError(f"constraints of type {type(constraint).__name__} cannot be checked")
    return constraint.copy([arg + sign * s if sign else arg for arg, sign in zip(args, inwards, strict=True)])
