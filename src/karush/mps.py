"""Read MPS and QPS files through HiGHS's reader."""

from __future__ import annotations

import gzip
import re
import tempfile
import zlib
from os import PathLike
from pathlib import Path
from typing import Any

import highspy
import numpy as np
import scipy.sparse as sp

from karush.problems.errors import InputError
from karush.problems.qp import QP

# HiGHS reads on past most faults with a warning, so every warning but these is a refusal.
_HARMLESS = re.compile(r"fixed format|with spaces|negative upper bound", re.IGNORECASE)


def read(path: str | PathLike[str]) -> QP:
    """The LP or QP in an MPS or QPS file: fixed or free format, gzipped or not.

    The variables' bounds become the last rows of A, one for each variable that has any.
    """
    path = Path(path)
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(
            path, "rt", encoding="utf-8-sig", errors="replace"
        ) as file:
            text = file.read()
        text = _with_standard_keywords(text)
        return _with_known_columns(_program(_parsed(text)), text)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _with_standard_keywords(text: str) -> str:
    """HiGHS wants its keywords in capitals, and takes a one-line OBJSENSE MAXIMIZE for a minimisation."""

    def capitals(match: re.Match[str]) -> str:
        return match[0].upper()

    def capital_types(section: re.Match[str]) -> str:
        return section[1] + re.sub(r"(?m)^[ \t]+[a-z]{1,2}(?=\s)", capitals, section[2])

    text = re.sub(
        r"(?im)^(name|rows|columns|rhs|ranges|bounds|quadobj|qmatrix|qsection|endata)\b|'(marker|intorg|intend)'",
        capitals,
        text,
    )
    text = re.sub(r"(?im)^objsense\s+(max|min)\w*", lambda match: f"OBJSENSE\n    {match[1].upper()}", text)
    if not re.search(r"(?m)^ROWS\b", text):
        raise InputError("it is not an MPS or QPS file: it has no ROWS section")
    if not re.search(r"(?m)^ENDATA\b", text):
        raise InputError("it is damaged: it ends before ENDATA")
    return re.sub(r"(?m)^((?:ROWS|BOUNDS)\b.*\n)((?:[ \t*].*\n|\n)*)", capital_types, text)


def _parsed(text: str) -> Any:
    highs = highspy.Highs()
    with tempfile.TemporaryDirectory() as folder:
        source, log = Path(folder, "model.mps"), Path(folder, "log")
        source.write_text(text, "utf-8")
        options: dict[str, Any] = {
            "log_to_console": False,
            "log_file": str(log),
            "small_matrix_value": 1e-12,
            "large_matrix_value": np.inf,
        }
        for name, value in options.items():
            highs.setOptionValue(name, value)
        status = highs.readModel(str(source))
        highs.setOptionValue("log_file", "")
        complaints = re.findall(r"(?m)^(?:WARNING|ERROR):\s*(.*)", log.read_text("utf-8", "replace"))
    failed = status == highspy.HighsStatus.kError
    faults = [complaint for complaint in complaints if failed or not _HARMLESS.search(complaint)]
    if faults or failed:
        cause = (
            faults[0].replace(str(source), "it").removesuffix(": ignored") if faults else "no reason is given"
        )
        raise InputError(f"it is damaged, or cannot be read exactly: {cause}")
    return highs.getModel()


def _program(model: Any) -> QP:
    lp, hessian = model.lp_, model.hessian_
    names = list(lp.col_names_)
    whole = [
        name
        for name, kind in zip(names, lp.integrality_, strict=False)
        if kind != highspy.HighsVarType.kContinuous
    ]
    if whole:
        raise InputError(
            f"it has integer or semi-continuous variables, such as {whole[0]!r}: only continuous ones can be checked"
        )
    n, sign = lp.num_col_, -1.0 if lp.sense_ == highspy.ObjSense.kMaximize else 1.0
    rows = sp.csc_array(
        (lp.a_matrix_.value_, lp.a_matrix_.index_, lp.a_matrix_.start_), shape=(lp.num_row_, n)
    )
    P = None
    if hessian.dim_:
        triangle = sp.csc_array((hessian.value_, hessian.index_, hessian.start_), shape=(n, n))
        P = sign * (triangle + sp.tril(triangle, -1).T)
    lower, upper = np.array(lp.col_lower_), np.array(lp.col_upper_)
    bounded = np.flatnonzero(np.isfinite(lower) | np.isfinite(upper))
    return QP(
        P,
        sign * np.array(lp.col_cost_),
        sp.vstack([rows, sp.eye_array(n, format="csr")[bounded]]),
        np.concatenate([lp.row_lower_, lower[bounded]]),
        np.concatenate([lp.row_upper_, upper[bounded]]),
        r=sign * lp.offset_,
        negated=sign < 0,
        names=names,
        row_names=[*lp.row_names_, *(f"bound on {names[j]}" for j in bounded)],
    )


def _with_known_columns(problem: QP, text: str) -> QP:
    """HiGHS takes a misspelt name in BOUNDS for a new variable, and the bound would be lost."""
    section = re.split(r"(?m)^(?:RHS|RANGES|BOUNDS|ENDATA)\b", text)[0]
    idle = (problem.q == 0) & (problem.curvatures == 0) & (np.diff(problem.A.indptr) <= 1)
    declared = set(section.split()) if idle.any() else set()
    for name in np.array(problem.names)[idle]:
        if name.split()[0] not in declared:
            raise InputError(f"it is damaged: the variable {str(name)!r} is not in COLUMNS")
    return problem
