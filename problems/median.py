"""The median, without the checks that are most of np.median's time on a short array."""

from __future__ import annotations

from typing import Any

import numpy as np

from karush.problems.arrays import Array


def median(values: Array) -> Any:
    """Along the first axis, which must not be empty."""
    ordered = np.sort(values, axis=0)
    return (ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2
