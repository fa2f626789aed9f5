"""Check a claimed closed form, or a claimed system of optimality conditions."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import approx_fprime

from karush.comparisons.certify import certify, checked_tol
from karush.comparisons.derivations.finding import Finding
from karush.comparisons.derivations.search import Features, Undecided, drawn, each_quietly, nudged, search
from karush.comparisons.solve import solve
from karush.problems.arrays import Array
from karush.problems.certificate import TOL
from karush.problems.solution import Solution

Conditions = Callable[[Any, Mapping[str, Any]], Any]


def check_optimality(
    claim: Callable[..., Any],
    over: Any,
    *,
    sufficient: bool = True,
    tol: float = TOL,
    features: Features = None,
    groups: Iterable[str] | None = None,
    instances: int = 40,
    seed: int = 0,
) -> Finding:
    """`claim(problem)` is a closed form: its answer must be certified.

    `claim(problem, values)` is a system: it gives residuals, or a mapping of named ones, that vanish at an
    optimum; write g ≤ 0 as `np.maximum(g, 0)`. They must vanish at a certified optimum and, if `sufficient`,
    a search must find no other point where they do.
    """
    tol, cases = checked_tol(tol), drawn(over, features, instances, seed, groups)
    if sum(p.default is p.empty for p in inspect.signature(claim).parameters.values()) < 2:
        return search(
            "the closed form is optimal", ["optimal"], partial(_closed_form, claim, tol), cases, seed
        )
    parts = ["necessary", "sufficient"][: 1 + sufficient]
    return search(
        "the conditions describe the optimum",
        parts,
        partial(_system, claim, tol, sufficient),
        cases,
        seed,
        100,
    )


def _closed_form(claim: Callable[..., Any], tol: float, problem: Any) -> dict[str, str]:
    answer = claim(problem)
    certificate = certify(problem, answer, tol)
    if certificate.verdict == "inconclusive" or not (
        certificate.ok or certificate.conditions or "called" in certificate.reason
    ):
        raise Undecided(certificate.reason)  # a NaN is a division by zero, where the formula does not apply
    if not certificate.ok and _is_rounding(claim, problem, certificate.error):
        raise Undecided("the formula loses its digits to rounding here")
    return {"optimal": "" if certificate.ok else certificate.reason}


def _is_rounding(claim: Callable[..., Any], problem: Any, error: float) -> bool:
    """A right formula can be a poor algorithm, as the normal equations are. Then its answer jumps
    when the data's last digits move."""

    def flat(answer: Any) -> Array:
        parts = answer.values() if isinstance(answer, Mapping) else [answer]
        return np.concatenate([np.ravel(part) for part in parts if not isinstance(part, str)])

    first = flat(claim(problem))
    jumps = [np.abs(flat(other) - first).max() for other in each_quietly(claim, nudged(problem))]
    return bool(max(jumps, default=0.0) > 1e-3 * min(error, 1.0) * np.abs(first).max())


class _Read(dict[str, Any]):
    """Remembers which parts of a solution the conditions use."""

    def __init__(self, solution: Solution) -> None:
        super().__init__()
        self._solution = solution

    def __missing__(self, name: str) -> Any:
        self[name] = self._solution[name]
        return self[name]


def _system(claim: Conditions, tol: float, sufficient: bool, problem: Any) -> dict[str, str | None]:
    solution = solve(problem, tol=1e-9)
    if solution.status != "optimal":
        raise Undecided(f"its solution is {solution.status}")
    used = _Read(solution)
    named = _residuals(claim, problem, used)
    labels = [
        name + (f"[{k}]" if np.size(part) > 1 else "")
        for name, part in named.items()
        for k in range(np.size(part))
    ]
    optimum = np.concatenate([np.ravel(part) for part in used.values()])
    sizes = np.concatenate([np.full(np.size(part), np.abs(part).max(initial=0.0)) for part in used.values()])
    if not sizes.any():
        raise Undecided("the optimum is zero, which gives the residuals no scale")
    sizes[sizes == 0] = sizes.max()

    def values_at(point: Array) -> dict[str, Any]:
        pieces = np.split(point, np.cumsum([np.size(part) for part in used.values()])[:-1])
        return {
            name: piece.reshape(np.shape(part))[()]
            for (name, part), piece in zip(used.items(), pieces, strict=True)
        }

    def residuals(point: Array) -> Array:
        return np.concatenate(
            [np.ravel(part) for part in _residuals(claim, problem, values_at(point)).values()]
        )

    # A residual's scale is how much it moves when the answer does.
    rng, at_optimum = np.random.default_rng(0), residuals(optimum)
    moves = [np.abs(residuals(optimum + sizes * rng.normal(size=len(sizes))) - at_optimum) for _ in range(8)]
    scale = np.max(moves, axis=0)
    scale = np.maximum(scale, 1e-6 * scale.max())
    if not np.isfinite(at_optimum).all() or not scale.any():
        raise Undecided("the residuals are NaN, or do not depend on the answer")
    worst = int(np.argmax(np.abs(at_optimum) / scale))
    if abs(at_optimum[worst]) > tol * scale[worst]:
        return {
            "necessary": f"at the optimum, {labels[worst]} is {at_optimum[worst]:.6g} and not zero",
            "sufficient": None,
        }
    for _ in range(2 * sufficient):
        root = _root(lambda u: residuals(sizes * u) / scale, optimum / sizes + rng.normal(size=len(sizes)))
        other = None if root is None else certify(problem, values_at(sizes * root), 1e-2)
        if other is not None and other.verdict == "refuted":
            return {
                "necessary": "",
                "sufficient": f"they also hold at a point that is not optimal: {other.reason}",
            }
    return {"necessary": "", "sufficient": ""}


def _root(residuals: Callable[[Array], Array], point: Array) -> Array | None:
    """Gauss-Newton with shortest steps, since a system that misses a condition is underdetermined."""
    for _ in range(15):
        current = residuals(point)
        if not np.isfinite(current).all() or np.abs(point).max() > 1e3:
            break
        if np.abs(current).max() <= 1e-14:
            return point
        jacobian = np.nan_to_num(approx_fprime(point, residuals, 1e-7)).reshape(len(current), -1)
        point = point - np.linalg.lstsq(jacobian, current, rcond=1e-6)[0]
    return None


def _residuals(claim: Conditions, problem: Any, values: Mapping[str, Any]) -> Mapping[str, Any]:
    found = claim(problem, values)
    if isinstance(found, list | tuple):
        return {f"condition {k}": part for k, part in enumerate(found)}
    return found if isinstance(found, Mapping) else {"the residual": found}
