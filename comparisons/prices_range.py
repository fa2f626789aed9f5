"""The least and greatest values of linear functions of the multipliers, over all the optimal ones."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import clarabel
import highspy
import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from karush.comparisons.prices_face import MOST_ENTRIES, Face
from karush.problems.arrays import Array
from karush.problems.errors import NotApplicable

Least = Callable[[Array], float]  # the minimum of a linear function of the free directions; NaN if not found


def ranges(face: Face, functions: sp.csr_array) -> tuple[Array, Array, Array]:
    """(low, value, high) of each row of `functions @ z`."""
    functions = sp.csr_array(functions @ face.basis)
    value = functions @ face.start
    low, high = value.copy(), value.copy()
    if not len(face.start):
        return low, value, high
    balance, units = _equilibrated(face)
    functions, start = sp.csc_array(functions @ sp.diags_array(units)), face.start / units
    loose = _not_forced(balance)
    for columns in _independent_parts(face, balance, loose):
        part = sp.csr_array(functions[:, columns])
        wanted = np.flatnonzero(np.diff(part.indptr))
        if not len(wanted):
            continue
        free = loose[columns]
        found = _null_space(sp.csr_array(balance[:, columns[free]]), face.noise)
        directions = np.zeros((len(columns), found.shape[1]))
        directions[free] = found
        slopes = part[wanted] @ directions
        moving = np.abs(slopes).max(axis=1, initial=0.0) > face.noise * (
            abs(part[wanted]) @ np.abs(directions).max(axis=1, initial=0.0)
        )
        if not moving.any():
            continue
        size = np.abs(start[columns]).max() or 1.0
        least = _minimiser(face, columns, start[columns] / size, directions)
        for k, slope in zip(wanted[moving], slopes[moving], strict=True):
            length = np.abs(slope).max()
            low[k] += size * length * np.minimum(least(slope / length), 0.0)
            high[k] -= size * length * np.minimum(least(-slope / length), 0.0)
    for end in (low, high):
        end[np.abs(end) < 1e-9 * np.abs(value)] = 0.0  # what cancellation left of a zero
    return low, value, high


def _equilibrated(face: Face) -> tuple[sp.csr_array, Array]:
    """The balance with rows and columns near one, and the units of w for that. A cone has one unit."""
    largest = abs(face.balance).max(axis=0).toarray()
    for columns, _ in face.cones:
        largest[columns] = largest[columns].max()
    units = 1 / np.where(largest > 0, largest, 1.0)
    balance = face.balance @ sp.diags_array(units)
    rows = abs(balance).max(axis=1).toarray()
    return sp.csr_array(sp.diags_array(1 / np.where(rows > 0, rows, 1.0)) @ balance), units


def _not_forced(balance: sp.csr_array) -> Array:
    """An equation with one unknown fixes it, which may leave another equation with one."""
    pattern, loose = (balance != 0).astype(float), np.ones(balance.shape[1], dtype=bool)
    transposed = pattern.T.tocsr()
    while (alone := pattern @ loose == 1).any():
        loose &= transposed @ alone == 0
    return loose


def _independent_parts(face: Face, balance: sp.csr_array, loose: Array) -> list[Array]:
    """The sets of unknowns that share no equation and no cone, without those that cannot move."""
    entries, (equations, width) = balance.tocoo(), balance.shape
    kept = loose[entries.col]
    tails = [entries.col[kept], *(columns for columns, _ in face.cones)]
    heads = [width + entries.row[kept], *(np.full(len(columns), columns[0]) for columns, _ in face.cones)]
    edges = np.concatenate(tails), np.concatenate(heads)
    graph = sp.coo_array((np.ones(len(edges[0])), edges), shape=(width + equations,) * 2)
    labels = connected_components(graph, directed=False)[1][:width]
    order = np.flatnonzero(np.isin(labels, labels[loose]))
    order = order[np.argsort(labels[order], kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _null_space(matrix: sp.csr_array, noise: float) -> Array:
    """An unknown in one equation only, as a bound's multiplier is, is found last, by substitution."""
    matrix = matrix[np.flatnonzero(np.diff(matrix.indptr))]
    entries, (height, width) = matrix.tocoo(), matrix.shape
    alone = (np.bincount(entries.col, minlength=width) == 1)[entries.col] & (np.abs(entries.data) > 1e-3)
    solved, first = np.unique(entries.row[alone], return_index=True)
    last, pivots = entries.col[alone][first], entries.data[alone][first]
    rows, columns = np.setdiff1d(np.arange(height), solved), np.setdiff1d(np.arange(width), last)
    if max(len(rows) * len(columns), width * (len(columns) - len(rows))) > MOST_ENTRIES:
        raise NotApplicable(f"{width} linked constraints bind: too many to find the range of prices")
    core = np.eye(len(columns)) if not len(rows) else _dense_null(matrix[rows][:, columns].toarray(), noise)
    directions = np.zeros((width, core.shape[1]))
    directions[columns] = core
    directions[last] = -(matrix[solved] @ directions) / pivots[:, None]
    return np.where(np.abs(directions) > noise, directions, 0.0)


