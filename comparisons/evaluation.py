"""Evaluate a CVXPY expression or constraint as it was written, with the magnitudes of its terms.

CVXPY's own `.value` ignores domains and `.violation()` can be NaN or run a solver, so neither is used.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.imag import imag
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.atom import Atom

from karush.problems.arrays import Array, dense
from karush.problems.errors import InputError

_NUDGE = 1e-3


class Sized(NamedTuple):
    value: Any
    size: Any  # the summed magnitudes of its terms, at the variables' sizes
    moving: Any  # the same without additive constants
    varying: Any  # and that at the variables' own values, with each nonlinear atom as one term


class Breach(NamedTuple):
    """How far each entry of a constraint is broken (negative if it holds), and the size of its terms."""

    amount: Array
    size: Array


class Evaluation:
    """At one point. `values` and `sizes` are keyed by variable id. `domains` collects the atoms' own conditions."""

    def __init__(self, values: Mapping[int, Array], sizes: Mapping[int, Array]) -> None:
        self._values, self._sizes = values, sizes
        self._seen: dict[int, tuple[Any, Sized]] = {}
        self.domains: list[tuple[Any, Breach]] = []

    def of(self, node: Any) -> Sized:
        if id(node) not in self._seen:
            with np.errstate(all="ignore"):
                self._seen[id(node)] = node, self._evaluate(node)
        return self._seen[id(node)][1]

    def _evaluate(self, node: Any) -> Sized:
        if isinstance(node, cp.Variable):
            value = self._values[node.id]
            size = np.maximum(np.abs(value), self._sizes.get(node.id, 0.0))
            return Sized(value, size, size, np.abs(value))
        if not isinstance(node, Atom) or not node.variables():
            with values_kept(variables := node.variables()):
                for variable in variables:
                    variable.save_value(self._values[variable.id])
                value = node.value
            return Sized(value, *[abs(value)] * 3)
        args = [self.of(arg) for arg in node.args]
        if isinstance(node, AffAtom):
            return self._affine(node, args)
        values = self._inside_domain(node, args)
        with values_kept(node.variables()):  # a few atoms evaluate themselves through their variables
            value = dense(node.numeric(values))
            size = np.abs(value) + self._sensitivity(node, value, values, args)
        return Sized(value, size, size, np.abs(value))

    def _affine(self, node: Any, args: Sequence[Sized]) -> Sized:
        def apply(parts: Sequence[Any]) -> Array:
            return np.asarray(dense(node.numeric(list(parts))))

        value = apply([arg.value for arg in args])
        if isinstance(node, NegExpression | imag):
            return args[0]._replace(value=value)
        size = np.abs(apply([arg.size for arg in args]))
        if isinstance(node, AddExpression):
            args = [arg for arg, side in zip(args, node.args, strict=True) if not side.is_constant()] or args
        moving, varying = (np.abs(apply([arg[k] for arg in args])) + np.zeros(size.shape) for k in (2, 3))
        return Sized(value, size, moving, varying)

    def _inside_domain(self, node: Any, args: Sequence[Sized]) -> list[Any]:
        """Record the domain's conditions, and move an argument that is below zero up to it."""
        values = [
            arg.value if side.is_constant() else dense(arg.value)
            for side, arg in zip(node.args, args, strict=True)
        ]
        for condition in node._domain():
            if condition.variables():
                self.domains.append((node, self.breach(condition)))
            for k, arg in enumerate(node.args):
                if isinstance(condition, cp.constraints.Inequality) and condition.args[1] is arg:
                    values[k] = np.maximum(dense(values[k]), dense(self.of(condition.args[0]).value))
        return values

    def _sensitivity(self, node: Any, value: Array, values: Sequence[Any], args: Sequence[Sized]) -> Array:
        """How much the atom moves with its arguments' terms, by nudging each outwards and upwards."""
        total = np.zeros(np.shape(value))
        for k, side in enumerate(node.args):
            if side.is_constant():
                continue
            nudge = _NUDGE * dense(args[k].size)
            square = np.ndim(nudge) == 2 and len(set(np.shape(nudge))) == 1
            patterns: list[Any] = [
                np.where(np.real(values[k]) < 0, -1, 1),
                1,
                *([np.eye(len(nudge))] if square else []),
            ]
            changes = []
            for pattern in patterns:
                moved = [*values[:k], values[k] + pattern * nudge, *values[k + 1 :]]
                changes.append(np.nan_to_num(np.abs(dense(node.numeric(moved)) - value), nan=0.0, posinf=0.0))
            total = total + np.max(changes, axis=0) / _NUDGE
        return total

    def breach(self, constraint: Any) -> Breach:
        kinds = cp.constraints
        with np.errstate(all="ignore"):
            sides = [Sized(*(np.asarray(dense(part)) for part in self.of(side))) for side in constraint.args]
            if isinstance(constraint, kinds.Inequality | kinds.Equality):
                difference, size = sides[0].value - sides[1].value, sides[0].size + sides[1].size
                return _breach(
                    np.real(difference) if isinstance(constraint, kinds.Inequality) else np.abs(difference),
                    size,
                )
            if isinstance(constraint, kinds.NonNeg | kinds.NonPos | kinds.Zero):
                value = sides[0].value
                sign = {kinds.NonNeg: -1, kinds.NonPos: 1}.get(type(constraint), np.sign(np.conj(value)))
                return _breach(np.real(sign * value), sides[0].size)
            if isinstance(constraint, kinds.PSD):
                return _semidefinite(sides[0])
            return _least_widening(_membership(constraint), sides)


