"""Read an answer that another program wrote. Nothing in the file is ever run."""

from __future__ import annotations

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from karush.problems.errors import InputError
from karush.problems.problem import Problem
from karush.table_layout import read_grid

_REPORTED = ("objective", "iterations", "lam", "lambda", "seconds")


def read_answer_file(path: Path, problem: Problem) -> Any:
    """The main array, or a mapping of the answer's names."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".json":
            found = json.loads(path.read_text("utf-8-sig"))
            if isinstance(found, dict) and isinstance(
                found.get("values"), dict
            ):  # as `karush solve --json` prints
                found = {"status": found.get("status", "optimal"), **found["values"]}
        elif suffix in (".npy", ".npz"):
            with path.open("rb") as file:
                stored = np.load(file, allow_pickle=False)
                found = stored if isinstance(stored, np.ndarray) else dict(stored)
        elif suffix == ".mat":
            with path.open("rb") as file:
                found = {
                    name: part for name, part in scipy.io.loadmat(file).items() if not name.startswith("__")
                }
        else:
            found = _from_table(path, problem)
    except InputError:
        raise
    except (
        OSError,
        ValueError,
        EOFError,
        RecursionError,
        NotImplementedError,
        zipfile.BadZipFile,
        scipy.io.matlab.MatReadError,
    ) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if not isinstance(found, dict):
        return found
    names = {name.casefold(): name for name in (*problem.answer_shapes(), "status")}
    found = {names.get(name.casefold(), name): part for name, part in found.items()}
    unknown = [name for name in found if name not in names.values() and name not in _REPORTED]
    if len(found) == len(unknown) == 1:
        return found[unknown[0]]  # one array, under whatever name its program gave it
    # A part under another name would be filled in with its best value, and its errors would pass.
    if unknown and problem.answer_shapes().keys() - found.keys():
        raise InputError(
            f"{path}: has {unknown[0]!r}, but an answer's names are {', '.join(problem.answer_shapes())}"
        )
    return found


def _from_table(path: Path, problem: Problem) -> Any:
    grid = read_grid(path, among="\t;| " if _has_decimal_commas(path, problem) else None)
    rows = [
        (int(line), grid.row(k)) for k, line in enumerate(grid.lines) if not grid.row(k)[0].startswith("#")
    ]
    first = next((k for k, (_, cells) in enumerate(rows) if any(map(_is_number, cells))), None)
    if first is None:
        raise InputError(f"{path}: has no numbers")
    header, body = rows[first - 1][1] if first else [], rows[first:]
    if all(cells[0] and not _is_number(cells[0]) for _, cells in body):
        return _by_label({cells[0]: _numbers(path, line, cells[1:]) for line, cells in body}, path, problem)
    width = max(len(cells) for _, cells in body)
    counts_rows = width > 1 and [cells[0] for _, cells in body] in (
        [str(k + start) for k in range(len(body))] for start in (0, 1)
    )
    if header and counts_rows and (len(header) < width or not header[0]):
        header, body, width = header[1 - width :], [(line, cells[1:]) for line, cells in body], width - 1
    # Parts of different lengths stand side by side, so a column may end early.
    columns = [[(line, cells[k]) for line, cells in body if k < len(cells)] for k in range(width)]
    numbers = []
    for column in columns:
        while column and not column[-1][1]:
            column.pop()
        numbers.append([_numbers(path, line, [cell])[0] for line, cell in column])
    if len(header) != width:
        return np.transpose(numbers) if len(set(map(len, numbers))) == 1 else numbers
    named = dict(zip(header, numbers, strict=True))
    if len(named) < width:
        raise InputError(f"{path}: two columns have the same name")
    return _by_label(named, path, problem) if len(body) == 1 else named


def _has_decimal_commas(path: Path, problem: Problem) -> bool:
    """Lines such as 1,5 are one number each if they are as many as a vector answer has entries."""
    grid, shape = read_grid(path), next(iter(problem.answer_shapes().values()))
    rows = [cells for cells in grid.sample() if _is_number(cells[0])]
    is_split = all(len(cells) <= 2 and "." not in "".join(cells) for cells in rows) and any(
        len(cells) == 2 for cells in rows
    )
    has_header = any(len(cells) > 1 and not _is_number(cells[-1]) for cells in grid.sample())
    return grid.separator == "," and len(shape) == 1 and is_split and len(rows) > 1 and not has_header


def _by_label(entries: dict[str, list[float]], path: Path, problem: Problem) -> dict[str, Any]:
    """Entries named after the data's columns or the answer's parts, in any order, as R's `coef` gives them."""
    shapes = problem.answer_shapes()
    main = next(iter(shapes))
    labels = problem.labels(main) or ()
    parts = {name.casefold(): name for name in shapes} | {"(intercept)": "intercept"}
    columns = {label.casefold(): label for label in labels} | {label: label for label in labels}
    found: dict[str, Any] = {}
    placed: dict[str, list[float]] = {}
    for name, values in entries.items():
        if label := columns.get(name, columns.get(name.casefold())):
            placed[label] = values
        elif name.casefold() in parts or len(entries) == 1:
            found[parts.get(name.casefold(), main)] = values
        else:
            raise InputError(
                f"{path}: {name!r} is neither a column of the data nor one of {', '.join(shapes)}"
            )
    if placed and (missing := [label for label in labels if label not in placed]):
        raise InputError(
            f"{path}: has no entry for the column {missing[0]!r}: write 0 for one that is not used"
        )
    return found | ({main: [placed[label] for label in labels]} if placed else {})


def _is_number(cell: str) -> bool:
    return _number(cell) is not None


def _number(cell: str) -> float | None:
    try:
        return (
            0.0 if cell == "." else float("nan" if cell == "NA" else cell.replace(",", "."))
        )  # R prints a sparse 0 as .
    except ValueError:
        return None


def _numbers(path: Path, line: int, cells: list[str]) -> list[float]:
    for cell in cells:
        if not _is_number(cell):
            raise InputError(f"{path}: row {line}: {cell!r} is not a number")
    return [number for number in map(_number, cells) if number is not None]
