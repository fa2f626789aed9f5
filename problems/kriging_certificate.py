"""Judge whichever of the estimates, variances and weights an answer has, at every target."""

from __future__ import annotations

import math
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from karush.problems.arrays import Array
from karush.problems.certificate import Certificate, Condition, measure
from karush.problems.kriging_evidence import Equations, Evidence, gather
from karush.problems.kriging_samples import Samples
from karush.problems.problem import Values
from karush.problems.rounding import EPS, ROUNDING, ratio

ILL_CONDITIONED = "the system is too ill-conditioned for double precision: add a nugget"
_FLOOR, _SUM_FLOOR = 1e-2, 1e-6  # of the variogram's level, under one variance and under their mean
_MOST_TIES = 1000


class Check(NamedTuple):
    """One condition at each target of a block. The true error is within `doubt` of `error`."""

    name: str
    finding: str
    error: Array
    scale: Array | float
    doubt: Array | float = 0.0


def estimate_scale(samples: Samples, centred: Array) -> Array:
    return np.maximum(samples.spread, np.abs(centred))


def variance_scale(samples: Samples, variance: Array) -> Array:
    """In units of C(0), as `variance` is."""
    return np.maximum(variance, _FLOOR * samples.level)


def certify(samples: Samples, targets: Array, values: Values, tol: float) -> Certificate:
    total, base = samples.covariance.total, samples.base(targets)
    remedy = ILL_CONDITIONED + (", or more neighbors" if samples.local and samples.terms > 1 else "")
    worst: dict[str, list[Condition]] = {}
    sums, refuted = np.zeros(3), False
    for block, found in gather(samples, targets, values.keys(), tol / 20):
        given = {name: part[block] for name, part in values.items()} | {"base": base[block]}
        if samples.local:
            _follow_ties(samples, targets[block], given, found, tol)
        for check in _checks(samples, targets[block], given, found):
            condition = _condition(check, block.start, remedy, tol)
            worst.setdefault(check.finding, []).append(condition)
            refuted |= condition.proven > tol
        if refuted:
            break
        if "variance" in values:
            least, doubt = found["variance"], found["variance_doubt"]
            on_a_sample = samples.tree.query(targets[block][least <= doubt])[0] == 0
            floors = samples.level * (_SUM_FLOOR * len(least) + _FLOOR * on_a_sample.sum())
            sums += least.sum(), doubt.sum(), floors
    conditions = [
        max(found, key=lambda c: (c.proven if c.proven > tol else 0.0, c.value)) for found in worst.values()
    ]
    objective, bound = values["variance"].sum() if "variance" in values else math.nan, math.nan
    if "variance" in values and not refuted:
        least, doubt, floors = sums
        gap = abs(objective / total - least)
        finding = "the variances " + (
            "do not sum to the least possible" if gap > doubt else "cannot be confirmed"
        )
        scale = max(least, 0.0) + floors
        conditions.append(measure("gap", gap + doubt, scale, finding, rounding=2 * doubt, doubt=remedy))
        bound = total * max(least - doubt, 0.0)
    success = f"the {', '.join(values)} at every target satisfy the kriging equations within {tol:g}"
    if len(values) == 1:
        success = success.replace("satisfy", "satisfies")
    return Certificate.judge(conditions, tol, objective, bound, success=success)


def _condition(check: Check, first: int, remedy: str, tol: float) -> Condition:
    name, finding, error, scale, doubt = check
    proven = np.broadcast_to(error - doubt > tol * scale, error.shape)

    def say(row: int) -> str:
        text = finding if proven[row] or not np.any(doubt) else "the answer cannot be confirmed"
        return f"{text} at target {first + row}"

    return measure(name, error + doubt, scale, say, rounding=2 * doubt, doubt=remedy)


