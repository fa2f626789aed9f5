"""The loop behind every derivation check: try instances, and shrink the first that refutes each part."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, islice
from types import SimpleNamespace
from typing import Any

import numpy as np

from karush.comparisons.battery.instances import Source, is_labels
from karush.comparisons.battery.parts import leaves, rebuilt
from karush.comparisons.battery.shrink import shrink
from karush.comparisons.derivations.finding import Finding, Part
from karush.problems import arrays

# For each part of the claim: "" if it holds on the instance, why not if it fails, None if that cannot be told.
Test = Callable[[Any], Mapping[str, str | None]]
Features = Iterable[str] | str | None


class Undecided(Exception):
    """This instance says nothing about the claim, for example because no solve was certified."""


def drawn(
    over: Any, features: Features, instances: int, seed: int, groups: Iterable[str] | None = None
) -> Iterator[Any]:
    """Instances from each group in turn, so that a few of them already cover every kind."""
    source, seed = Source.of(over, features, groups), arrays.count("seed", seed, minimum=0)
    limit = arrays.count("instances", instances)
    cases = (source.case(group, seed * 100_000 + index) for index in count() for group in source.generators)
    return (case.problem for case in islice(cases, limit) if case is not None)


def search(
    claim: str, parts: Sequence[str], test: Test, instances: Iterable[Any], seed: int, tries: int = 300
) -> Finding:
    """An error in the user's own functions refutes nothing. It is raised if it leaves too little to go on."""
    tried, undecided = dict.fromkeys(parts, 0), dict.fromkeys(parts, 0)
    refuting: dict[str, tuple[Any, str]] = {}
    doubts: list[Exception] = []
    for instance in instances:
        outcome = _outcome(test, instance, doubts)
        for name in (name for name in parts if name not in refuting):
            (undecided if outcome.get(name) is None else tried)[name] += 1
            if reason := outcome.get(name):
                refuting[name] = instance, reason
        if len(refuting) == len(parts):
            break
    errors = [doubt for doubt in doubts if not isinstance(doubt, Undecided)]
    if errors and not refuting and len(errors) >= max(tried.values()):
        raise errors[0]
    found = []
    for name in parts:
        original, reason = refuting.get(name, (None, ""))
        small, reason = _shrunk(original, reason, name, test, tries) if reason else (None, "")
        found.append(Part(name, tried[name], undecided[name], reason, small, original))
    causes = [f"{type(error).__name__}: {error}" for error in errors] or list(map(str, doubts))
    notes = [f"{len(doubts)} instances were left out. The first: {causes[0]}"] if doubts else []
    return Finding(claim, tuple(found), seed, tuple(notes))


def _outcome(test: Test, instance: Any, doubts: list[Exception]) -> Mapping[str, str | None]:
    try:
        with np.errstate(all="ignore"):
            return test(instance)
    except Exception as doubt:
        doubts.append(doubt)
        return {}


def _shrunk(instance: Any, reason: str, part: str, test: Test, tries: int) -> tuple[Any, str]:
    packed, unpack = as_tuple(instance)

    def still_fails(candidate: Any) -> bool:
        nonlocal reason
        again = _outcome(test, unpack(candidate), []).get(part)
        reason = again or reason
        return bool(again)

    small = unpack(shrink(packed, still_fails, tries))
    return small, reason


def as_tuple(instance: Any) -> tuple[tuple[Any, ...], Callable[[Any], Any]]:
    """A user's instance in the form that can be taken apart, and the way back."""
    if isinstance(instance, Mapping):
        return tuple(instance.values()), lambda parts: dict(zip(instance, parts, strict=True))
    if isinstance(instance, SimpleNamespace):
        return tuple(vars(instance).values()), lambda parts: SimpleNamespace(
            **dict(zip(vars(instance), parts, strict=True))
        )
    if isinstance(instance, tuple):
        return tuple(instance), getattr(type(instance), "_make", tuple)
    return (instance,), lambda parts: parts[0]


def applied(function: Callable[..., Any], instance: Any, seed: int) -> Any:
    """A function that requires a second argument gets a random generator, the same for every such function."""
    required = [p for p in inspect.signature(function).parameters.values() if p.default is p.empty]
    return function(instance, np.random.default_rng(seed)) if len(required) == 2 else function(instance)


def nudged(instance: Any, copies: int = 6) -> Iterator[Any]:
    """The instance with its last digits moved, which shows what rounding can do to a formula."""
    packed, unpack = as_tuple(instance)
    rng = np.random.default_rng(0)
    numbers = {path: arrays.dense(leaf) for path, leaf in leaves(packed).items() if not is_labels(leaf)}
    for _ in range(copies):
        changes = {
            path: leaf * (1 + 1e-14 * rng.normal(size=np.shape(leaf))) for path, leaf in numbers.items()
        }
        with contextlib.suppress(ValueError):  # bounds that were equal may cross
            yield unpack(rebuilt(packed, changes))


def each_quietly(function: Callable[[Any], Any], instances: Iterable[Any]) -> Iterator[Any]:
    """The user's function need not take every instance."""
    for instance in instances:
        try:
            with np.errstate(all="ignore"):
                result = function(instance)
        except Exception:
            continue
        yield result


def constant_factor(pairs: Iterable[Any]) -> float | None:
    """The one factor by which the first of each pair exceeds the second, if several informative pairs show it."""
    flat = [(np.ravel(a), np.ravel(b)) for a, b in pairs if np.shape(a) == np.shape(b)]
    flat = [(a, b) for a, b in flat if np.isfinite([a, b]).all() and a.any() and b.any()]
    if len(flat) < 3:
        return None
    factor = float(f"{np.median([a @ b / (b @ b) for a, b in flat]):.6g}")
    fits = [np.abs(a - factor * b).max() <= 1e-5 * np.abs(a).max() for a, b in flat]
    return factor if np.mean(fits) >= 0.75 and factor != 1 else None


def with_factor(
    finding: Finding, part: str, pair: Callable[[Any], Any], instances: Iterable[Any], what: str
) -> Finding:
    """If the part is refuted, say whether the two values of `pair` differ by a constant `factor`."""
    factor = constant_factor(each_quietly(pair, instances)) if finding[part].reason else None
    notes = (
        []
        if factor is None
        else [f"The {what} differ by a constant factor: the first is {factor:g} times the second."]
    )
    return replace(finding, notes=(*notes, *finding.notes), details={"factor": factor})
