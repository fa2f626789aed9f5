"""The record that describes a family to the harness, and the registry of records."""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from karush.problems.arrays import Array
from karush.problems.errors import InputError
from karush.problems.problem import Problem, Values
from karush.problems.solution import Solution
from karush.reference.run import Run

if TYPE_CHECKING:
    from karush.formulations.model import Model

# Each is a file in problems/, reference/ and comparisons/. A record is imported when first needed.
BUILT_IN = (
    "lasso",
    "ridge",
    "logistic_lasso",
    "lars_path",
    "isotonic",
    "projection",
    "constrained_least_squares",
    "qcqp",
    "smooth_program",
    "qp",
    "kriging",
    "svm",
)
# Problems that are built from others, and so have no place in the catalogue: their module, and their record's.
_RECORDS = {
    "karush.comparisons.variant": "karush.comparisons.variant_record",
    "karush.comparisons.model_problem": "karush.comparisons.any_model",
}

Generator = Callable[[np.random.Generator, frozenset[str]], Any]  # (random numbers, features) -> problem

# A mistake that a solver may have made: (problem, its answer, a way to run it on another problem) -> the problem
# and answer that are certified if it did, or None.
Slip = Callable[[Any, Values, Callable[[Any], Any]], tuple[Any, Any] | None]


class Unique(NamedTuple):
    """A quantity that all right answers share, and the size against which differences in it count."""

    value: Array | float
    scale: Array | float


class Probe(NamedTuple):
    """A smaller problem for the models to solve, and the part of the reference answer that solves it."""

    label: str
    problem: Problem
    values: Values


@dataclass(frozen=True)
class Family:
    name: str
    problem: type[Problem]
    models: Mapping[str, Callable[[Any], Model]]  # the first is the one that reads like the problem
    solvers: Mapping[str, Callable[[Any, Run], Solution]]  # best first: the first that applies is the default
    unique: Callable[[Any, Values], Mapping[str, Unique]]
    # Small random instances in named groups, and the options that they may use when asked to.
    generators: Mapping[str, Generator] = field(default_factory=dict)
    features: tuple[str, ...] = ()
    # For the battery's diagnoses: each gives (description, slip) pairs for one wrong answer to one problem.
    slips: tuple[Callable[[Any, Values], Iterable[tuple[str, Slip]]], ...] = ()
    # The family's part of `karush check`, by title.
    examples: Callable[[], Mapping[str, Problem]] = dict
    # Solvers that `solve` turns to when the default's answer is not certified.
    fallbacks: tuple[str, ...] = ()
    # Solvers that get a second attempt, with `run.careful`, if the optimum that they claim is not certified.
    retried: tuple[str, ...] = ()
    # load(file, *, option: Annotated[type, "help"] = default) -> problem. The options are the command line's.
    load: Callable[..., Problem] | None = None
    # output(problem, values) -> the columns that `karush solve --out` writes: predictions, where there are any.
    output: Callable[[Any, Values], Mapping[str, Any]] | None = None
    suffixes: tuple[str, ...] = ()  # of files that need no family named before them
    # repair(problem, status, values) -> values with the multipliers or ray that an answer left out or got
    # roughly, from an untrusted solve. `certify` calls it when the answer alone is inconclusive.
    repair: Callable[[Any, str, Values], Values] | None = None
    # Where no model can take the whole problem: the pieces to run models on, and a sentence that says so.
    probes: Callable[[Any, Values], tuple[Sequence[Probe], str] | None] | None = None
    # path(problems) -> solutions by index, for those of a sweep's problems that one pass solves sooner than warm
    # starts do. They are certified like any others.
    path: Callable[[Sequence[Any]], Mapping[int, Solution]] | None = None


_registered: dict[str, Family] = {}


def register(family: Family) -> Family:
    """Make a family known to `solve`, `compare` and the command line."""
    if not (isinstance(family.problem, type) and issubclass(family.problem, Problem)):
        raise InputError(f"problem must be a subclass of karush.Problem, not {family.problem!r}")
    if _key(family.name) in map(_key, BUILT_IN):
        raise InputError(f"name {family.name!r} belongs to a built-in family")
    _registered[family.name] = family
    return family


def as_problem(problem: Any) -> Problem:
    """A karush problem as it is, and a CVXPY problem as a snapshot."""
    if isinstance(problem, Problem):
        return vars(problem).get("widened", problem)  # a battery may show a solver its data in float32
    if (cvxpy := sys.modules.get("cvxpy")) and isinstance(problem, cvxpy.Problem):
        return importlib.import_module("karush.comparisons.model_problem").ModelProblem(problem)
    raise InputError(
        f"problem must be a karush problem such as Lasso, or a CVXPY problem; not {type(problem).__name__}"
    )


def registered() -> list[Family]:
    return list(_registered.values())


def family_names() -> list[str]:
    return [*BUILT_IN, *_registered]


def families() -> list[Family]:
    return [family_of(name) for name in family_names()]


def family_of(what: Any) -> Family:
    """The record for a problem, a problem class, or a name or the unambiguous start of one."""
    if isinstance(what, Family):
        return what
    if isinstance(what, str):
        names = family_names()
        matches = [name for name in names if _key(name) == _key(what)]
        matches = matches or [name for name in names if _key(name).startswith(_key(what))]
        if len(matches) != 1:
            raise InputError(f"there is no family {what!r}: choose from {', '.join(names)}")
        return (
            _registered.get(matches[0]) or importlib.import_module(f"karush.comparisons.{matches[0]}").FAMILY
        )
    kind = what if isinstance(what, type) else type(what)
    for base in kind.__mro__:
        for family in _registered.values():
            if family.problem is base:
                return family
        if (name := base.__module__.removeprefix("karush.problems.")) in BUILT_IN:
            return family_of(name)
        if record := _RECORDS.get(base.__module__):
            return importlib.import_module(record).FAMILY
    raise InputError(
        f"problem must be a karush problem such as Lasso, or of a registered family; not {kind.__name__}"
    )


def repair_for(problem: Problem) -> Callable[[Any, str, Values], Values] | None:
    try:
        return family_of(problem).repair
    except InputError:  # a problem can be certified without being registered
        return None


def uses(feature: str, rng: np.random.Generator, features: frozenset[str]) -> bool:
    """Whether a generated instance has this feature. An allowed one is used most of the time."""
    return bool(rng.random() < 0.6) and feature in features


def family_for_file(path: Path) -> Family:
    suffixes = {suffix.lower() for suffix in path.suffixes}
    for family in map(family_of, family_names()):
        if suffixes & set(family.suffixes):
            return family
    raise InputError(
        f"name the family before {path.name}, since its ending does not tell: {', '.join(family_names())}"
    )


def models_in(module: str, *names: str) -> dict[str, Callable[[Any], Model]]:
    """Models from a file in formulations/, which loads CVXPY only when one is built."""
    return {name: partial(_build, module, name) for name in names}


def _build(module: str, name: str, problem: Problem) -> Model:
    return getattr(importlib.import_module(f"karush.formulations.{module}"), name)(problem)


@cache
def _key(name: str) -> str:
    return re.sub(r"[-_]", "", name.lower())
