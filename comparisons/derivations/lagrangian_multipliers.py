"""Read a user's multipliers, and check that they have the signs that their constraints allow."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import cvxpy as cp
import numpy as np

from karush.comparisons.derivations.dualize_rows import Rows, Term, is_cone, terms_of
from karush.comparisons.evaluation import Evaluation
from karush.comparisons.model_problem import ModelProblem
from karush.problems import arrays
from karush.problems.arrays import Array
from karush.problems.errors import InputError
from karush.problems.scaling import natural_units
from karush.problems.solution import Solution

NOISE = 1e-7  # the relative error that a solver's multipliers may carry
_FLOOR = 0.1  # a multiplier that should be zero is as noisy as one of this share of the largest
_KINDS = cp.constraints


class Multipliers:
    """`named` by term, and as `z` on the program's rows, each of which is known to NOISE times its `size`."""

    def __init__(self, problem: ModelProblem, given: Any) -> None:
        self.rows = Rows(problem, cones=False)
        self.named = _read(problem, given)
        self.size, self.objective_size = self._sizes(self.z)
        for name, constraint in problem.constraints.items():
            terms = terms_of(name, constraint)
            if is_cone(constraint):
                self._check_cone(name, constraint, terms)
            elif terms[0].is_signed:
                self._check_sign(terms[0])

    @property
    def z(self) -> Array:
        z = np.zeros(len(self.rows.claimed))
        for name, y in self.named.items():
            parts = (y.real, y.imag) if np.iscomplexobj(y) else (y,)
            z += self.rows.spread[name] @ np.concatenate([part.ravel(order="F") for part in parts])
        return z

    def _sizes(self, z: Array) -> tuple[Array, float]:
        program = self.rows.compiled.program
        d, e, k = natural_units(program.P.diagonal(), program.c, program.A, program.b, program.row_groups())
        costs = np.abs(k * d * program.c).max() or float(program.P.nnz > 0)
        largest = max(np.abs(k * z / e).max(initial=0.0), costs)
        return (np.abs(z) + _FLOOR * largest * e / k) * self.rows.claimed, float(largest / k)

    def _size_of(self, term: Term) -> Array:
        sizes = self.size @ abs(self.rows.spread[term.name])
        return sizes[: term.expression.size].reshape(term.expression.shape, order="F")

    def _check_sign(self, term: Term) -> None:
        y, size = self.named[term.name], self._size_of(term)
        # x ≤ inf has no row to give it a size, and any price on it makes the Lagrangian infinite.
        y = np.where((size == 0) & (np.abs(y) <= NOISE * self.objective_size), 0.0, y)
        if np.any(wrong := y < -NOISE * size):
            index = tuple(np.argwhere(wrong)[0])
            place = f" at [{', '.join(map(str, index))}]" * bool(index)
            raise InputError(
                f"the multiplier of {term.name} is {y[index]:g}{place}, but an inequality's must be "
                "nonnegative, whichever way it points and for Maximize too"
            )
        self.named[term.name] = np.asarray(np.maximum(y, 0.0))

    def _check_cone(self, name: str, constraint: Any, terms: list[Term]) -> None:
        ys = {cp.Variable(t.expression.shape, complex=t.expression.is_complex()): t for t in terms}
        is_self_dual = isinstance(constraint, _KINDS.SOC | _KINDS.RSOC | _KINDS.PSD)
        cone = constraint.copy(list(ys)) if is_self_dual else constraint._dual_cone(*ys)
        at = Evaluation(
            {y.id: self.named[term.name] for y, term in ys.items()},
            {y.id: self._size_of(term) for y, term in ys.items()},
        )
        breach = at.breach(cone)
        if np.any(breach.amount > NOISE * breach.size):
            wanted = "positive semidefinite" if isinstance(constraint, _KINDS.PSD) else "in the dual cone"
            raise InputError(f"the multiplier of {name} must be {wanted}, and is not")


def _read(problem: ModelProblem, given: Any) -> dict[str, Array]:
    by_name, named = _by_name(problem, given), {}
    for name, constraint in problem.constraints.items():
        terms = terms_of(name, constraint)
        if len(terms) > 1 and (parts := by_name.pop(name, None)) is not None:
            if not isinstance(parts, list | tuple) or len(parts) != len(terms):
                raise InputError(f"the multiplier of {name} must be a list of {len(terms)}: one an argument")
            by_name |= {term.name: part for term, part in zip(terms, parts, strict=True)}
        for term in terms:
            y = _shaped(term, by_name.pop(term.name, None))
            if isinstance(constraint, _KINDS.PSD):  # only the symmetric part is constrained
                y = (y + np.conj(np.swapaxes(y, -1, -2))) / 2
            named[term.name] = y
    if unknown := [name for name in by_name if not str(name).startswith("_")]:
        raise _unknown(problem, unknown[0])
    return named


def _unknown(problem: ModelProblem, key: Any) -> InputError:
    return InputError(
        f"multipliers has {key}, which is not one of the constraints: {', '.join(problem.constraints)}"
    )


def _by_name(problem: ModelProblem, given: Any) -> dict[Any, Any]:
    names = list(problem.constraints)
    given = given.values if isinstance(given, Solution) else given
    if not isinstance(given, Mapping):
        if not isinstance(given, list | tuple | np.ndarray) or getattr(given, "ndim", 1) == 0:
            raise InputError(f"multipliers must be a mapping or a list, not {type(given).__name__}")
        if len(given) != len(names):
            raise InputError(f"multipliers has {len(given)} entries, but there are {len(names)} constraints")
        return dict(zip(names, given, strict=True))
    ids = {constraint.id: name for constraint, name in zip(problem.source.constraints, names, strict=False)}
    found: dict[Any, Any] = {}
    for key, value in given.items():
        name = ids.get(key.id) if isinstance(key, cp.Constraint) else key
        if not isinstance(name, str):
            raise _unknown(problem, key)
        if name in found:
            raise InputError(f"multipliers has {name} twice")
        found[name] = value
    return found


def _shaped(term: Term, value: Any) -> Array:
    what, shape = f"the multiplier of {term.name}", term.expression.shape
    if (value := value.value if isinstance(value, cp.Expression) else value) is None:
        raise InputError(f"{what} is missing: give one for every constraint, or 0")
    if term.expression.is_complex():
        y = arrays.as_floats(what, np.real(value)) + 1j * arrays.as_floats(what, np.imag(value))
    else:
        y = arrays.as_floats(what, value)
    if not np.isfinite(y).all():
        raise InputError(f"{what} must be finite")
    if y.ndim == 0:
        return np.full(shape, y)
    if np.squeeze(y).shape != tuple(size for size in shape if size != 1):
        raise InputError(f"{what} has shape {y.shape}, but must have shape {shape}")
    return y.reshape(shape)