def _dense_null(matrix: Array, noise: float) -> Array:
    R, order = scipy.linalg.qr(matrix, mode="r", pivoting=True)
    rank = int(np.sum(np.abs(R.diagonal()) > noise))
    null = np.zeros((len(order), len(order) - rank))
    null[order[:rank]] = -scipy.linalg.solve_triangular(R[:rank, :rank], R[:rank, rank:])
    null[order[rank:]] = np.eye(len(order) - rank)
    return null


def _minimiser(face: Face, columns: Array, start: Array, directions: Array) -> Least:
    limited = face.signed[columns] & directions.any(axis=1)
    room, rates = np.maximum(start[limited], 0.0), directions[limited]
    blocks, offsets, cones = [rates], [room], [clarabel.NonnegativeConeT(len(room))]
    for own, piece in face.cones:
        at = np.searchsorted(columns, own)
        if at[0] < len(columns) and columns[at[0]] == own[0] and directions[at].any():
            blocks.append(piece.into @ directions[at])
            offsets.append(piece.into @ start[at])
            cones.append(piece.cone)
    if len(cones) > 1:
        return partial(_over_cones, sp.csc_array(-np.vstack(blocks)), np.concatenate(offsets), cones)
    if directions.shape[1] == 1:
        return partial(_along_a_line, room, rates[:, 0])
    return _over_a_polyhedron(room, sp.csr_array(rates))


def _along_a_line(room: Array, rates: Array, cost: Array) -> float:
    closing = rates * cost[0] > 0
    return float(-abs(cost[0]) * np.min(room[closing] / np.abs(rates[closing]), initial=np.inf))


def _over_a_polyhedron(room: Array, rates: sp.csr_array) -> Least:
    """Only the cost changes from one call to the next, so the primal simplex method carries on."""
    height, width = rates.shape
    highs: Any = highspy.Highs()
    highs.silent()
    highs.setOptionValue("presolve", "off")
    highs.setOptionValue("simplex_strategy", 4)
    for option in ("primal_feasibility_tolerance", "dual_feasibility_tolerance"):
        highs.setOptionValue(option, 1e-10)
    highs.addVars(width, np.full(width, -np.inf), np.full(width, np.inf))
    highs.addRows(height, -room, np.full(height, np.inf), rates.nnz, rates.indptr, rates.indices, rates.data)
    statuses = highspy.HighsModelStatus

    def least(cost: Array) -> float:
        highs.changeColsCost(width, np.arange(width), cost)
        for _ in range(2):
            highs.run()
            if highs.getModelStatus() == statuses.kOptimal:
                return float(highs.getObjectiveValue())
            if highs.getModelStatus() in (statuses.kUnbounded, statuses.kUnboundedOrInfeasible):
                return -np.inf  # zero is feasible
            highs.clearSolver()
        return np.nan

    return least


def _over_cones(A: sp.csc_array, b: Array, cones: list[Any], cost: Array) -> float:
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
    found = clarabel.DefaultSolver(sp.csc_array((len(cost),) * 2), cost, A, b, cones, settings).solve()
    outcomes = {"Solved": found.obj_val, "DualInfeasible": -np.inf}
    return float(outcomes.get(str(found.status).removeprefix("Almost"), np.nan))
