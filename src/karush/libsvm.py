"""Files in LIBSVM's format, read by scikit-learn."""

from __future__ import annotations

from pathlib import Path

from karush.problems.arrays import Array, Matrix
from karush.problems.errors import InputError


def read_libsvm(path: Path) -> tuple[Matrix, Array]:
    """Sparse rows and their labels. Features count from 1, unless the file uses index 0."""
    from sklearn.datasets import load_svmlight_file

    try:
        return load_svmlight_file(str(path))
    except (OSError, EOFError) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{path}: is not in LIBSVM's format ({str(error)[:100]}); for a table, name its labels with --target"
        ) from None
