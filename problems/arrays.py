"""Turn what users pass into validated, read-only float64 arrays."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
import scipy.sparse as sp

from karush.problems.errors import InputError
from karush.problems.large_copy import Moments, large_copy
from karush.problems.threads import in_slices, threads_in

Array: TypeAlias = np.ndarray[Any, Any]
Matrix: TypeAlias = Any  # a dense array or a SciPy sparse array

# Beyond these, squares and products of the data leave the range of a double.
LARGEST, SMALLEST = 1e70, 1e-70
_LARGE = 1 << 15  # entries, from which a copy is made in blocks
# Nothing can change these, so problems built from one another share them: a sweep holds its data once.
_validated: WeakValueDictionary[int, Matrix] = WeakValueDictionary()


def as_floats(name: str, value: Any) -> Array:
    """A private float64 copy, of any shape and not yet checked for NaN."""
    return _copy_of(name, value, "K")[0]


def _copy_of(name: str, value: Any, order: Any) -> tuple[Array, float | None, Moments | None]:
    """With its sum of squares and its columns' moments, if they came cheaply."""
    if value is None:
        raise InputError(f"{name} is missing")
    if np.ma.is_masked(value):
        raise InputError(f"{name} has masked entries: fill or remove them")
    try:
        raw = np.asarray(value.toarray() if sp.issparse(value) else value)
    except ValueError:
        raise InputError(f"{name} is ragged: its rows differ in length") from None
    if raw.dtype.kind in "cmM":
        raise InputError(f"{name} must hold real numbers, not {raw.dtype}")
    try:
        if raw.ndim != 2 or raw.dtype.kind != "f" or raw.size < _LARGE:
            return np.array(raw, dtype=np.float64, order=order), None, None
        return large_copy(raw, order)
    except (TypeError, ValueError, OverflowError):
        for index, cell in np.ndenumerate(raw):
            try:
                float(cell)
            except (TypeError, ValueError, OverflowError):
                raise InputError(
                    f"{name} has {str(cell)!r}{_at(index, value)}, which is not a number"
                ) from None
        raise


def vector(
    name: str, value: Any, length: int | None = None, *, per: str = "", infinite: bool = False
) -> Array:
    """A finite vector; a single column counts as one. `per` says what fixes the length: "row of X"."""
    array = as_floats(name, value)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must be a vector, but has shape {array.shape}")
    if length is None and array.size == 0:
        raise InputError(f"{name} is empty")
    if length is not None and array.size != length:
        raise InputError(
            f"{name} has {array.size} entries, but needs {length}" + (per and f": one per {per}")
        )
    _require_finite(name, np.where(np.isinf(array), 0, array) if infinite else array, value)
    return frozen(array)


def matrix(name: str, value: Any, *, empty: bool = False) -> Matrix:
    """A finite matrix. Sparse input stays sparse, as CSC without duplicates or stored zeros."""
    return measured_matrix(name, value, empty=empty)[0]


def measured_matrix(
    name: str, value: Any, *, empty: bool = False, order: str = "K"
) -> tuple[Matrix, Moments | None]:
    """The same in this order, with its columns' moments if copying it gave them."""
    is_ours = _validated.get(id(value), _validated) is value and 0 not in value.shape
    if is_ours and (order == "K" or sp.issparse(value) or value.flags[order]):
        return value, None
    if sp.issparse(value) and value.ndim == 2 and value.dtype.kind != "c":
        result, squares, moments = sp.csc_array(value, dtype=np.float64, copy=True), None, None
        result.sum_duplicates()
        if not result.data.all():
            result.eliminate_zeros()
    else:
        result, squares, moments = _copy_of(name, value, order)
    if 0 in result.shape and not empty:
        raise InputError(f"{name} is empty: its shape is {result.shape}")
    if result.ndim != 2:
        raise InputError(f"{name} must be a matrix (rows × columns), but has shape {result.shape}")
    _require_finite(name, result, value, squares)
    _validated[id(result)] = frozen(result)
    return result, moments


def number(
    name: str, value: Any, *, minimum: float = -math.inf, above: bool = False, infinite: bool = False
) -> float:
    """One number that is at least `minimum`, or greater than it if `above`."""
    if not isinstance(value, float) and (value := as_floats(name, value)).ndim != 0:
        raise InputError(f"{name} must be a single number, but has shape {value.shape}")
    result = float(value)
    if math.isnan(result) or (math.isinf(result) and not infinite):
        raise InputError(f"{name} must be a finite number, not {result}")
    if result < minimum or (above and result == minimum):
        bound = "greater than" if above else "at least"
        sign = "negative" if result < 0 <= minimum else "out of range"
        raise InputError(f"{name} is {sign}: it must be {bound} {minimum:g}, not {result:g}")
    return result


def count(name: str, value: Any, *, minimum: int = 1) -> int:
    result = number(name, value, minimum=minimum)
    if not result.is_integer():
        raise InputError(f"{name} must be a whole number, not {result:g}")
    return int(result)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | int | np.bool_ | np.integer) or value not in (0, 1):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value.lower() not in options:
        raise InputError(f"{name} must be one of {', '.join(options)}; not {value!r}")
    return value.lower()


