"""Keep a variable's offset out of the scale: 1e6 + 1.01 breaks 1e6 − 1 ≤ x ≤ 1e6 + 1 by 1%, not by 1e-8."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression

from karush.comparisons.evaluation import Evaluation, Sized
from karush.problems.arrays import Array, dense

_CANCELLED = 1e-3
_NOISE = 3e-8  # what is left of a tight constraint or an exact fit says nothing about extent
_LENGTHS = 100  # a variable with an offset counts as this many times its extent


def offset_shares(roots: Sequence[Any], at: Evaluation) -> dict[int, float]:
    """By variable id, the share of its magnitude that is not an offset, where that is small.

    It has an offset if its entries nearly agree, and it nearly cancels in every affine piece that holds it.
    """
    left: dict[int, float] = {}
    level = {
        variable.id
        for root in roots
        for variable in root.variables()
        if np.ptp(entries := np.abs(at.of(variable).value)) < _CANCELLED * np.max(entries)
    }
    for piece in (piece for root in roots for piece in _affine_pieces(root, level)):
        sized = at.of(piece)
        moving = dense(sized.moving)
        share = float(np.max(np.abs(dense(sized.value)) / np.where(moving > 0, moving, np.inf)))
        for key in level.intersection(variable.id for variable in piece.variables()):
            left[key] = max(left.get(key, 0.0), share)
    return {key: _LENGTHS * share for key, share in left.items() if _NOISE < share < _CANCELLED}


def _affine_pieces(node: Any, among: set[int]) -> Iterator[Any]:
    if among.isdisjoint(variable.id for variable in node.variables()):
        return
    if isinstance(node, cp.Constraint) or not node.is_affine():  # an indicator holds constraints
        for arg in node.args:
            yield from _affine_pieces(arg, among)
    else:
        yield node


def difference(constraint: Any) -> list[Any]:
    """The expressions that a constraint holds in a cone, with both sides of a comparison taken as one."""
    return [constraint.expr] if is_comparison(constraint) else list(constraint.args)


def is_comparison(constraint: Any) -> bool:
    return isinstance(constraint, cp.constraints.Inequality | cp.constraints.Equality)


class Centred(Evaluation):
    """Its sizes leave out the offsets and the constants that cancel them, so they do not bound rounding."""

    def __init__(self, at: Evaluation, shares: Mapping[int, float]) -> None:
        super().__init__(at._values, at._sizes)
        self._shares = shares

    def _evaluate(self, node: Any) -> Sized:
        sized = super()._evaluate(node)
        if isinstance(node, cp.Variable):
            return Sized(sized.value, *(self._shares.get(node.id, 1.0) * part for part in sized[1:]))
        if isinstance(node, AddExpression) and self.moves(node):
            size: Array = np.abs(sized.value) + sized.moving
            return sized._replace(size=np.minimum(size, sized.size))
        return sized

    def moves(self, node: Any) -> bool:
        return any(variable.id in self._shares for variable in node.variables())
