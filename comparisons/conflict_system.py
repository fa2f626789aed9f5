"""A conic program whose entries (single rows of the user's constraints) can be switched off or relaxed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from karush.comparisons.conic import ConicProgram
from karush.problems.arrays import Array, Matrix
from karush.problems.scaling import natural_units

ADDED, CONSTRAINT, IMPLICIT = range(3)  # the order in which a repair turns to members


@dataclass(frozen=True)
class Member:
    name: str
    shape: tuple[int, ...]
    rank: int


# Given a point, its entries' sizes and the relaxations: the named values, if they meet the model as written.
Reader = Callable[[Array, Array, Array], dict[str, Any] | None]


def cones(zero: int, nonneg: int, like: Any = None) -> Any:
    curved = {kind: getattr(like, kind, []) for kind in ("soc", "psd", "p3d", "pnd")}
    return SimpleNamespace(zero=int(zero), nonneg=int(nonneg), exp=getattr(like, "exp", 0), **curved)


def linear_program(c: Array, A: Matrix, b: Array, dims: Any) -> ConicProgram:
    return ConicProgram(sp.csc_array((len(c), len(c))), c, sp.csc_array(A), b, dims)


class System:
    """Relaxed by s, the constraints read b − Ax − Ss ∈ K, with one column of S for each entry of each member.

    An entry owns the cones that it relaxes, and needs those that define its atoms' `auxiliary` columns.
    Everything is kept in natural units, except s. `readout` turns a ray into the entries' multipliers.
    """

    def __init__(
        self,
        program: ConicProgram,
        S: Matrix,
        members: list[Member],
        auxiliary: Array,
        read: Reader,
        readout: Matrix | None = None,
    ) -> None:
        self.cone_of, nothing = program.row_groups().astype(int), np.zeros(len(program.c))
        self._units, e, _ = natural_units(nothing, nothing, program.A, program.b, self.cone_of)
        scaled = program.in_units(self._units, e, 1.0)
        self.A, self.b, self.dims, self._read = sp.csr_array(scaled.A), scaled.b, program.dims, read
        self.A.eliminate_zeros()
        rows = np.arange(len(self.b))
        merge = sp.csr_array((np.ones(len(rows)), (self.cone_of, rows)))
        owns = sp.csr_array((merge @ abs(S)).T)
        uses = sp.csr_array(merge @ abs(self.A[:, np.flatnonzero(auxiliary)]))
        defining = owns.sum(axis=0) == 0
        links = sp.diags_array(1.0 * defining) @ uses
        _, labels = connected_components(sp.block_array([[None, links], [links.T, None]]), directed=False)
        parts = sp.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))
        cones_in_part = sp.csr_array(parts[: len(defining)].T @ sp.diags_array(1.0 * defining))
        reaches = sp.csr_array((owns @ uses) @ parts[len(defining) :])
        # An atom restricts even the entries of its argument that no constraint goes on to read.
        unread = np.flatnonzero((reaches.sum(axis=0) == 0) & (cones_in_part.sum(axis=1) > 0))
        self.members = members + [Member("domains of atoms", (len(unread),), IMPLICIT)] * bool(len(unread))
        padding = sp.csr_array((len(unread), len(rows)))
        self._owns = sp.vstack([owns, cones_in_part[unread]], format="csr")
        self._reaches = sp.vstack([reaches, sp.csr_array((len(unread), reaches.shape[1]))], format="csr")
        self._cones_in_part = cones_in_part
        self.S = sp.csc_array(sp.diags_array(e) @ sp.hstack([S, padding.T]))
        self.readout = sp.vstack([-S.T if readout is None else readout, padding]) @ sp.diags_array(e)
        sizes = [int(np.prod(member.shape)) for member in self.members]
        self.member_of, self._starts = np.repeat(np.arange(len(sizes)), sizes), np.cumsum([0, *sizes])
        self.widths = abs(self.S).max(axis=0).toarray().ravel()  # natural units in one unit of s

    def rows(self, on: Array) -> Array:
        needed = (1.0 * on) @ self._owns + ((1.0 * on) @ self._reaches) @ self._cones_in_part
        return np.flatnonzero(needed[self.cone_of])

    def program(self, rows: Array) -> tuple[ConicProgram, Array]:
        """The program of these rows, which make up whole cones, and the columns that it keeps."""
        dims, A = self.dims, self.A[rows]
        columns = np.unique(A.indices) if A.nnz else np.arange(1)
        counts = [dims.zero, dims.nonneg, len(dims.soc), len(dims.psd), dims.exp, len(dims.p3d)]
        kept = np.zeros(self._owns.shape[1], dtype=bool)
        kept[self.cone_of[rows]] = True
        zero, nonneg, soc, psd, exp, p3d, pnd = np.split(kept, np.cumsum(counts))
        smaller = cones(zero.sum(), nonneg.sum())
        smaller.exp = int(exp.sum())
        for kind, mask in {"soc": soc, "psd": psd, "p3d": p3d, "pnd": pnd}.items():
            setattr(smaller, kind, [getattr(dims, kind)[k] for k in np.flatnonzero(mask)])
        return linear_program(np.zeros(len(columns)), A[:, columns], self.b[rows], smaller), columns

    def blamed(self, on: Array, ray: Array) -> Array:
        """The entries, among those that are on, that it takes to keep every row of the ray."""
        used = np.bincount(self.cone_of, ray != 0)
        direct = on & (self._owns @ used > 0)
        missing = (self._cones_in_part @ used > 0) & ((1.0 * direct) @ self._reaches == 0)
        return direct | (on & (self._reaches @ (1.0 * missing) > 0))

    def entry_of_rows(self) -> Array:
        """Who owns each row, or −1 if it only defines an atom."""
        owner, pairs = np.full(self._owns.shape[1], -1), self._owns.tocoo()
        owner[pairs.col] = pairs.row
        return owner[self.cone_of]

    def read(self, columns: Array, x: Array, sizes: Array, s: Array) -> dict[str, Any] | None:
        whole = np.zeros((2, len(self._units)))
        whole[:, columns] = x, sizes
        return self._read(whole[0] * self._units, whole[1] * self._units, s)

    def by_name(self, entries: Array, shown: Array) -> dict[str, Any]:
        """One number for each entry, in the shapes of the members that have an entry `shown`."""
        return {
            self.members[k].name: entries[self._starts[k] : self._starts[k + 1]].reshape(
                self.members[k].shape
            )[()]
            for k in np.unique(self.member_of[shown])
        }
