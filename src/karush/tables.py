"""Named columns of numbers or labels from a table, as people save it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from karush.problems.errors import InputError
from karush.table_layout import SAVE_AS_UTF8, Grid, find_header, is_word, read_grid

_UNDECODED = "\ufffd"
_MISSING = r"(?i)^(|na|#?n/a|null|[+-]?(nan|inf|infinity))$"
_MAYBE_THOUSANDS = r"^[+−-]?[1-9]\d{0,2}[.,]\d{3}$"
_GROUPED = r"[+-]?\d{1,3}([.,'’\s]\d{3})+([.,]\d+)?"


def read_table(path: Path) -> "Table":
    """Read delimited text or the first sheet of a workbook. Cells are checked when a column is used."""
    grid = read_grid(path)
    if not len(grid.lines):
        raise InputError(f"{path}: is empty")
    first, holds_names = find_header(grid)
    header = grid.row(first) if holds_names else _header_above(grid, first)
    if not header:
        raise InputError(
            f"{path}: has no header row: row {grid.lines[first]} holds data; "
            f"put a row of {grid.extents[first]} column names directly above it"
        )
    body = slice(first + holds_names, None)
    if not len(grid.lines[body]):
        raise InputError(f"{path}: has a header but no rows of data")
    ragged = (grid.lengths[body] < len(header)) | (grid.extents[body] > len(header))
    if ragged.any():
        row = body.start + ragged.argmax()
        raise InputError(
            f"{path}: row {grid.lines[row]} has {grid.extents[row]} cell(s), but the header has {len(header)}"
        )
    return Table(path, header, grid, body)


def _header_above(grid: Grid, first: int) -> list[str]:
    """A header that looks like a title: NumPy's comment, or R's, which has no cell for the row names."""
    if first == 0 or not any(map(is_word, grid.row(first - 1))):
        return []
    header, width = grid.row(first - 1), grid.extents[first]
    if header[0].startswith("#"):
        header[0] = header[0].lstrip("# ") or "#"
        header = header[1:] if header[0] == "#" and grid.separator == " " else header
        return header if len(header) == width else []
    if len(header) == width - 1 > 1:
        leading = grid.cells.gather(grid.starts[first:])
        # Other numbers may be data under a header that lost a name, and every column would shift.
        counts_rows = leading.equals(pl.int_range(1, len(leading) + 1, eager=True).cast(pl.String))
        if counts_rows or (_are_row_names(leading) and is_word(leading[0])):
            return ["", *header]
    return header if len(header) > width else []


def _are_row_names(cells: pl.Series) -> bool:
    fractions = cells.str.contains(r"^[+-]?\d*[.,]\d+([eE][+-]?\d+)?$")
    return cells.n_unique() == len(cells) and not fractions.any()


def _decimal_marks(cells: pl.Series) -> set[str]:
    """The marks that some cell uses in a way that cannot be a thousands separator."""
    telling = cells.filter(~cells.str.contains(_MAYBE_THOUSANDS))
    return {mark for mark in ".," if telling.str.contains(rf"^[+-]?\d*[{mark}]\d+([eE][+-]?\d+)?$").any()}


class Table:
    """The columns of one file. Rows are numbered as the file's lines."""

    def __init__(self, path: Path, header: list[str], grid: Grid, body: slice) -> None:
        self.path = path
        self._grid, self._starts, self._lines = grid, grid.starts[body], grid.lines[body]
        self._positions: dict[str, list[int]] = defaultdict(list)
        self._unnamed: set[str] = set()
        names: list[str] = []
        for position, name in enumerate(header):
            if re.fullmatch(r"(Unnamed: \d+(\.\d+)?)?", name):  # pandas' name for a column without one
                cells = self._cells(position)
                if (cells == "").all() or (not names and _are_row_names(cells)):
                    continue
                name = name or f"(column {position + 1})"
                self._unnamed.add(name)
            names.append(name)
            self._positions[name].append(position)
        self.names: tuple[str, ...] = tuple(names)

    def resolve(self, name: str) -> str:
        """The file's own spelling of a column typed in any case."""
        if name in self._positions:
            return name
        matches = [own for own in self._positions if own.casefold() == name.strip().casefold()]
        if len(matches) == 1:
            return matches[0]
        if matches:
            cause = f"column {name!r} could be {' or '.join(map(repr, matches))}"
        else:
            folded = {own.casefold(): own for own in self.names}
            close = get_close_matches(name.casefold(), folded, n=1)
            cause = f"has no column {name!r}" + (f" (did you mean {folded[close[0]]!r}?)" if close else "")
        listed = ", ".join(self.names[:50]) + (f", ... ({len(self.names)} in all)" if self.names[50:] else "")
        advice = f"; the header is not UTF-8: {SAVE_AS_UTF8}" if _UNDECODED in listed else ""
        raise InputError(f"{self.path}: {cause}; the columns are {listed}{advice}")

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """Finite, correctly rounded doubles, one column for each name."""
        columns = np.empty((len(names), len(self._lines)))
        for index, name in enumerate(map(self.resolve, names)):
            columns[index] = self._numbers(name, self._column(name)).to_numpy()
        return np.ascontiguousarray(columns.T)

    def labels(self, name: str) -> np.ndarray:
        """Class labels: doubles if every cell is a number, strings otherwise."""
        name = self.resolve(name)
        cells = self._column(name)
        self._reject(name, cells, cells.str.contains(_MISSING) | cells.str.contains(_UNDECODED))
        if self._parse(cells).has_nulls():
            return cells.to_numpy().astype(str)
        return self._numbers(name, cells).to_numpy(writable=True)

    def _cells(self, position: int) -> pl.Series:
        return self._grid.cells.gather(self._starts + position)

    def _column(self, name: str) -> pl.Series:
        position, *others = self._positions[name]
        if others:
            raise InputError(f"{self.path}: {len(others) + 1} columns are named {name!r}; rename them")
        if name in self._unnamed:
            raise InputError(f"{self.path}: column {position + 1} has no name; name it or delete it")
        return self._cells(position)

    @staticmethod
    def _parse(cells: pl.Series) -> pl.Series:
        plain = cells.str.replace(",", ".", literal=True).str.replace_all("−", "-", literal=True)
        return plain.cast(pl.Float64, strict=False)

    def _numbers(self, name: str, cells: pl.Series) -> pl.Series:
        values = cells.cast(pl.Float64, strict=False)
        if values.has_nulls():
            values = self._parse(cells)
        self._reject(name, cells, ~values.is_finite().fill_null(False))
        doubtful = cells.str.contains(_MAYBE_THOUSANDS)
        if doubtful.any():
            self._reject(name, cells, doubtful & ~cells.str.contains(self._decimal_mark(cells), literal=True))
        return values

    def _decimal_mark(self, cells: pl.Series) -> str:
        """The mark that the column shows to be decimal, or failing that the file; '?' if unsettled."""
        marks = _decimal_marks(cells) or self._marks_in_file
        if not marks and self._grid.separator != ";":
            return "."
        return next(iter(marks)) if len(marks) == 1 else "?"

    @cached_property
    def _marks_in_file(self) -> set[str]:
        marks = _decimal_marks(self._grid.cells.slice(int(self._starts[0])))
        # Between commas, a quoted "1,2" in another column is too weak to cast doubt on points.
        return {"."} if "." in marks and self._grid.separator in {",", ""} else marks

    def _reject(self, name: str, cells: pl.Series, bad: pl.Series) -> None:
        if not bad.any():
            return
        row = int(bad.arg_true()[0])
        cell = cells[row]
        if not cell:
            cause = "the cell is empty; fill it in or delete the row"
        elif _UNDECODED in cell:
            cause = f"the file is not UTF-8; {SAVE_AS_UTF8}"
        elif re.match(_MAYBE_THOUSANDS, cell):
            whole = re.sub("[.,]", "", cell)
            cause = f"{cell!r} is ambiguous; write {whole} for thousands or {cell}0 for a decimal"
        elif re.fullmatch(_GROUPED, cell):
            cause = f"{cell!r} has thousands separators; save the numbers without them"
        elif re.match(_MISSING, cell):
            cause = f"{cell!r} is a missing or infinite value; replace it or delete the row"
        else:
            cause = f"{cell[:60]!r} is not a finite number"
        raise InputError(f"{self.path}: row {self._lines[row]}, column {name!r}: {cause}")
