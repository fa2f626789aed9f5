"""Take an answer in any accepted form, and have its problem judge it."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from karush.comparisons.family import as_problem, repair_for
from karush.problems import arrays
from karush.problems.certificate import TOL, Certificate
from karush.problems.errors import InputError
from karush.problems.problem import Problem, Shape, Values
from karush.problems.solution import NO_OPTIMUM, Solution, Status
from karush.problems.threads import threads_in


def certify(problem: Any, answer: Any = None, tol: float = TOL) -> Certificate:
    """Judge an answer from the problem's data alone.

    `answer` is a Solution, a mapping of names, or the main array by itself. A mapping may claim a
    "status" of "infeasible" or "unbounded", with the ray that proves it.
    """
    tol = checked_tol(tol)
    problem = as_problem(problem)
    status, values = read_answer(problem, answer)
    for name, value in values.items():
        if np.isrealobj(value) and arrays.sum_of_squares(np.ravel(value, "K")) <= arrays.LARGEST**4:
            continue  # one fast pass clears an ordinary answer
        if not (finite := np.isfinite(value)).all():
            index = np.argwhere(~finite)[0]
            place = f"[{', '.join(map(str, index))}]" if len(index) else ""
            return Certificate("refuted", f"{name}{place} is {np.asarray(value)[tuple(index)]}", tol)
        if np.abs(value).max(initial=0.0) > arrays.LARGEST**2:
            return Certificate("refuted", f"{name} is too large for any problem that karush accepts", tol)
    certificate = _judge(problem, status, values, tol)
    if certificate.verdict == "inconclusive" and (repair := repair_for(problem)):
        return _judge(problem, status, repair(problem, status, values), tol)
    return certificate


@threads_in("numpy")
def _judge(problem: Problem, status: str, values: Values, tol: float) -> Certificate:
    with np.errstate(all="ignore"):  # a wild answer may overflow, and a NaN measure never certifies
        if status in NO_OPTIMUM:
            return problem.certify_claim(status, values, tol)
        return problem.certify(problem.complete(values), tol)


def checked_tol(tol: Any) -> float:
    tol = arrays.number("tol", tol, minimum=0, above=True)
    if tol >= 1:
        raise InputError(f"tol is relative and must be below 1, not {tol:g}")
    return tol


def read_answer(problem: Problem, answer: Any) -> tuple[str, Values]:
    """The claimed status, and the named values as floats of the right shapes."""
    shapes, answer = problem.answer_shapes(), problem.named(answer)
    given: Mapping[str, Any]
    if isinstance(answer, Solution):
        status, given = answer.status, answer.values
    elif isinstance(answer, Mapping):
        status, given = answer.get("status", "optimal"), answer
    else:
        status, given = "optimal", {next(iter(shapes)): answer}
    claim = arrays.choice("the answer's status", status, get_args(Status))
    absent = [name for name in shapes if given.get(name) is None]
    for name in given.keys() - shapes.keys() - {"status"}:
        # A misspelt part would be filled in with its best value, and its errors would pass.
        if meant := difflib.get_close_matches(str(name).lower(), absent, n=1, cutoff=0.75):
            raise InputError(f"the answer has {name!r}: did you mean {meant[0]!r}?")
    if claim not in NO_OPTIMUM and (missing := [name for name in problem.required() if name in absent]):
        raise InputError(f"the answer has no {missing[0]!r}; its names are {', '.join(shapes)}")
    return claim, {
        name: _read(problem, name, given[name], shape) for name, shape in shapes.items() if name not in absent
    }


def _read(problem: Problem, name: str, value: Any, shape: Shape) -> Any:
    if problem.is_complex(name):
        return _shaped(name, np.real(value), shape) + 1j * _shaped(name, np.imag(value), shape)
    return _shaped(name, value, shape)


def _shaped(name: str, value: Any, shape: Shape) -> Any:
    array = arrays.as_floats(name, value)
    if len(shape) <= 1 and array.ndim != len(shape) and array.size == max(array.shape, default=1):
        array = array.reshape(-1 if shape or array.size > 1 else ())  # a lone row or column
    if array.ndim != len(shape) or any(
        want not in (None, have) for want, have in zip(shape, array.shape, strict=True)
    ):
        wanted = " × ".join("any" if size is None else str(size) for size in shape)
        raise InputError(
            f"{name} has shape {array.shape}, but must be {f'of shape {wanted}' if shape else 'one number'}"
        )
    return array if shape else float(array)