def row_weights(value: Any, rows: int, *, per: str = "row of X") -> Array | None:
    if value is None:
        return None
    weights = vector("weights", value, rows, per=per)
    if weights.min() < 0:
        row = int(weights.argmin())
        raise InputError(f"weights must not be negative, but weights[{row}] is {weights[row]:g}")
    if not weights.any():
        raise InputError("weights are all zero, which leaves no data")
    return weights


def two_labels(name: str, value: Any, rows: int) -> tuple[Array, Array]:
    """Labels as ±1, and the classes that −1 and +1 stand for. The greater label is +1."""
    labels = np.asarray(value)
    if labels.dtype.kind in "OUS" and any(isinstance(label, str | bytes) for label in labels.flat):
        for row, label in enumerate(labels.flat):
            if not isinstance(label, str | bytes):
                raise InputError(f"{name} mixes text labels with {label!r} at row {row}")
        classes, codes = np.unique(labels, return_inverse=True)
        codes = vector(name, codes, rows, per="row of X")
    else:
        numbers = vector(name, value, rows, per="row of X")
        classes = np.array([numbers.min(), numbers.max()])
        codes = numbers == classes[1]
        if np.count_nonzero(codes) + np.count_nonzero(numbers == classes[0]) != rows:  # not exactly two
            classes = np.unique(numbers)
        if labels.dtype.kind in "biu":
            classes = classes.astype(labels.dtype)
    if len(classes) == 1 and classes[0] in (-1, 1):
        return frozen(np.full(rows, float(classes[0]))), frozen(np.array([-1.0, 1.0]))
    if len(classes) != 2:
        shown = ", ".join(map(str, classes[:5])) + (", …" if len(classes) > 5 else "")
        raise InputError(f"{name} must hold two classes, but has {len(classes)}: {shown}")
    return frozen(2.0 * codes - 1.0), frozen(classes)


def column_names(value: Any) -> tuple[str, ...] | None:
    """A data frame's column names, if it is one."""
    return tuple(map(str, value.columns)) if hasattr(value, "columns") else None


def new_rows(X: Any, width: int, names: tuple[str, ...] | None) -> Matrix:
    """Rows to predict for. A data frame's columns are matched by name."""
    given = column_names(X)
    if given and names and given != names:
        if missing := [name for name in names if name not in given]:
            raise InputError(f"X has no column {missing[0]!r}, which the problem was fitted with")
        X = X[[X.columns[given.index(name)] for name in names]]
    rows = matrix("X", X)
    if rows.shape[1] != width:
        raise InputError(f"X has {rows.shape[1]} columns, but the problem has {width}")
    return rows


def names(name: str, value: Any, length: int) -> tuple[str, ...] | None:
    if value is not None and len(value) != length:
        raise InputError(f"{name} has {len(value)} entries, but needs {length}")
    return None if value is None else tuple(map(str, value))


def dense(value: Matrix) -> Array:
    return value.toarray() if sp.issparse(value) else value


def frozen(value: Matrix) -> Matrix:
    for part in (value.data, value.indices, value.indptr) if sp.issparse(value) else (value,):
        part.flags.writeable = False
    return value


def _require_finite(name: str, array: Matrix, source: Any, squares: float | None = None) -> None:
    cells = array.data if sp.issparse(array) else array.ravel(order="K")
    squares = sum_of_squares(cells) if squares is None else squares
    if SMALLEST**2 * cells.size <= squares <= LARGEST**2:  # one fast pass clears ordinary data
        return
    bad = ~(np.abs(array.data if sp.issparse(array) else array) <= LARGEST)
    if bad.any():
        index = tuple(np.argwhere(bad)[0])
        if sp.issparse(array):
            index = tuple(axis[index[0]] for axis in array.tocoo().coords)
        cell = float(array[index])
        cause = (
            f"magnitudes above {LARGEST:g} are not supported" if math.isfinite(cell) else "it must be finite"
        )
        raise InputError(f"{name} has {'NaN' if math.isnan(cell) else cell}{_at(index, source)}: {cause}")
    if cells.any() and np.abs(cells).max() < SMALLEST:
        raise InputError(f"{name} has no entry above {SMALLEST:g} in magnitude: rescale it")


def sum_of_squares(cells: Array) -> float:
    """Without waking BLAS threads, which spin long afterwards and would slow a short solve that follows."""
    if cells.size < 4 * _LARGE:
        return float(np.einsum("i,i", cells, cells))
    with threads_in("slices"), np.errstate(all="ignore"):
        return sum(
            in_slices(lambda part: float(np.dot(cells[part], cells[part])), cells.size, cells.size // 4)
        )


def _at(index: tuple[int, ...], source: Any) -> str:
    if len(index) != 2:
        return f" at row {index[0]}" if index else ""
    names = column_names(source)
    return f" at row {index[0]}, column {repr(names[index[1]]) if names else index[1]}"
