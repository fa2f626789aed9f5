"""The real data sets that ship with karush. Their credits are in data/README.md."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np


def dataset(name: str, *, standardised: bool = False) -> dict[str, Any]:
    """X, y and names of "diabetes" or "breast_cancer". Standardised columns have mean 0 and variance 1."""
    header, *lines = Path(__file__).with_name("data").joinpath(f"{name}.csv").read_text("utf-8").splitlines()
    table = np.loadtxt(lines, delimiter=",")
    X = table[:, :-1]
    if standardised:
        X = (X - X.mean(axis=0)) / X.std(axis=0)
    return {"X": X, "y": table[:, -1], "names": header.split(",")[:-1]}
