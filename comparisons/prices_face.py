"""All the optimal multipliers of a conic program: those complementary to one optimum's slacks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import clarabel
import numpy as np
import scipy.sparse as sp

from karush.comparisons.anchor import Anchor
from karush.comparisons.conic import ConicProgram
from karush.problems.arrays import Array
from karush.problems.errors import NotApplicable
from karush.problems.qp_scales import Scales

MOST_ENTRIES = 50_000_000  # of a dense matrix
_ZERO = 1e-11  # a slack this small beside its terms is rounding
_TIGHT = 1e-6  # the slack that a solver leaves in a row which binds at no price
_CURVED = 1e-6  # how well a solver finds the normal of a curved cone


class Piece(NamedTuple):
    """One cone's multipliers are `basis @ w`, for w ≥ 0 or, if there is a `cone`, `into @ w` in it."""

    basis: Array
    start: Array
    cone: Any = None
    into: Any = None


@dataclass(frozen=True)
class Face:
    """The multipliers `basis @ w` with `balance @ (w − start) = 0`, `w[signed] ≥ 0` and the `cones`."""

    basis: sp.csr_array
    start: Array
    balance: sp.csr_array
    signed: Array
    cones: list[tuple[Array, Piece]]  # with their entries of w
    noise: float  # the relative error in `balance`
    binding: Array  # by row of the program


def face_at(program: ConicProgram, anchor: Anchor) -> Face:
    x, z, groups = anchor.x, anchor.z, program.row_groups()
    outline, y = program.outline(z)
    scales = Scales.at(outline, x, y).filled(outline, x, y)
    slack = program.b - program.A @ x
    # Of a slack and its multiplier one is zero: the one that is smaller in its own units.
    s_share, z_share = slack / scales.rows[groups], z / scales.y[groups]
    linear = program.dims.zero + program.dims.nonneg
    active = s_share[:linear] <= np.maximum(z_share[:linear], _ZERO)
    active[: program.dims.zero] = True
    rows = np.flatnonzero(active)
    binding = np.concatenate([active | (s_share[:linear] <= _TIGHT), np.zeros(len(z) - linear, dtype=bool)])
    blocks: list[Any] = [sp.eye_array(linear, format="csc")[:, rows]]
    start, signed, cones = [z[rows]], [rows >= program.dims.zero], []
    position, width = linear, len(rows)
    for kind, size, shape in _curved_cones(program.dims):
        at = slice(position, position := position + size)
        piece = _piece(kind, shape, s_share[at], z_share[at])
        unit, count = scales.y[groups[at.start]], len(piece.start)
        blocks.append(sp.coo_array(piece.basis))
        start.append(unit * piece.start)
        signed.append(np.full(count, piece.cone is None))
        binding[at] = count > 0
        if piece.cone is not None:
            cones.append((np.arange(width, width + count), piece))
        width += count
    basis = sp.csr_array(sp.block_diag(blocks))
    sized = sp.diags_array(scales.x) @ program.A.T
    balance, terms = sp.coo_array(sized @ basis), abs(sized) @ abs(basis)
    largest = terms.max(axis=0).toarray() if width else np.zeros(0)
    stray = (balance.col >= len(rows)) & (np.abs(balance.data) < 0.1 * _CURVED * largest[balance.col])
    balance.data[stray] = 0.0
    balance.eliminate_zeros()
    noise = _CURVED if width > len(rows) else _ZERO
    return Face(basis, np.concatenate(start), balance.tocsr(), np.concatenate(signed), cones, noise, binding)


def _curved_cones(dims: Any) -> Iterator[tuple[str, int, Any]]:
    yield from (("soc", size, None) for size in dims.soc)
    yield from (("psd", order * (order + 1) // 2, order) for order in dims.psd)
    yield from [("exp", 3, None)] * dims.exp
    yield from (("power", 3, [alpha, 1 - alpha]) for alpha in dims.p3d)
    yield from (("power", len(powers) + 1, list(powers)) for powers in dims.pnd)


def _piece(kind: str, shape: Any, s: Array, z: Array) -> Piece:
    """Nothing inside the cone, the normal on its surface, and the whole dual cone at its apex."""
    if kind == "psd":
        return _semidefinite(shape, s, z)
    s_size, z_size = float(np.linalg.norm(s)), float(np.linalg.norm(z))
    square = abs(s @ z) <= 1e-3 * s_size * z_size and min(s_size, z_size) > 1e-8
    if square and kind == "exp" and np.abs(s[1:]).max() < _CURVED * 1e-2 * s_size:
        return Piece(np.eye(3)[:, 1:], z[1:])  # the one edge at which the surface has a kink
    if square:
        return Piece(z[:, None] / z_size, np.array([z_size]))
    if s_size > max(z_size, _ZERO):
        return Piece(np.zeros((len(z), 0)), np.zeros(0))
    whole = sp.eye_array(len(z))
    if kind == "soc":
        return Piece(whole, z, clarabel.SecondOrderConeT(len(z)), whole)
    if kind == "exp":
        return Piece(whole, z, clarabel.ExponentialConeT(), np.array([[1.0, -1, 0], [-1, 0, 0], [0, 0, 1]]))
    return Piece(whole, z, clarabel.GenPowerConeT(shape, 1), np.diag(1 / np.array([*shape, 1.0])))


def _semidefinite(order: int, s: Array, z: Array) -> Piece:
    """V W Vᵀ, where V spans the slack's null space and W is semidefinite."""
    i, j = np.tril_indices(order)
    weights = np.where(i == j, 1.0, np.sqrt(2))
    S, Z = np.zeros((2, order, order))
    S[i, j], Z[i, j] = S[j, i], Z[j, i] = s / weights, z / weights
    values, V = np.linalg.eigh(S)
    V = V[:, values <= np.maximum(np.sum(V * (Z @ V), axis=0), _ZERO)]
    p, q = np.tril_indices(V.shape[1])
    if len(i) * len(p) > MOST_ENTRIES:
        raise NotApplicable(f"a semidefinite cone of order {order} is too large to find the range of prices")
    basis = np.outer(weights, np.where(p == q, 0.5, np.sqrt(0.5)))
    basis *= V[i][:, p] * V[j][:, q] + V[i][:, q] * V[j][:, p]
    if len(p) <= 1:
        return Piece(basis, z @ basis)
    return Piece(basis, z @ basis, clarabel.PSDTriangleConeT(V.shape[1]), sp.eye_array(len(p)))