def _checks(samples: Samples, targets: Array, given: Values, found: Evidence) -> list[Check]:
    checks = []
    scale = estimate_scale(samples, found["estimate"])
    if "weights" in given:
        checks += _weight_checks(samples, targets, given["weights"], found)
        # This also sees weight shared unevenly between coincident samples whose values differ.
        error = np.abs(given["weights"] @ samples.row_residuals - found["estimate"])
        checks.append(Check("distance", "the weights misestimate", error, scale, found["estimate_doubt"]))
    error = np.abs(given["estimate"] - given["base"] - found["estimate"])
    error = np.maximum(error - 4 * EPS * np.abs(given["base"]), 0.0)  # what a double cannot hold
    checks.append(Check("distance", "the estimate is wrong", error, scale, found["estimate_doubt"]))
    if "variance" in given:
        variance = given["variance"] / samples.covariance.total
        error, scale = np.abs(variance - found["variance"]), variance_scale(samples, found["variance"])
        checks.append(Check("distance", "the variance is wrong", error, scale, found["variance_doubt"]))
        if "weights" not in given:  # a witness that holds however ill-conditioned the system is
            checks.append(Check("primal", "the variance is negative", -variance, 1.0))
    return checks


def _weight_checks(samples: Samples, targets: Array, weights: Array, found: Evidence) -> list[Check]:
    near, best = found["near"], found["weights"]
    outside = samples.merged(weights)
    w = np.take_along_axis(outside, near, axis=1)
    np.put_along_axis(outside, near, 0.0, axis=1)
    if samples.local:
        sites, places = samples.sites[near], targets[:, None]
    else:
        sites, places = samples.sites[None], targets[None]
    F, f = samples.drift(sites, sites), samples.drift(sites, places)
    stacked = w.reshape(*places.shape[:2], -1)
    terms = np.abs(stacked) @ np.abs(F) + np.maximum(np.abs(f), 1.0)  # 1 is the size of each column of F
    bias = (np.abs(stacked @ F - f) / terms).max(axis=-1, initial=0.0).ravel()
    size = np.maximum(np.abs(best).max(axis=1), np.abs(1 - best.sum(axis=1)))  # the mean has a weight too
    return [
        Check("primal", "the weights are biased", bias, 1.0, samples.noise),
        Check(
            "primal",
            "a sample beyond the nearest has weight",
            np.abs(outside).max(axis=1),
            np.abs(w).max(axis=1),
        ),
        Check(
            "distance", "the weights are wrong", np.abs(w - best).max(axis=1), size, found["weights_doubt"]
        ),
    ]


def _misfit(checks: list[Check]) -> Array:
    return np.max([ratio(check.error + check.doubt, check.scale) for check in checks], axis=0)


def _follow_ties(samples: Samples, targets: Array, given: Values, found: Evidence, tol: float) -> None:
    """Where samples tie for last place, any choice among them is right: put the answer's own in `found`."""
    k = samples.size
    found["near"] = found["near"].copy()
    for row in np.flatnonzero(~(_misfit(_checks(samples, targets, given, found)) <= tol)):
        target = targets[row]
        radius = np.linalg.norm(samples.sites[found["near"][row]] - target, axis=1).max()
        blur = ROUNDING * (radius + np.abs(target).max())
        reached = np.array(samples.tree.query_ball_point(target, radius + blur))
        inside = np.linalg.norm(samples.sites[reached] - target, axis=1) < radius - blur
        if len(reached) > k:
            choices = list(islice(combinations(reached[~inside], k - inside.sum()), _MOST_TIES + 1))
            near = np.array([[*reached[inside], *choice] for choice in choices])
            again = np.full(len(near), row)
            others = Equations(samples, near).careful(targets[again, None])
            repeated = {name: part[again] for name, part in given.items()}
            misfit = _misfit(_checks(samples, targets[again], repeated, others))
            for name, part in found.items():
                part[row] = others[name][misfit.argmin()]
            if misfit.min() <= tol:
                continue
            if len(choices) > _MOST_TIES or np.isinf(others["estimate_doubt"]).any():
                for name in (
                    "estimate",
                    "variance",
                    "weights",
                ):  # a choice that was not judged may be the one
                    found[f"{name}_doubt"][row] = np.inf
        if np.isfinite(found["estimate_doubt"][row]) and _is_broken(samples, targets, given, found, row, tol):
            for name in ("estimate", "variance", "weights"):  # one witness is enough: leave the rest unjudged
                found[f"{name}_doubt"][row + 1 :] = np.inf
            return


def _is_broken(
    samples: Samples, targets: Array, given: Values, found: Evidence, row: int, tol: float
) -> bool:
    one = slice(row, row + 1)
    given, found = ({name: part[one] for name, part in parts.items()} for parts in (given, found))
    return any(
        np.any(c.error - c.doubt > tol * c.scale) for c in _checks(samples, targets[one], given, found)
    )
