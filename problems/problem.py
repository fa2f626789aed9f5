"""What every problem provides: its data, its objective, and the judgement of an answer."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeAlias

from karush.problems.arrays import Array
from karush.problems.certificate import Certificate
from karush.problems.errors import InputError

Values: TypeAlias = Mapping[str, Any]  # an answer: arrays and floats by name
Shape: TypeAlias = tuple[int | None, ...]  # None is any length


class Problem(ABC):
    """Immutable and validated once. Each constructor argument is kept as the attribute of that name."""

    @property
    def sense(self) -> float:
        """1 if the objective is minimised, and −1 if it is maximised."""
        return 1.0

    def _store(self, **attributes: Any) -> None:
        self.__dict__.update(attributes)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a problem is immutable: use problem.replace({name}=...) for a changed copy")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("a problem is immutable")

    def arguments(self) -> dict[str, Any]:
        """The constructor's arguments, which rebuild this problem."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def replace(self, **changes: Any) -> Self:
        arguments = self.arguments()
        if unknown := changes.keys() - arguments.keys():
            raise InputError(
                f"{type(self).__name__} has no argument {min(unknown)!r}: it has {', '.join(arguments)}"
            )
        return type(self)(**arguments | changes)

    def __repr__(self) -> str:
        parameters = inspect.signature(type(self)).parameters
        shown = [
            f"{name}={_brief(value)}"
            for name, value in self.arguments().items()
            if _brief(value) != _brief(parameters[name].default) and not name.endswith("names")
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    @abstractmethod
    def answer_shapes(self) -> dict[str, Shape]:
        """Every name that an answer may have. The first is the main array, which may come alone."""

    def named(self, answer: Any) -> Any:
        """The answer with names for keys, for a problem that also takes others."""
        return answer

    def is_complex(self, name: str) -> bool:
        return False

    def required(self) -> tuple[str, ...]:
        """The names that `complete` cannot do without."""
        return (next(iter(self.answer_shapes())),)

    def complete(self, values: Values) -> Values:
        """Fill in, from closed forms, what an answer may leave out."""
        return values

    @abstractmethod
    def objective(self, values: Values) -> float: ...

    @abstractmethod
    def certify(self, values: Values, tol: float) -> Certificate:
        """Judge the claim that these complete, finite, well-shaped values are optimal."""

    def certify_along(
        self, points: Mapping[int, tuple[Problem, Values]], tol: float
    ) -> dict[int, Certificate]:
        """Of a sweep's problems and their complete answers, those that can be certified sooner together."""
        return {}

    def certify_claim(self, status: str, values: Values, tol: float) -> Certificate:
        """Judge the claim "infeasible" or "unbounded", whose ray is among the values."""
        return Certificate("refuted", f"called {status}, which a {type(self).__name__} problem never is", tol)

    def on_request(self) -> Mapping[str, Callable[[], Any]]:
        """Parts of the solution that are too large to keep, by name: `solution[name]` computes them."""
        return {}

    def predict(self, values: Values, X: Any) -> Array:
        raise InputError(f"a {type(self).__name__} problem makes no predictions")

    def labels(self, name: str) -> tuple[str, ...] | None:
        """What the user calls the entries along the last axis of this part of the answer."""
        return None

    def remarks(self, values: Values) -> list[str]:
        """What is worth saying about a solution beside its numbers."""
        return []


def _brief(value: Any) -> str:
    if getattr(value, "shape", ()):
        return "[" + "×".join(map(str, value.shape)) + "]"
    if isinstance(value, tuple | list) and len(repr(value)) > 40:
        return f"[{len(value)}]"
    return f"{value:g}" if isinstance(value, float) else getattr(value, "__name__", repr(value))
