"""Choose units for a program's variables, rows and objective in which its numbers are near one."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr

from karush.problems.arrays import Array, Matrix


def natural_units(
    diagonal: Array, cost: Array, A: Matrix, b: Array, groups: Array
) -> tuple[Array, Array, float]:
    """Powers of two (d, e, k) that bring eᵢAᵢⱼdⱼ, eᵢbᵢ, k·costⱼdⱼ and k·diagonalⱼdⱼ² near one.

    The logarithms are fitted by least squares (Curtis and Reid, 1972), so the result is the same
    whatever units the program came in. Reweighting keeps a loose bound or a stray 1e-17 from counting.
    Rows with the same number in `groups` share a factor.
    """
    A = sp.coo_array(A)
    n, objective = len(cost), len(cost) + groups.max(initial=-1) + 1
    variables = np.arange(n)
    # Each number gives one equation: (its value, two unknowns, the second one's coefficient).
    parts = [
        (A.data, n + groups[A.row], A.col, 1.0),
        (b, n + groups, n + groups, 0.0),
        (cost, np.full(n, objective), variables, 1.0),
        (diagonal, np.full(n, objective), variables, 2.0),
    ]
    values, first, second, power = (
        np.concatenate([np.broadcast_to(p[k], len(p[0])) for p in parts]) for k in range(4)
    )
    used = (values != 0) & np.isfinite(values)
    equation = np.arange(used.sum())
    entries = np.concatenate([np.ones(len(equation)), power[used]])
    positions = (np.tile(equation, 2), np.concatenate([first[used], second[used]]))
    system = sp.csr_array((entries, positions), shape=(len(equation), objective + 1))
    wanted, weights, logs = -np.log2(np.abs(values[used])), np.ones(len(equation)), np.zeros(objective + 1)
    for _ in range(4 if len(equation) else 0):
        weighted = sp.diags_array(weights) @ system
        lengths = np.sqrt(weighted.power(2).sum(axis=0)) + 1e-9
        misfit = weights * (wanted - system @ logs)
        logs += (
            lsqr(weighted @ sp.diags_array(1 / lengths), misfit, atol=1e-5, btol=1e-5, iter_lim=200)[0]
            / lengths
        )
        weights = 1 / np.maximum(np.abs(wanted - system @ logs) / 4, 1.0)
    factors = np.exp2(np.round(logs))
    return factors[:n], factors[n + groups], float(factors[-1])
