"""A user's file, which a family's `load` reads in whichever format it needs."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from karush.comparisons.files import Table
from karush.problems.arrays import Array, Matrix
from karush.problems.qp import QP


@dataclass(frozen=True)
class DataFile:
    """Each reader is imported when asked for, since each brings a library of its own."""

    path: Path

    def table(self) -> Table:
        from karush.tables import read_table

        return read_table(self.path)

    def labelled_rows(self) -> tuple[Matrix, Array]:
        from karush.libsvm import read_libsvm

        return read_libsvm(self.path)

    def program(self) -> QP:
        from karush.mps import read

        return read(self.path)

    def other(self, path: Path) -> DataFile:
        return DataFile(path)
