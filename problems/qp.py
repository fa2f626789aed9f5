"""Linear and convex quadratic programs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from karush.problems import arrays
from karush.problems.arrays import Array, Matrix
from karush.problems.certificate import Certificate
from karush.problems.convexity import psd_matrix
from karush.problems.errors import InputError
from karush.problems.problem import Problem, Shape, Values
from karush.problems.qp_certificate import certify_optimal
from karush.problems.qp_rays import certify_claim
from karush.problems.qp_terms import KKTMagnitudes
from karush.problems.solution import NO_OPTIMUM
from karush.problems.threads import threads_in

INFINITE_BOUND = 9e19  # files and solvers write "no bound" as 1e20 or 1e30


class QP(Problem):
    """Minimise ½xᵀPx + qᵀx + r subject to l ≤ Ax ≤ u. An LP has P = None.

    The multipliers satisfy Px + q + Aᵀy = 0, so yᵢ > 0 presses on uᵢ and yᵢ < 0 on lᵢ. A missing bound is
    None or infinite. `negated` says that this stands for a maximisation, whose objective is then reported.
    """

    P: Matrix | None
    q: Array
    A: Matrix  # with no rows if there are no constraints
    l: Array
    u: Array
    r: float
    negated: bool
    names: tuple[str, ...] | None
    row_names: tuple[str, ...] | None

    def __init__(
        self,
        P: Any,
        q: Any,
        A: Any = None,
        l: Any = None,
        u: Any = None,
        *,
        r: float = 0.0,
        negated: bool = False,
        names: Sequence[str] | None = None,
        row_names: Sequence[str] | None = None,
    ) -> None:
        q = arrays.vector("q", q)
        P = None if P is None else psd_matrix("P", P, len(q))
        if A is None:
            if l is not None or u is not None:
                raise InputError("l and u bound Ax, but A is missing: pass the identity to bound x itself")
            A = sp.csc_array((0, len(q))) if P is None or sp.issparse(P) else np.zeros((0, len(q)))
        A = arrays.matrix("A", A, empty=True)
        if A.shape[1] != len(q):
            raise InputError(f"A has {A.shape[1]} columns, but q has {len(q)} entries")
        self._store(P=P, q=q, A=A, r=arrays.number("r", r), negated=arrays.flag("negated", negated))
        self._store(l=_bounds("l", l, A.shape[0], -np.inf), u=_bounds("u", u, A.shape[0], np.inf))
        self._store(
            names=arrays.names("names", names, len(q)),
            row_names=arrays.names("row_names", row_names, A.shape[0]),
        )
        if (crossed := np.flatnonzero((self.l > self.u) | (self.l == np.inf) | (self.u == -np.inf))).size:
            row = int(crossed[0])
            raise InputError(
                f"no number lies between l = {self.l[row]:g} and u = {self.u[row]:g}, in {self.row_name(row)}"
            )

    @property
    def sense(self) -> float:
        return -1.0 if self.negated else 1.0

    def row_name(self, row: int) -> str:
        return f"row {row}" + (f" ({self.row_names[row]})" if self.row_names else "")

    def variable_name(self, column: int) -> str:
        return f"x[{column}]" + (f" ({self.names[column]})" if self.names else "")

    def labels(self, name: str) -> tuple[str, ...] | None:
        return self.names if name == "x" else self.row_names

    def answer_shapes(self) -> dict[str, Shape]:
        """A proof of "infeasible" is the ray `y`. One of "unbounded" is `ray`, with a feasible `x`."""
        return {"x": self.q.shape, "y": self.l.shape, "ray": self.q.shape}

    def curved(self, x: Array) -> Array:
        return np.zeros(len(x)) if self.P is None else self.P @ x

    @cached_property
    def curvatures(self) -> Array:
        return np.zeros(len(self.q)) if self.P is None else np.maximum(self.P.diagonal(), 0.0)

    @cached_property
    def kkt_magnitudes(self) -> KKTMagnitudes:
        return KKTMagnitudes(self.P, self.A)

    def row_terms(self, x: Array) -> Array:
        """The summed magnitudes in each entry of Ax."""
        return self.kkt_magnitudes.A @ np.abs(x)

    @property
    def has_objective(self) -> bool:
        return bool(self.q.any() or self.curvatures.any())

    def violations(self, x: Array) -> Array:
        level = self.A @ x
        return np.maximum(np.maximum(self.l - level, level - self.u), 0.0)

    def stationarity(self, x: Array, y: Array) -> Array:
        return self.curved(x) + self.q + self._transposed @ y

    @cached_property
    def _transposed(self) -> Matrix:
        return self.A.T

    def objective(self, values: Values) -> float:
        x = values["x"]
        return self.sense * float(x @ (self.q + self.curved(x) / 2) + self.r)

    @threads_in("scipy")  # for the factorisations, as in the solver
    def certify(self, values: Values, tol: float) -> Certificate:
        hint = values.get("hint")
        if hint is not None and hint.status in NO_OPTIMUM:
            proof = certify_claim(self, hint.status, hint.values, None, tol)
            if proof.ok:
                return Certificate(
                    "refuted", f"there is no optimum: {proof.reason}", tol, self.objective(values)
                )
        return certify_optimal(self, values["x"], values.get("y"), hint, tol)

    @threads_in("scipy")
    def certify_claim(self, status: str, values: Values, tol: float) -> Certificate:
        return certify_claim(self, status, values, values.get("hint"), tol)


def _bounds(name: str, value: Any, rows: int, absent: float) -> Array:
    if value is None or np.ndim(value) == 0:
        value = np.full(rows, absent if value is None else value)
    elif np.asarray(value).dtype == object:
        value = np.where(np.equal(value, np.array(None)), absent, value)
    value = arrays.as_floats(name, value)
    value[np.sign(absent) * value > INFINITE_BOUND] = absent
    return arrays.vector(name, value, rows, per="row of A", infinite=True)