def _breach(amount: Array, size: Array) -> Breach:
    amount, size = np.broadcast_arrays(np.where(np.isnan(amount), np.inf, amount), size)
    return Breach(amount, np.where(np.isfinite(size), size, 1.0))


def _semidefinite(side: Sized) -> Breach:
    """The least eigenvalue of the symmetric part, in units where its diagonal's terms are one."""
    matrix = (side.value + np.conj(np.swapaxes(side.value, -1, -2))) / 2
    units = np.sqrt(np.diagonal(side.size, axis1=-2, axis2=-1))
    units = np.where(units > 0, units, np.sqrt(side.size.max()) or 1.0)
    if not np.isfinite(matrix).all():
        return _breach(np.array(np.inf), np.array(1.0))
    return _breach(
        -np.linalg.eigvalsh(matrix / units[..., None] / units[..., None, :])[..., 0], np.array(1.0)
    )


Membership = Callable[..., Array]  # of each argument as (lowest, highest): whether some choice is in the cone


def _membership(constraint: Any) -> Membership:
    kinds = cp.constraints

    def least(part: tuple[Array, Array]) -> Array:
        return np.maximum(np.maximum(part[0], -part[1]), 0)

    if isinstance(constraint, kinds.SOC):
        return lambda t, x: (
            np.linalg.norm(np.atleast_1d(least(x)), axis=constraint.axis if x[0].ndim == 2 else None) <= t[1]
        )
    if isinstance(constraint, kinds.RSOC):
        axis = constraint.axis
        return lambda y, z, x: (
            (np.sum(least(x) ** 2, axis=axis if x[0].ndim == 2 else None) <= 2 * y[1] * z[1])
            & (np.minimum(y[1], z[1]) >= 0)
        )
    if isinstance(constraint, kinds.ExpCone):

        def exponential(x: Any, y: Any, z: Any) -> Array:
            best = np.clip(z[1] / np.e, np.maximum(y[0], 0), y[1])
            return (y[1] >= 0) & (z[1] >= 0) & (x[0] <= np.where(best > 0, best * np.log(z[1] / best), 0))

        return exponential
    if isinstance(constraint, kinds.PowCone3D):
        alpha = np.reshape(constraint.alpha.value, constraint.args[0].shape)
        return lambda x, y, z: x[1] ** alpha * y[1] ** (1 - alpha) >= least(z)
    if isinstance(constraint, kinds.PowConeND):
        return lambda w, z: (
            np.prod(w[1] ** constraint.alpha.value, axis=constraint.axis if w[1].ndim == 2 else None)
            >= least(z)
        )
    raise InputError(f"constraints of type {type(constraint).__name__} cannot be checked")


def _least_widening(inside: Membership, sides: Sequence[Sized]) -> Breach:
    """The least relative change of the arguments, within a factor 1.6, that reaches the cone."""
    amount: Any = 1.0
    for share in [*np.geomspace(1, 1e-16, 81), 0.0]:
        amount = np.where(
            inside(*((s.value - share * s.size, s.value + share * s.size) for s in sides)), share, amount
        )
    return _breach(amount, np.array(1.0))


@contextmanager
def values_kept(variables: Sequence[Any]) -> Iterator[None]:
    """Values live on the variables, which may be the user's own: put them back afterwards."""
    before = [variable._value for variable in variables]
    try:
        yield
    finally:
        for variable, value in zip(variables, before, strict=True):
            variable._value = value
