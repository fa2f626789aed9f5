"""BLAS's triangular product, called so that other threads can run: SciPy's own wrapper holds the interpreter lock."""

from __future__ import annotations

import ctypes

import numpy as np
from scipy.linalg import cython_blas

from karush.problems.arrays import Array

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_capsule = cython_blas.__pyx_capi__["dtrmm"]
_dtrmm = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 11)(_address_of(_capsule, _name_of(_capsule)))


def times_lower(lower: Array, columns: Array) -> Array:
    """tril(lower) @ columns, in the memory of `columns` where that is contiguous. It costs half a full product."""
    lower, columns = np.asfortranarray(lower, float), np.require(columns, float, "W")
    if lower.shape != (len(columns),) * 2 or columns.ndim != 2:
        raise ValueError(f"cannot multiply shapes {lower.shape} and {columns.shape}")
    # BLAS reads a row-major array as its transpose, which is then multiplied from the right.
    side, turn, seen = (b"R", b"T", columns.T) if columns.flags.c_contiguous else (b"L", b"N", columns)
    seen = np.asfortranarray(seen)
    # A BLAS with 32-bit integers reads the first half of each, which holds the value.
    height, width, size = (ctypes.byref(ctypes.c_int64(count)) for count in (*seen.shape, len(lower)))
    one = ctypes.byref(ctypes.c_double(1.0))
    if seen.size:
        _dtrmm(side, b"L", turn, b"N", height, width, one, lower.ctypes.data, size, seen.ctypes.data, height)
    return seen.T if side == b"R" else seen
