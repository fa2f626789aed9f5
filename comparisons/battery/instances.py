"""Seeded instances in named groups, from a family, a variant or a user's own generator."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from karush.comparisons.battery.parts import leaves, rebuilt
from karush.comparisons.family import Family, Generator, family_of
from karush.comparisons.solve import solve
from karush.problems import arrays
from karush.problems.errors import InputError
from karush.problems.problem import Problem

SINGLE = "float32"
_PLURALS = {"kernels": "kernel", "weight": "weights", "intercepts": "intercept"}


class Case(NamedTuple):
    problem: Any
    group: str
    seed: int
    single: bool = False  # whether the solver gets it in float32


@dataclass(frozen=True)
class Source:
    """Where instances come from. The same group and seed always give the same one."""

    origin: Any
    name: str
    family: Family | None
    generators: Mapping[str, Generator]
    features: frozenset[str]
    left_out: tuple[str, ...]
    is_costly: bool = False  # each instance is solved once, to be sure that it is fair

    @classmethod
    def of(
        cls, over: Any, features: Iterable[str] | str | None = None, groups: Iterable[str] | None = None
    ) -> Source:
        """`over` is a family (its class or name), a variant, or a function of a NumPy random generator."""
        if callable(over) and not isinstance(over, type):
            return cls(over, "your generator", None, {"generated": partial(_own, over)}, frozenset(), ())
        variant = over if hasattr(over, "added") else None
        base = over if variant is None else variant.base
        family = (
            None if hasattr(base, "source") else family_of(base)
        )  # a plain CVXPY problem has no generators
        generators = dict(family.generators) if family else {}
        if variant is not None:
            generators = {name: partial(_constrained, variant, make) for name, make in generators.items()}
            generators = {"own_data": partial(_perturbed, variant)} | generators
        if not generators:
            raise InputError("the family has no generators, so there are no instances to try")
        offered = (*(family.features if family else ()), *([SINGLE] if variant is None else []))
        asked = offered if features == "all" else [features] if isinstance(features, str) else features or ()
        chosen = frozenset(arrays.choice("features", _PLURALS.get(name, name), offered) for name in asked)
        if groups is not None:
            names = [
                arrays.choice("groups", name, generators)
                for name in ([groups] if isinstance(groups, str) else groups)
            ]
            generators = {name: generators[name] for name in names}
        left_out = tuple(name for name in offered if name not in chosen)
        name = repr(variant) if variant is not None or family is None else family.name
        return cls(over, name, family, generators, chosen, left_out, variant is not None)

    def case(self, group: str, seed: int) -> Case | None:
        """None where a variant's constraints do not fit the instance."""
        rng = np.random.default_rng([seed, zlib.crc32(group.encode())])
        problem = self.generators[group](rng, self.features)
        if problem is None:
            return None
        narrow = _narrowed(problem) if SINGLE in self.features and seed % 2 else None
        return Case(problem if narrow is None else narrow, group, seed, narrow is not None)

    def cases(self, group: str, seed: int, count: int) -> Iterator[Case]:
        return filter(None, (self.case(group, seed * 100_000 + index) for index in range(count)))


def _own(generate: Callable[[np.random.Generator], Any], rng: np.random.Generator, _: frozenset[str]) -> Any:
    return generate(rng)


def _constrained(
    variant: Any, make: Generator, rng: np.random.Generator, features: frozenset[str]
) -> Problem | None:
    base = make(rng, features)
    try:
        return _if_fair(type(variant)(base, variant.added))
    except InputError:
        return None


def _perturbed(variant: Any, rng: np.random.Generator, _: frozenset[str]) -> Problem | None:
    """The variant's own shapes always fit its constraints."""
    numbers = {
        path: leaf for path, leaf in leaves(variant).items() if np.ndim(leaf) < 2 and not is_labels(leaf)
    }
    changes = {path: leaf * np.exp(0.3 * rng.normal(size=np.shape(leaf))) for path, leaf in numbers.items()}
    try:
        return _if_fair(rebuilt(variant, changes))
    except InputError:
        return _if_fair(variant)


def _if_fair(problem: Problem) -> Problem | None:
    """A constraint in the user's units can make a tiny or huge instance ill-conditioned."""
    return problem if solve(problem, tol=1e-8).ok else None


def is_labels(leaf: Any) -> bool:
    return (
        isinstance(leaf, np.ndarray)
        and leaf.ndim == 1
        and (leaf.dtype.kind != "f" or bool(np.all(np.abs(leaf) == 1)))
    )


def _narrowed(problem: Problem) -> Problem | None:
    """Rounded to float32, unless that moves the answer: it may turn dependent columns into nearly dependent ones."""
    floats = {
        path: leaf for path, leaf in leaves(problem).items() if np.ndim(leaf) and leaf.dtype == np.float64
    }
    try:
        narrow = rebuilt(problem, {path: leaf.astype(np.float32) for path, leaf in floats.items()})
    except InputError:
        return None
    before, after = solve(problem), solve(narrow)
    if not (before.status == after.status == "optimal"):
        return None
    unique = family_of(problem).unique
    old, new = unique(problem, before.values), unique(narrow, after.values)
    return (
        narrow
        if all(
            np.all(np.abs(new[name].value - value) <= 1e-4 * scale) for name, (value, scale) in old.items()
        )
        else None
    )


def instance(family: Any, group: str, seed: int, features: Iterable[str] | str | None = None) -> Any:
    """The battery's instance with this group and seed."""
    case = Source.of(family, features, [group]).case(group.lower(), seed)
    if case is None:
        raise InputError(f"the variant's constraints do not fit the instance with seed {seed} in {group}")
    return case.problem


def instances(
    family: Any, features: Iterable[str] | str | None = None, groups: Iterable[str] | None = None
) -> Any:
    """A Hypothesis strategy that draws the battery's instances."""
    from hypothesis import strategies

    source = Source.of(family, features, groups)
    cases = strategies.builds(
        source.case, strategies.sampled_from(list(source.generators)), strategies.integers(0, 2**32)
    )
    return cases.map(lambda case: case and case.problem).filter(lambda problem: problem is not None)
