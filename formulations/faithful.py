"""Rewrite a user's CVXPY model so that what CVXPY compiles is what the user wrote, or refuse it."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.wraps import Wrap
from cvxpy.atoms.elementwise.power import PowerApprox
from cvxpy.atoms.geo_mean import GeoMean, GeoMeanApprox
from cvxpy.atoms.pnorm import Pnorm, PnormApprox
from cvxpy.atoms.quad_form import QuadForm

from karush.problems import arrays
from karush.problems.convexity import psd_matrix
from karush.problems.errors import InputError
from karush.problems.rounding import ROUNDING


def faithful_objective(objective: Any) -> Any:
    rewritten = type(objective)(_rewritten(objective.expr, "the objective", factor=False))
    if not rewritten.is_dcp():
        raise InputError(
            "the objective does not follow the DCP rules, so no dual bound can be derived for it"
        )
    return rewritten


def faithful_constraint(constraint: Any, name: str) -> Any:
    """Always a new constraint, so that solving leaves the user's dual values alone."""
    if isinstance(constraint, cp.constraints.FiniteSet):
        raise InputError(f"{name} makes the problem integer: only continuous problems can be checked")
    rewritten = constraint.copy([_rewritten(side, name, factor=True) for side in constraint.args])
    if not rewritten.is_dcp():
        raise InputError(f"{name} does not follow the DCP rules, so no dual bound can be derived for it")
    return rewritten


def _rewritten(node: Any, where: str, factor: bool) -> Any:
    if isinstance(node, cp.Parameter):
        if node.value is None:
            raise InputError(f"the parameter {node.name()} has no value")
        node = cp.Constant(node.value.copy() if hasattr(node.value, "copy") else node.value)
    if (
        isinstance(node, cp.Constant)
        and np.isnan(node.value.data if sp.issparse(node.value) else node.value).any()
    ):
        raise InputError(f"{where} has NaN in its data")
    if not isinstance(node, cp.atoms.atom.Atom):
        return node
    args = [_rewritten(arg, where, factor) for arg in node.args]
    if isinstance(node, QuadForm) and not (args[0].is_complex() or args[1].is_complex()):
        return _quadratic(args[0], args[1], where, factor)
    # CVXPY rounds these atoms' exponents to fractions, unless it may use power cones.
    if getattr(node, "approx_error", 0) > ROUNDING:
        if isinstance(node, PowerApprox):
            return cp.power(args[0], float(node.p.value), approx=False)
        if isinstance(node, PnormApprox):
            return Pnorm(args[0], *node.get_data())
        if isinstance(node, GeoMeanApprox):
            return GeoMean(args[0], node.p, axis=node.axis, keepdims=node.keepdims)
    return node if all(new is old for new, old in zip(args, node.args, strict=True)) else node.copy(args)


def _quadratic(x: Any, matrix: Any, where: str, factor: bool) -> Any:
    """CVXPY tests convexity with an absolute tolerance, or not at all, and drops small pivots in constraints."""
    while isinstance(matrix, Wrap):
        matrix = matrix.args[0]
    P = (matrix.value + matrix.value.T) / 2
    sign = -1.0 if P.diagonal().sum() < 0 else 1.0
    P = psd_matrix(f"the matrix of a quad_form in {where}", sign * P, P.shape[0])
    if not factor:
        return sign * cp.quad_form(x, cp.psd_wrap(P))
    units = np.sqrt(np.maximum(P.diagonal(), 0.0))
    if (P != 0).sum() <= np.count_nonzero(units):
        return sign * cp.sum_squares(cp.multiply(units, cp.vec(x, order="F")))
    used = np.flatnonzero(units)
    values, vectors = np.linalg.eigh(arrays.dense(P[used][:, used]) / np.outer(units[used], units[used]))
    kept = values > ROUNDING * values.max()
    return sign * cp.sum_squares((vectors[:, kept] * np.sqrt(values[kept])).T * units[used] @ x[used])
