"""Explain wrong answers by a common slip, but only one that is verified on the failing instances."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from karush.comparisons.battery.parts import row_count
from karush.comparisons.certify import certify, read_answer
from karush.comparisons.family import Slip, family_of
from karush.comparisons.solve import solve
from karush.problems.errors import InputError
from karush.problems.problem import Values

Rerun = Callable[[Any], Any]  # the solver's answer to another problem
_SHARE = 0.8  # of the wrong answers that a slip must explain: the hardest instances may be wrong twice over
_MULTIPLIERS = ("y", "lam", "nu", "alpha")
_PENALTIES = ("lam", "l2", "C", "gamma")


class Wrong(NamedTuple):
    problem: Any
    answer: Any


class Diagnosis(NamedTuple):
    text: str
    explains: Callable[[Any, Any], bool]  # of a problem and the solver's answer to it


def diagnose(wrongs: Sequence[Wrong], rerun: Rerun, tol: float) -> Diagnosis | None:
    """The first slip under which nearly all of these refuted answers are certified."""
    if len(wrongs) < 2:  # one answer fits some slip by chance
        return None
    allowed = len(wrongs) - int(np.ceil(_SHARE * len(wrongs)))
    found: list[tuple[int, Diagnosis]] = []
    for text, slip in _slips(wrongs):
        explains, misses, telling = partial(_explains, slip, rerun, 10 * tol), 0, 0
        for wrong in wrongs:
            fits = explains(*wrong)
            misses, telling = misses + (not fits), telling + (fits and is_telling(*wrong))
            if misses > allowed:
                break
        if misses <= allowed and telling >= 2:
            found.append((misses, Diagnosis(text, explains)))
            if not misses:
                break
    return min(found, key=lambda pair: pair[0])[1] if found else None


def is_telling(problem: Any, answer: Any) -> bool:
    """An answer of zeros is optimal for every large penalty, so it is evidence for none."""
    return any(np.any(value) for value in _values(problem, answer).values() if np.ndim(value))


def _explains(slip: Slip, rerun: Rerun, tol: float, problem: Any, answer: Any) -> bool:
    try:
        other = slip(problem, _values(problem, answer), rerun)
        tol = min(tol, 0.5)
        # An answer that is nearly right as it stands would fit any slip that changes little.
        return other is not None and certify(*other, tol).ok and not certify(problem, answer, tol).ok
    except (ValueError, TypeError, KeyError, AttributeError):  # the slip makes no sense for this instance
        return False


def _values(problem: Any, answer: Any) -> Values:
    return read_answer(problem, answer)[1]


def _slips(wrongs: Sequence[Wrong]) -> Iterator[tuple[str, Slip]]:
    """Most follow from the names of the problem's arguments, so a user's family gets them too."""
    first = next((wrong for wrong in wrongs if is_telling(*wrong)), wrongs[0])
    base = getattr(first.problem, "base", first.problem)
    arguments, names = base.arguments(), list(first.problem.answer_shapes())
    if "weights" in arguments:
        yield "the weights are ignored", _changed("weights", lambda p: None)
        yield "the weights are squared", _changed("weights", lambda p: p.weights**2)
        yield "the weights' square roots are used", _changed("weights", lambda p: p.weights**0.5)
    if "intercept" in arguments:
        yield "the intercept is left out", _changed("intercept", lambda p: False)
    for name in filter(arguments.__contains__, ("positive", "l2", "lasso", "increasing", "neighbors")):
        off = {"positive": False, "l2": 0.0, "lasso": False, "increasing": True, "neighbors": None}[name]
        yield f"{name} is ignored", _changed(name, lambda p, off=off: off)
    for name in filter(arguments.__contains__, _PENALTIES):
        for text, factor in [(f"{name} × 2: a missing ½", 2.0), (f"{name} / 2: a missing ½", 0.5)]:
            yield f"optimal for {text}", _scaled(name, lambda p, factor=factor: factor)
        per_row = -1 if name == "C" else 1
        for text, factor in [("the mean loss", 1.0), ("the mean loss without its ½", 0.5)]:
            shown = f"optimal for {text}, where the problem sums it"
            yield shown, _scaled(name, lambda p, k=per_row, factor=factor: (factor * row_total(p)) ** k)
        yield f"optimal for {name} divided by the number of rows", _scaled(name, lambda p: 1 / row_total(p))
    multipliers = [name for name in names if name in _MULTIPLIERS]
    if multipliers:
        yield "the multipliers are negated", _answer_times(-1.0, *multipliers)
    for name in names:
        yield f"{name} is negated", _answer_times(-1.0, name)
    try:
        for describe in family_of(base).slips:
            yield from describe(first.problem, _values(first.problem, first.answer))
        yield from _constant_factors(first)
    except InputError:
        return


def row_total(problem: Any) -> float:
    weights = getattr(problem, "weights", None)
    return (
        float(len(problem.y) if hasattr(problem, "y") else row_count(problem))
        if weights is None
        else float(weights.sum())
    )


def _changed(name: str, value: Callable[..., Any]) -> Slip:
    return lambda problem, values, _: (problem.replace(**{name: value(problem)}), values)


def _scaled(name: str, factor: Callable[..., float]) -> Slip:
    return _changed(name, lambda problem: getattr(problem, name) * factor(problem))


def _answer_times(factor: float, *names: str) -> Slip:
    return lambda problem, values, _: (
        problem,
        {name: value / factor if name in names else value for name, value in values.items()},
    )


def _constant_factors(wrong: Wrong) -> Iterator[tuple[str, Slip]]:
    right = solve(wrong.problem).values
    for name, ours in _values(wrong.problem, wrong.answer).items():
        if np.shape(right.get(name, ())) == np.shape(ours) and np.any(right[name]):
            factor = float(f"{np.vdot(right[name], ours) / np.vdot(right[name], right[name]):.6g}")
            if np.isfinite(factor) and factor not in (0, 1):
                yield f"{name} is {factor:g} times the right one", _answer_times(factor, name)
