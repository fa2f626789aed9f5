"""Write users' files so that a failure leaves the old one whole, and text stays text."""

from __future__ import annotations

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from karush.comparisons.storage import replacing
from karush.problems.errors import InputError

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}


def require_table_path(path: Path) -> None:
    if path.suffix.lower() not in _SEPARATORS:
        raise InputError(f"{path}: a table is written as {' or '.join(_SEPARATORS)}")


def write_table(path: Path, columns: Mapping[str, Any]) -> None:
    import polars as pl

    separator = _SEPARATORS[path.suffix.lower()]
    cells = {str(k): _as_text(np.asarray(column)) for k, column in enumerate(columns.values())}
    header = io.StringIO()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(map(_inert, columns))
    with replacing(path) as file:
        file.write(header.getvalue().encode())
        pl.DataFrame(cells).write_csv(file, separator=separator, include_header=False)


def _as_text(column: Any) -> Any:
    return [_inert(str(cell)) for cell in column] if column.dtype.kind in "OUS" else column


def _inert(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
