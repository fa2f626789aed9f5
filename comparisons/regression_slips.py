"""Slips that are particular to regression, for the battery's diagnoses."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from karush.comparisons.certify import certify
from karush.comparisons.family import Slip
from karush.problems.arrays import dense
from karush.problems.problem import Values
from karush.problems.squares import PenalisedSquares


def slips(problem: Any, values: Values) -> Iterator[tuple[str, Slip]]:
    yield "the intercept is penalised", _penalised_intercept
    yield "right only for unit-norm columns", _unit_norm_columns
    yield "optimal for standardised columns, so each coefficient has another penalty", _standardised
    if isinstance(problem, PenalisedSquares) and values["coef"].any():
        factor = float(
            f"{_implied_lam(problem, values['coef']) / (problem.arguments()['lam'] or np.inf):.5g}"
        )
        if factor > 0 and factor != 1:
            yield (
                f"optimal for lam × {factor:g}",
                lambda p, values, _: (p.replace(lam=factor * p.lam), values),
            )


def _penalised_intercept(problem: Any, values: Values, _: Any) -> tuple[Any, Any]:
    X = np.column_stack([dense(problem.X), np.ones(len(problem.y))])
    return problem.replace(X=X, intercept=False, names=None), np.append(values["coef"], values["intercept"])


def _lengths(problem: Any) -> Any:
    return np.where(problem.design.norms > 0, problem.design.norms, 1.0)


def _unit_norm_columns(problem: Any, _: Values, rerun: Any) -> tuple[Any, Any] | None:
    """The solver must be right on the same data with its columns, and nothing else, rescaled."""
    if np.allclose(_lengths(problem), 1) or problem.design.offset_ratios.max() > 1e3:
        return None
    scaled = problem.replace(X=dense(problem.X) / _lengths(problem))
    if getattr(problem, "lam_max", 0):
        scaled = scaled.replace(lam=problem.lam * scaled.lam_max / problem.lam_max)
    # A solver that only fails at extreme scales is right after any sensible rescaling.
    doubled = scaled.replace(X=2 * scaled.X)
    return None if certify(doubled, rerun(doubled)).ok else (scaled, rerun(scaled))


def _standardised(problem: Any, values: Values, _: Any) -> tuple[Any, Any]:
    deviations = _lengths(problem) / np.sqrt(problem.design.total)
    return problem.replace(X=dense(problem.X) / deviations), values["coef"] * deviations


def _implied_lam(problem: PenalisedSquares, coef: Any) -> float:
    """The lam at which the coefficients are stationary along themselves."""
    pull = coef @ problem.design.correlations(problem.target - problem.design.times(coef))
    if "l2" not in problem.arguments():
        return float(pull / (coef @ coef))
    return float((pull - problem.penalty.l2 * coef @ coef) / np.abs(coef).sum())
