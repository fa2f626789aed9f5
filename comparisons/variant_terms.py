"""Read a scalar CVXPY expression as a weighted sum, and find the sums of squares in it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.pnorm import Pnorm


def terms(node: Any, weight: float = 1.0) -> Iterator[tuple[float, Any]]:
    constant = [side.size == 1 and side.is_constant() for side in node.args]
    if isinstance(node, AddExpression):
        for side in node.args:
            yield from terms(side, weight)
    elif isinstance(node, NegExpression):
        yield from terms(node.args[0], -weight)
    elif isinstance(node, DivExpression) and constant[1]:
        yield from terms(node.args[0], weight / number(node.args[1]))
    elif isinstance(node, MulExpression) and any(constant):
        factor = constant.index(True)
        yield from terms(node.args[1 - factor], weight * number(node.args[factor]))
    else:
        yield weight, node


def number(constant: Any) -> float:
    return float(constant.value.sum() if constant.shape else constant.value)


def under_square(node: Any) -> Any:
    """The affine vector u for which the scalar `node` is ‖u‖², or None."""
    if isinstance(node, cp.quad_over_lin) and node.args[1].is_constant():
        return _affine_vector(node.args[0] / number(node.args[1]) ** 0.5)
    if isinstance(node, Sum):
        node = node.args[0]
    if isinstance(node, Power) and float(node.p.value) == 2:
        inner = under_norm(node.args[0])
        return _affine_vector(node.args[0]) if inner is None else inner
    return None


def under_norm(node: Any) -> Any:
    """The affine vector u for which `node` is ‖u‖, or None."""
    is_norm = isinstance(node, Pnorm) and node.p == 2 and node.size == 1
    return _affine_vector(node.args[0]) if is_norm else None


def _affine_vector(node: Any) -> Any:
    return cp.vec(node, order="F") if node.is_affine() and not node.is_complex() else None
