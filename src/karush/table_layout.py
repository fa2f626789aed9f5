"""Cut a text file or a workbook into cells, and find the header among them."""

import re
from dataclasses import dataclass
from pathlib import Path
from statistics import median_high, median_low

import fastexcel
import numpy as np
import polars as pl

from karush.problems.errors import InputError

SAVE_AS_UTF8 = "save it as 'CSV UTF-8' or as .xlsx"
_SEPARATORS = "\t;|, "  # in order of preference: commas and spaces also occur inside cells
_QUOTED = r'"(?:[^"]|"")*"'
_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*(e[+-]?\d+)?", re.IGNORECASE)
_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "inf", "-inf", "?"}
_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Grid:
    """The rows that are not blank. Their cells lie end to end, because rows may differ in length."""

    cells: pl.Series
    starts: np.ndarray
    lengths: np.ndarray
    extents: np.ndarray  # lengths without trailing empty cells
    lines: np.ndarray
    separator: str  # empty for a workbook

    def row(self, index: int) -> list[str]:
        return self.cells.slice(int(self.starts[index]), int(self.extents[index])).to_list()

    def sample(self) -> list[list[str]]:
        return [self.row(index) for index in range(min(len(self.lines), _SAMPLE_ROWS))]


def read_grid(path: Path, among: str | None = None) -> Grid:
    """`among` limits the separators to choose from."""
    try:
        if path.suffix.lower() in {".xlsx", ".xlsm", ".xls", ".ods"}:
            return _first_sheet(path.read_bytes())
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except fastexcel.FastExcelError:
        raise InputError(f"{path}: is not a readable workbook; {SAVE_AS_UTF8}") from None
    if "\0" in text or re.search("[\x01-\x08]", text[:4096]):
        raise InputError(f"{path}: is not UTF-8 text; {SAVE_AS_UTF8}")
    if declared := re.match(r'"?sep=([\t;|, :])"?[\t;|, ]*$', text, re.IGNORECASE | re.MULTILINE):
        return _split(text[declared.end() :], declared[1])
    whole_lines = text[: text.find("\n", 200_000) + 1 or None]
    opening = "\n".join(whole_lines.split("\n")[:_SAMPLE_ROWS])
    return _split(
        text, max(among or _SEPARATORS, key=lambda separator: _plausibility(_split(opening, separator)))
    )


def find_header(grid: Grid) -> tuple[int, bool]:
    """The first row that is as wide as the table, and whether it holds names rather than data."""
    rows = grid.sample()
    lower = slice(len(rows) // 2, len(rows))  # the lower half is clear of titles
    extent, filled = median_low(grid.extents[lower]), median_low(map(_filled, rows[lower]))
    for index, row in enumerate(rows):
        wide = grid.lengths[index] >= extent and 2 * _filled(row) >= filled + (row[0] != "")
        if wide and len(row) <= grid.lengths[lower].max() and not row[0].startswith("#"):
            below = rows[index + 1 : index + 20]
            numeric = {at for cells in below for at, cell in enumerate(cells) if _NUMBER.fullmatch(cell)}
            words = {at for at, cell in enumerate(row) if is_word(cell)}
            return index, bool(words & numeric) if numeric else not any(map(_NUMBER.fullmatch, row))
    return 0, any(map(is_word, rows[0]))


def is_word(cell: str) -> bool:
    return cell.lower() not in _NO_VALUE and not _NUMBER.fullmatch(cell)


def _filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _plausibility(grid: Grid) -> tuple[bool, ...]:
    """The right separator gives several columns, some numbers and a header, in that order of weight."""
    rows = grid.sample()
    lower = rows[len(rows) // 2 :]
    if not rows or median_high(map(_filled, lower)) < 2:
        return (False,)
    return True, any(_NUMBER.fullmatch(cell) for row in lower for cell in row), find_header(grid)[1]


def _split(text: str, separator: str) -> Grid:
    # Not read_csv: it pads short rows silently and refuses a space beside a quote.
    mark = f"\\x{ord(separator):02x}"
    cell = rf"(?: *{_QUOTED} *|[^{mark}\n]*)"
    has_quotes = '"' in text
    if has_quotes:  # a quoted cell may span lines
        records = pl.Series([text + "\n"]).str.extract_all(rf"(?:{cell}{mark})*{cell}\n").explode()
        heights = records.str.count_matches("\n", literal=True).to_numpy()
        lines = np.cumsum(heights) - heights + 1
    else:
        # The blank line 0 keeps polars from taking a header such as "x^2" for a zlib stream.
        records = pl.read_lines(b"\n" + text.encode()).to_series()
        lines = np.arange(len(records))
    if separator == " ":
        rows = records.str.extract_all(rf"{_QUOTED}\B|\S+|^\s*$")
    elif has_quotes:
        rows = (records.str.strip_suffix("\n") + separator).str.extract_all(cell + mark)
    else:
        rows = records.str.split(separator)
    cells = rows.explode()
    if has_quotes:
        bare = pl.first().str.strip_suffix(separator).str.strip_chars()
        inner = bare.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"', literal=True)
        quoted = bare.str.starts_with('"') & bare.str.ends_with('"')
        cells = cells.to_frame().lazy().select(pl.when(quoted).then(inner).otherwise(bare)).collect()[:, 0]
    return _grid(cells, rows.list.len().to_numpy().astype(int), lines, separator)


def _first_sheet(content: bytes) -> Grid:
    book = fastexcel.read_excel(content)
    shown = book.load_sheet(0, header_row=None, skip_rows=0, dtypes="string").to_polars()
    if shown.is_empty():
        return _split("", ",")
    # Numbers read as text are rounded, so their values come from a second reading.
    exact = book.load_sheet(0, header_row=None, skip_rows=0, dtypes="float").to_polars()
    text, values = (frame.select(pl.concat_list(pl.all())).to_series().explode() for frame in (shown, exact))
    rounded = (values != text.cast(pl.Float64, strict=False)).fill_null(False)
    cells = values.cast(pl.String).zip_with(rounded, text).fill_null("")
    return _grid(cells, np.full(shown.height, shown.width), np.arange(1, shown.height + 1), "")


def _grid(cells: pl.Series, lengths: np.ndarray, lines: np.ndarray, separator: str) -> Grid:
    cells = cells.to_frame().lazy().select(pl.first().str.strip_chars()).collect()[:, 0].rechunk()
    starts = np.cumsum(lengths) - lengths
    ends = np.maximum.reduceat((cells != "").to_numpy() * np.arange(1, len(cells) + 1), starts)
    kept = ends > 0
    return Grid(cells, starts[kept], lengths[kept], (ends - starts)[kept], lines[kept], separator)
