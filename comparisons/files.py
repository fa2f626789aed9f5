"""What a family's `load` may ask of a user's file. The command line supplies the readers."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Protocol

from karush.problems.arrays import Array
from karush.problems.errors import InputError
from karush.problems.qp import QP

Target = Annotated[str, "The column to predict."]
Features = Annotated[str | None, "The feature columns, separated by commas. By default, every other column."]
Weights = Annotated[str | None, "A column of row weights."]


class Table(Protocol):
    @property
    def names(self) -> tuple[str, ...]: ...
    def resolve(self, name: str) -> str: ...
    def numbers(self, names: Sequence[str]) -> Array: ...
    def labels(self, name: str) -> Array: ...


class DataFile(Protocol):
    @property
    def path(self) -> Path: ...
    def table(self) -> Table: ...
    def labelled_rows(self) -> tuple[Any, Array]: ...
    def program(self) -> QP: ...
    def other(self, path: Path) -> DataFile: ...


def feature_names(table: Table, features: str | None, *taken: str | None) -> list[str]:
    """The columns named in `features`, or else all but those taken for another purpose."""
    others = [table.resolve(name) for name in taken if name is not None]
    if features is None:
        names = [name for name in table.names if name not in others]
    else:
        typed = [features] if features in table.names else features.split(",")
        names = [table.resolve(name.strip()) for name in typed if name.strip()]
    for k, name in enumerate(names):
        if name in others or (features is not None and name in names[:k]):
            raise InputError(f"column {name!r} is used twice: take it out of the features")
    if not names:
        raise InputError("there are no feature columns")
    return names


def supervised(
    file: DataFile, target: str, features: str | None, weights: str | None = None, *, labels: bool = False
) -> dict[str, Any]:
    """The arguments X, y, names and, if asked for, weights."""
    table = file.table()
    names = feature_names(table, features, target, weights)
    found = {
        "X": table.numbers(names),
        "y": table.labels(target) if labels else table.numbers([target]),
        "names": names,
    }
    return found if weights is None else found | {"weights": table.numbers([weights])}


def predictions(X: Array, names: Sequence[str] | None, y: Array, predicted: Array) -> dict[str, Array]:
    """Columns to write: the features beside the target and its prediction."""
    features = X.reshape(len(y), -1).T
    taken = {"observed", "prediction"}
    shown = {
        name + "_" * (name in taken): column for name, column in zip(names or (), features, strict=False)
    }
    return shown | {"observed": y, "prediction": predicted}
